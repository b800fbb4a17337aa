//! Questions that contracts ask of BTF.

use ringfence_kmod::btf::{Btf, Member, Type, TypeId};

use super::{BY_RULE, Compiler};
use crate::syntax::Crossing;
use crate::{Error, Position};

/// Bounds the search through nested types, which damaged BTF can close into a loop.
const MAX_VISITS: usize = 4096;

impl<'a> Compiler<'a> {
    pub(super) fn type_named(&self, at: Position, name: &str) -> Result<TypeId, Error> {
        let found = match name {
            "void" => Some(0),
            _ => self.btf.find(name),
        };
        found.ok_or_else(|| at.error(format!("this kernel has no type {name}")))
    }

    /// A member by its dotted path, with its offset from the start of the outermost struct.
    pub(super) fn member(&self, at: Position, ty: TypeId, path: &str) -> Result<Member<'a>, Error> {
        let mut found = Member {
            name: "",
            ty,
            bit_offset: 0,
            bit_size: 0,
        };
        for name in path.split('.') {
            let Some(member) = self.btf.member(found.ty, name) else {
                return Err(at.error(match self.btf.get(found.ty) {
                    Type::Record { name: record, .. } => format!("{record} has no field {name}"),
                    _ => format!("{name} is asked of something that is not a struct"),
                }));
            };
            found = Member {
                bit_offset: found.bit_offset + member.bit_offset,
                ..member
            };
        }
        Ok(found)
    }

    /// Whether the kernel has a function, a type, `type.field` or the role `function.N`.
    /// A module's own types do not count.
    pub(super) fn has(&self, path: &str) -> bool {
        if path
            .rsplit('.')
            .next()
            .is_some_and(|last| last.parse::<usize>().is_ok())
        {
            return self.prototype(BY_RULE, path).is_ok();
        }
        let mut names = path.split('.');
        let outer = names.next().and_then(|name| self.btf.find(name));
        let outer = outer.filter(|&ty| self.btf.is_kernels(ty));
        let inner = |outer| names.try_fold(outer, |ty, name| Some(self.btf.member(ty, name)?.ty));
        outer.and_then(inner).or(self.btf.function(path)).is_some()
    }

    /// The form of a declaration that is for this kernel, if any is.
    pub(super) fn form(&self, crossing: &'a Crossing<'a>) -> Option<&'a Crossing<'a>> {
        match crossing.needs.is_none_or(|path| self.has(path)) {
            true => Some(crossing),
            false => crossing.otherwise.as_deref(),
        }
    }

    /// The bytes that some fields take up, merged and in order.
    pub(super) fn spans(
        &self,
        at: Position,
        ty: TypeId,
        paths: &[(&str, bool)],
    ) -> Result<Vec<(u64, u64)>, Error> {
        let mut bounds = Vec::new();
        for &(path, optional) in paths {
            let member = match self.member(at, ty, path) {
                Err(_) if optional => continue,
                member => member?,
            };
            let bits = match member.bit_size {
                0 => self.btf.size(member.ty) * 8,
                bits => bits,
            };
            let end = (member.bit_offset + bits).div_ceil(8);
            bounds.push((member.bit_offset / 8, end));
        }
        bounds.sort();
        bounds.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1;
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
        let spans = bounds.into_iter().map(|(start, end)| (start, end - start));
        Ok(spans.filter(|&(_, size)| size > 0).collect())
    }

    pub(super) fn function_behind(&self, ty: TypeId) -> Option<TypeId> {
        let target = match self.btf.get(ty) {
            Type::Pointer(target) => target,
            _ => ty,
        };
        matches!(self.btf.get(target), Type::Function { .. }).then_some(target)
    }

    /// Of a role: `typedef`, `struct.field`, or `function.N` for its Nth parameter.
    pub(super) fn prototype(&self, at: Position, role: &str) -> Result<TypeId, Error> {
        let ty = match role.split_once('.') {
            None => Some(self.type_named(at, role)?),
            Some((outer, path)) => match path.parse::<usize>() {
                Err(_) => Some(self.member(at, self.type_named(at, outer)?, path)?.ty),
                Ok(number) => match self.btf.get(self.btf.function(outer).unwrap_or_default()) {
                    Type::Function { params, .. } => params.get(number.wrapping_sub(1)).copied(),
                    _ => None,
                },
            },
        };
        ty.and_then(|ty| self.function_behind(ty))
            .ok_or_else(|| at.error(format!("{role} is not a function pointer")))
    }

    /// What two prototypes have in common if one function can stand for the other: for the
    /// result and each parameter, its size, and the name of any struct that it points to.
    pub(super) fn signature(&self, prototype: TypeId) -> Vec<(u64, Option<&'a str>)> {
        let Type::Function { result, params, .. } = self.btf.get(prototype) else {
            return Vec::new();
        };
        let part = |ty| match self.btf.get(ty) {
            Type::Pointer(target) => match self.btf.get(target) {
                Type::Record { name, .. } => (8, Some(name)),
                _ => (8, Some("")),
            },
            _ => (self.btf.size(ty), None),
        };
        std::iter::once(result).chain(params).map(part).collect()
    }

    pub(super) fn returns_pointer(&self, prototype: TypeId) -> bool {
        matches!(self.btf.get(prototype), Type::Function { result, .. }
            if matches!(self.btf.get(result), Type::Pointer(_) | Type::Record { .. }))
    }
}

/// Whether a type has a size and holds no pointer, so that no value of it can mislead
/// the kernel into a write.
pub fn is_plain(btf: &Btf, ty: TypeId) -> bool {
    let mut pending = vec![ty];
    for _ in 0..MAX_VISITS {
        match pending.pop().map(|ty| (ty, btf.get(ty))) {
            None => return btf.size(ty) > 0,
            Some((_, Type::Int { .. })) => {}
            Some((_, Type::Array { element, .. })) => pending.push(element),
            Some((ty, Type::Record { .. })) => {
                pending.extend(btf.members(ty).iter().map(|member| member.ty));
            }
            Some(_) => break,
        }
    }
    false
}
