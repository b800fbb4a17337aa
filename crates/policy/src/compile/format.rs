//! Has the runtime check the format of each printf-like import.

use ringfence_kmod::btf::{Type, TypeId};

use super::statement::Body;
use crate::ir::{Op, Operand, Relation};

impl Body<'_, '_> {
    /// Does nothing unless the function takes a text, and then `...` or a `va_list`.
    pub(super) fn check_format(&mut self, name: &str, params: &[TypeId], variadic: bool) {
        let btf = self.compiler.btf;
        let target = |ty: TypeId| match btf.get(ty) {
            Type::Pointer(target) => Some(target),
            _ => None,
        };
        let is_text = |ty: TypeId, constant: bool| {
            target(ty).is_some_and(|target| {
                matches!(btf.get(target), Type::Int { size: 1, .. })
                    && btf.is_const(target) == constant
            })
        };
        let list = params.iter().position(|&ty| {
            matches!(target(ty).map(|target| btf.get(target)),
                Some(Type::Record { name, .. }) if name == "__va_list_tag")
        });
        let format = params.iter().rposition(|&ty| is_text(ty, true));
        let Some(format) = format.filter(|_| !name.ends_with("scanf")) else {
            return;
        };
        let argument = |index: usize| Operand::Argument(index as u32);
        let (function, arguments) = match list {
            Some(list) => ("list".into(), vec![argument(format), argument(list)]),
            // The gate's copy of the stack arguments is in place for this call too.
            None if variadic => {
                let last = params.len() - 1;
                let word = |index| argument(if index == last { format } else { index });
                (last.to_string(), (0..6).map(word).collect())
            }
            None => return,
        };
        let nests = self.variable();
        let function = format!("rf_format_{function}");
        self.emit(Op::Call(Some(nests), function, arguments));
        if is_text(params[0], false) {
            let (flat, nests) = (self.label(), Operand::Variable(nests));
            self.emit(Op::Branch(Relation::Equal, nests, Operand::Number(0), flat));
            let reason = "a nested format, which the output could overwrite";
            self.emit(Op::Refuse(reason.into(), argument(format)));
            self.emit(Op::Label(flat));
        }
    }
}
