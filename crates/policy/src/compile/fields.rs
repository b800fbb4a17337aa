//! A struct as a flat list of all that lies in it.

use std::rc::Rc;

use ringfence_kmod::btf::{Member, Type, TypeId};

use super::Compiler;

/// Of a longer array, only so many elements are listed.
const MAX_ELEMENTS: u64 = 32;
/// Bounds the nesting, which damaged BTF can close into a loop.
const MAX_FIELDS: usize = 1 << 12;

#[derive(Clone)]
pub struct Field<'a> {
    /// With its offset from the start of the outermost struct. An array's element has its name.
    pub member: Member<'a>,
    /// The innermost struct around it that has a name.
    record: &'a str,
    /// It shares its bytes with something of another kind, in a union.
    pub is_ambiguous: bool,
}

impl Field<'_> {
    pub fn role(&self) -> String {
        format!("{}.{}", self.record, self.member.name)
    }
}

impl<'a> Compiler<'a> {
    /// Its pointers, and the structs in it with their pointers.
    pub(super) fn fields(&mut self, ty: TypeId) -> Rc<[Field<'a>]> {
        if let Some(known) = self.flattened.get(&ty) {
            return known.clone();
        }
        let whole = Field {
            member: Member {
                name: "",
                ty,
                bit_offset: 0,
                bit_size: 0,
            },
            record: "",
            is_ambiguous: false,
        };
        let (mut fields, mut pending) = (Vec::new(), self.inside(&whole));
        while let Some(field) = pending.pop().filter(|_| fields.len() < MAX_FIELDS) {
            pending.extend(self.inside(&field));
            fields.push(field);
        }
        fields.retain(|field| !matches!(self.btf.get(field.member.ty), Type::Array { .. }));
        fields.sort_by_key(|field| field.member.bit_offset);
        self.flattened.entry(ty).or_insert(fields.into()).clone()
    }

    fn inside(&self, outer: &Field<'a>) -> Vec<Field<'a>> {
        let (btf, base) = (self.btf, outer.member.bit_offset);
        let (members, record) = match btf.get(outer.member.ty) {
            Type::Record { name: "", .. } => (btf.members(outer.member.ty), outer.record),
            Type::Record { name, .. } => (btf.members(outer.member.ty), name),
            Type::Array { element, length } if !matches!(btf.get(element), Type::Int { .. }) => {
                let nth = |index: u64| Member {
                    ty: element,
                    bit_offset: (8 * index).wrapping_mul(btf.size(element)),
                    ..outer.member
                };
                let elements = (0..length.min(MAX_ELEMENTS)).map(nth);
                (elements.collect(), outer.record)
            }
            _ => return Vec::new(),
        };
        let span = |member: &Member| {
            let bits = match member.bit_size {
                0 => btf.size(member.ty).saturating_mul(8),
                bits => bits,
            };
            member.bit_offset..member.bit_offset.saturating_add(bits)
        };
        let spans = Vec::from_iter(members.iter().map(span));
        let useful = members.iter().zip(&spans);
        let useful = useful.filter(|(member, _)| !matches!(btf.get(member.ty), Type::Int { .. }));
        let field = |(member, own): (&Member<'a>, &std::ops::Range<u64>)| {
            let rivals = spans
                .iter()
                .filter(|s| s.start.max(own.start) < s.end.min(own.end));
            Field {
                member: Member {
                    bit_offset: base.wrapping_add(member.bit_offset),
                    ..*member
                },
                record,
                is_ambiguous: outer.is_ambiguous || rivals.count() > 1,
            }
        };
        useful.map(field).collect()
    }
}
