//! BTF, the kernel's description of its own types and prototypes.
//!
//! Parsing makes one pass to index the records; types are decoded when asked for.

mod split;

use rustc_hash::FxHashMap;

use crate::Error;

pub type TypeId = u32;

const MAGIC: [u8; 3] = [0x9f, 0xeb, 1];
const RECORD: usize = 12;
/// Bounds chains of typedefs, arrays and members, which damaged BTF can close into a loop.
const MAX_DEPTH: usize = 32;

const INT: u32 = 1;
const PTR: u32 = 2;
const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const ENUM: u32 = 6;
const TYPEDEF: u32 = 8;
const VOLATILE: u32 = 9;
const CONST: u32 = 10;
const RESTRICT: u32 = 11;
const FUNC: u32 = 12;
const FUNC_PROTO: u32 = 13;
const VAR: u32 = 14;
const DATASEC: u32 = 15;
const DECL_TAG: u32 = 17;
const TYPE_TAG: u32 = 18;
const ENUM64: u32 = 19;

/// A kernel's BTF, perhaps extended by one module's.
#[derive(Default)]
pub struct Btf<'a> {
    /// Type `n` is `records[n - 1]`.
    records: Vec<&'a [u8]>,
    /// How many of them are from vmlinux, and how many from it and its adopted modules.
    vmlinux_records: usize,
    kernel_records: usize,
    strings: Vec<&'a [u8]>,
    types: FxHashMap<&'a [u8], TypeId>,
    functions: FxHashMap<&'a [u8], TypeId>,
    constants: FxHashMap<&'a [u8], i64>,
}

/// A type, with typedefs and qualifiers taken off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type<'a> {
    /// `void`, or something that is only declared.
    Opaque,
    Int {
        size: u64,
        signed: bool,
        boolean: bool,
    },
    Pointer(TypeId),
    Array {
        element: TypeId,
        length: u64,
    },
    /// A struct or a union.
    Record {
        name: &'a str,
        size: u64,
    },
    Function {
        result: TypeId,
        params: Vec<TypeId>,
        variadic: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member<'a> {
    pub name: &'a str,
    pub ty: TypeId,
    pub bit_offset: u64,
    /// Zero unless it is a bit field.
    pub bit_size: u64,
}

fn word(bytes: &[u8], index: usize) -> u32 {
    let field = bytes.get(index * 4..).and_then(|rest| rest.first_chunk());
    field.map_or(0, |field| u32::from_le_bytes(*field))
}

fn kind(record: &[u8]) -> u32 {
    word(record, 1) >> 24 & 0x1f
}

fn flagged(record: &[u8]) -> bool {
    word(record, 1) >> 31 != 0
}

fn damaged(what: &str) -> Error {
    Error::Btf(what.into())
}

/// The types or the strings, by the word of the header that says where they start.
fn part(data: &[u8], index: usize) -> Result<&[u8], Error> {
    if !data.starts_with(&MAGIC) {
        return Err(damaged("no BTF header"));
    }
    let start = word(data, 1) as usize + word(data, index) as usize;
    data.get(start..start + word(data, index + 1) as usize)
        .ok_or_else(|| damaged("truncated"))
}

fn split_record(types: &[u8]) -> Result<(&[u8], &[u8]), Error> {
    let count = word(types, 1) as usize & 0xffff;
    let tail = match kind(types) {
        INT | VAR | DECL_TAG => 4,
        ARRAY => 12,
        STRUCT | UNION | DATASEC | ENUM64 => 12 * count,
        ENUM | FUNC_PROTO => 8 * count,
        1..=ENUM64 => 0,
        _ => return Err(damaged("a type of unknown kind")),
    };
    (types.split_at_checked(RECORD + tail)).ok_or_else(|| damaged("truncated"))
}

/// What follows one file's BTF, without any padding.
fn following(data: &[u8]) -> &[u8] {
    let end = [1, 4, 5]
        .map(|index| word(data, index) as usize)
        .iter()
        .sum();
    let rest = data.get(end..).unwrap_or_default();
    &rest[rest.iter().take_while(|&&byte| byte == 0).count()..]
}

