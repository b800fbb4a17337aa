//! Gates for the imports that a module's profile denies.

use super::{Compiler, crossing};
use crate::ir::{Call, Callee, Op, Operand, Procedure};

impl Compiler<'_> {
    /// A paravirt call is declared by the name of its field.
    pub(super) fn declared_name(&self, import: &str) -> (String, Callee) {
        let Some(offset) = import.strip_prefix("pv_ops+").and_then(|n| n.parse().ok()) else {
            return (import.into(), Callee::Kernel(import.into()));
        };
        let table = self.btf.find("paravirt_patch_template").unwrap_or_default();
        let field = self.btf.field_at(table, offset).filter(|_| offset % 8 == 0);
        let declared = format!("pv_ops.{}", field.unwrap_or_default());
        (declared, Callee::Slot("pv_ops".into(), offset))
    }

    /// If the profile denies an import, gives it a gate that refuses, and that only an audit passes.
    pub(super) fn denies(&mut self, import: &str) -> bool {
        let (declared, callee) = self.declared_name(import);
        if !self.contracts.denied.contains(declared.as_str()) {
            return false;
        }
        if self.policy.calls.iter().all(|call| call.name != import) {
            let reason = format!("its profile denies {declared}");
            self.imported.remove(import);
            self.policy.denied.push(import.into());
            self.policy.calls.push(Call {
                name: import.into(),
                callee,
                preserving: false,
                procedure: Procedure {
                    before: vec![Op::Refuse(reason, Operand::Number(0))],
                    ..crossing::opaque()
                },
            });
        }
        true
    }
}
