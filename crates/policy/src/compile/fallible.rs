//! Failing allocations at the gates, to test a module's error paths.

use ringfence_kmod::btf::TypeId;

use super::crossing::NONE;
use super::expression::Value;
use super::statement::Body;
use crate::Error;
use crate::contracts::Space;
use crate::ir::{Op, Operand, Relation, Width};
use crate::syntax::{Crossing, Item, Statement};

/// A call's prototype, and what its parameters hold.
pub struct Signature<'s> {
    pub result: TypeId,
    pub params: &'s [TypeId],
    pub values: &'s [Value],
}

impl<'a> Body<'_, 'a> {
    /// Compiles what comes before a call. Where allocations are to fail, the runtime can then put
    /// a failure in the place of the call, which `after` deals with as it would with a real one.
    pub(super) fn before_call(
        &mut self,
        name: &str,
        crossing: &'a Crossing<'a>,
        signature: &Signature,
    ) -> Result<Vec<Op>, Error> {
        // A contract that ends in `return` makes the allocation itself.
        let stands_in = matches!(crossing.before.last(), Some((_, Statement::Return(_))));
        if stands_in {
            self.maybe_fail(name, crossing, signature)?;
        }
        let mut ops = self.part(&crossing.before)?;
        if !stands_in {
            self.maybe_fail(name, crossing, signature)?;
            ops.extend(self.part(&NONE.before)?);
        }
        Ok(ops)
    }

    fn maybe_fail(
        &mut self,
        name: &str,
        crossing: &'a Crossing<'a>,
        signature: &Signature,
    ) -> Result<(), Error> {
        let (contracts, btf) = (self.compiler.contracts, self.compiler.btf);
        let found = contracts.find(Space::Fallible, name);
        let Some((_, Item::Fallible(_, pooled, failure))) =
            found.filter(|_| contracts.fail_allocations && crossing.unavailable.is_none())
        else {
            return Ok(());
        };
        let flags = (signature.params.iter()).position(|&ty| Some(ty) == btf.find("gfp_t"));
        let flags = flags.map_or(Operand::Number(0), |at| {
            signature.values[at].operand.clone()
        });
        let (fails, result, proceed) = (self.variable(), self.variable(), self.label());
        let arguments = vec![flags, Operand::Number((*pooled).into())];
        self.emit(Op::Call(Some(fails), "rf_fails".into(), arguments));
        let (fails, zero) = (Operand::Variable(fails), Operand::Number(0));
        self.emit(Op::Branch(Relation::Equal, fails, zero, proceed));
        let failure = self.value(failure)?.operand;
        self.emit(Op::Extend(result, failure, Width::WORD));

        let (mark, result) = (self.mark(), Operand::Variable(result));
        self.bind("result", Value::raw(result.clone(), btf, signature.result));
        self.conditional(&crossing.after)?;
        self.forget(mark);
        self.emit(Op::Return(result));
        self.emit(Op::Label(proceed));
        Ok(())
    }
}