impl<'a> Btf<'a> {
    /// Reads that of vmlinux, and that of any adopted modules after it.
    pub fn parse(mut data: &'a [u8]) -> Result<Self, Error> {
        let mut btf = Btf::default();
        btf.extend(data)?;
        btf.vmlinux_records = btf.records.len();
        while following(data).starts_with(&MAGIC) {
            data = following(data);
            for (name, prototype) in btf.extend(data)? {
                btf.functions.entry(name).or_insert(prototype);
            }
        }
        btf.kernel_records = btf.records.len();
        Ok(btf)
    }

    /// Adds a module's split BTF, once `renumbered`. Where names collide, types and constants
    /// stay the kernel's, so that a module cannot change what a contract means.
    /// Returns the module's own functions with their prototypes.
    pub fn extend(&mut self, data: &'a [u8]) -> Result<FxHashMap<&'a [u8], TypeId>, Error> {
        let mut rest = part(data, 2)?;
        let is_kernel = self.strings.is_empty();
        self.strings.push(part(data, 4)?);

        let mut functions = FxHashMap::default();
        while !rest.is_empty() {
            let record;
            (record, rest) = split_record(rest)?;
            self.records.push(record);
            let id = self.records.len() as TypeId;
            match kind(record) {
                INT | STRUCT | UNION | TYPEDEF => {
                    self.types.entry(self.bytes(word(record, 0))).or_insert(id);
                }
                FUNC => {
                    functions.insert(self.bytes(word(record, 0)), word(record, 2));
                }
                ENUM | ENUM64 => self.add_constants(record),
                _ => {}
            }
        }
        if is_kernel {
            self.functions = std::mem::take(&mut functions);
        }
        Ok(functions)
    }

    fn add_constants(&mut self, record: &'a [u8]) {
        let wide = kind(record) == ENUM64;
        for entry in record[RECORD..].chunks(if wide { 12 } else { 8 }) {
            let low = word(entry, 1);
            let value = match (wide, flagged(record)) {
                (false, true) => i64::from(low as i32),
                _ => i64::from(word(entry, 2)) << 32 | i64::from(low),
            };
            self.constants
                .entry(self.bytes(word(entry, 0)))
                .or_insert(value);
        }
    }

    fn bytes(&self, offset: u32) -> &'a [u8] {
        let mut offset = offset as usize;
        for table in &self.strings {
            match table.get(offset..) {
                Some(rest) if !rest.is_empty() => {
                    return std::ffi::CStr::from_bytes_until_nul(rest)
                        .map_or(&[], |s| s.to_bytes());
                }
                _ => offset -= table.len(),
            }
        }
        &[]
    }

    fn string(&self, offset: u32) -> &'a str {
        std::str::from_utf8(self.bytes(offset)).unwrap_or_default()
    }

    /// The record behind typedefs and qualifiers, and whether one of them was `const`.
    fn bare(&self, mut id: TypeId) -> (&'a [u8], bool) {
        let mut constant = false;
        for _ in 0..MAX_DEPTH {
            let Some(record) = self.records.get((id as usize).wrapping_sub(1)) else {
                break;
            };
            match kind(record) {
                CONST => constant = true,
                TYPEDEF | VOLATILE | RESTRICT | TYPE_TAG => {}
                _ => return (record, constant),
            }
            id = word(record, 2);
        }
        (&[], constant)
    }

    /// A struct, union, typedef or integer type, by name.
    pub fn find(&self, name: &str) -> Option<TypeId> {
        self.types.get(name.as_bytes()).copied()
    }

    /// The prototype of one of the kernel's functions.
    pub fn function(&self, name: &str) -> Option<TypeId> {
        self.functions.get(name.as_bytes()).copied()
    }

    /// The value of an enumerator.
    pub fn constant(&self, name: &str) -> Option<i64> {
        self.constants.get(name.as_bytes()).copied()
    }

    /// Whether a type is the kernel's, and not one that a module added.
    pub fn is_kernels(&self, id: TypeId) -> bool {
        id as usize <= self.kernel_records
    }

    pub fn is_const(&self, id: TypeId) -> bool {
        self.bare(id).1
    }

    /// Whether it is `const char`, and neither `signed` nor `unsigned`.
    pub fn is_text(&self, id: TypeId) -> bool {
        let (record, is_const) = self.bare(id);
        is_const && kind(record) == INT && self.string(word(record, 0)) == "char"
    }

    pub fn get(&self, id: TypeId) -> Type<'a> {
        let record = self.bare(id).0;
        let size = word(record, 2).into();
        match kind(record) {
            INT => Type::Int {
                size,
                signed: word(record, 3) >> 24 & 1 != 0,
                boolean: word(record, 3) >> 24 & 4 != 0,
            },
            ENUM | ENUM64 => Type::Int {
                size,
                signed: flagged(record),
                boolean: false,
            },
            PTR => Type::Pointer(word(record, 2)),
            ARRAY => Type::Array {
                element: word(record, 3),
                length: word(record, 5).into(),
            },
            STRUCT | UNION => Type::Record {
                name: self.string(word(record, 0)),
                size,
            },
            FUNC_PROTO => {
                let mut params: Vec<_> = record[RECORD..].chunks(8).map(|p| word(p, 1)).collect();
                let variadic = params.pop_if(|last| *last == 0).is_some();
                Type::Function {
                    result: word(record, 2),
                    params,
                    variadic,
                }
            }
            _ => Type::Opaque,
        }
    }

    /// The name of a typedef, if that is what the type is.
    pub fn alias(&self, id: TypeId) -> Option<&'a str> {
        let record = self.records.get((id as usize).wrapping_sub(1))?;
        (kind(record) == TYPEDEF).then(|| self.string(word(record, 0)))
    }

    /// The names of a prototype's parameters.
    pub fn parameter_names(&self, prototype: TypeId) -> Vec<&'a str> {
        let record = Some(self.bare(prototype).0).filter(|record| kind(record) == FUNC_PROTO);
        let params = record.map_or(&[][..], |record| &record[RECORD..]).chunks(8);
        params.map(|param| self.string(word(param, 0))).collect()
    }

    /// The size in bytes; zero for what has none.
    pub fn size(&self, mut id: TypeId) -> u64 {
        let mut count = 1u64;
        for _ in 0..MAX_DEPTH {
            match self.get(id) {
                Type::Array { element, length } => {
                    (id, count) = (element, count.saturating_mul(length))
                }
                Type::Int { size, .. } | Type::Record { size, .. } => {
                    return count.saturating_mul(size);
                }
                Type::Pointer(_) => return count.saturating_mul(8),
                Type::Opaque | Type::Function { .. } => break,
            }
        }
        0
    }

    /// The members of a struct or union, with those of unnamed members in their place.
    pub fn members(&self, id: TypeId) -> Vec<Member<'a>> {
        const MAX_VISITS: usize = 1 << 12;
        let mut members = Vec::new();
        let mut pending = vec![(id, 0)];
        for _ in 0..MAX_VISITS {
            let Some((id, base)) = pending.pop() else {
                break;
            };
            let record = self.bare(id).0;
            if !matches!(kind(record), STRUCT | UNION) || members.len() > MAX_VISITS {
                continue;
            }
            for entry in record[RECORD..].chunks(12) {
                let position = u64::from(word(entry, 2));
                let (offset, bit_size) = match flagged(record) {
                    true => (position & 0xff_ffff, position >> 24),
                    false => (position, 0),
                };
                let (ty, bit_offset) = (word(entry, 1), base + offset);
                match self.string(word(entry, 0)) {
                    "" => pending.push((ty, bit_offset)),
                    name => members.push(Member {
                        name,
                        ty,
                        bit_offset,
                        bit_size,
                    }),
                }
            }
        }
        members.sort_by_key(|member| member.bit_offset);
        members
    }

    pub fn member(&self, id: TypeId, name: &str) -> Option<Member<'a>> {
        self.members(id)
            .into_iter()
            .find(|member| member.name == name)
    }

    /// The dotted path of the innermost field that holds a byte of a struct.
    pub fn field_at(&self, mut id: TypeId, offset: u64) -> Option<String> {
        let mut bit = offset.checked_mul(8)?;
        let mut path = Vec::new();
        while path.len() < MAX_DEPTH {
            let Some(member) = self.members(id).into_iter().find(|member| {
                let bits = match member.bit_size {
                    0 => self.size(member.ty).saturating_mul(8),
                    bits => bits,
                };
                bit.checked_sub(member.bit_offset)
                    .is_some_and(|inside| inside < bits)
            }) else {
                break;
            };
            path.push(member.name);
            (id, bit) = (member.ty, bit - member.bit_offset);
        }
        (!path.is_empty()).then(|| path.join("."))
    }
}
