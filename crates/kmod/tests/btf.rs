//! The BTF parser, on descriptions that the tests encode themselves.

mod common;

use proptest::collection::vec;
use proptest::prelude::*;
use ringfence_kmod::btf::{Btf, Member, Type, TypeId};
use ringfence_kmod::{Module, Section, Target};

use common::{damage, seeded};

const INT: u32 = 1 << 24;
const PTR: u32 = 2 << 24;
const ARRAY: u32 = 3 << 24;
const STRUCT: u32 = 4 << 24;
const UNION: u32 = 5 << 24;
const ENUM: u32 = 6 << 24;
const TYPEDEF: u32 = 8 << 24;
const CONST: u32 = 10 << 24;
const FUNC: u32 = 12 << 24;
const FUNC_PROTO: u32 = 13 << 24;
const ENUM64: u32 = 19 << 24;
const FLAG: u32 = 1 << 31;

#[derive(Default)]
struct Encoder {
    words: Vec<u32>,
    strings: Vec<u8>,
    /// The size of the kernel's strings, when this is a module's BTF.
    strings_before: usize,
    last: TypeId,
}

impl Encoder {
    fn name(&mut self, name: &str) -> u32 {
        let offset = self.strings_before + self.strings.len();
        self.strings.extend(name.bytes().chain([0]));
        offset as u32
    }

    fn add(&mut self, name: &str, words: &[u32]) -> TypeId {
        let name = self.name(name);
        self.words.push(name);
        self.words.extend(words);
        self.last += 1;
        self.last
    }

    fn bytes(&self) -> Vec<u8> {
        let (types, strings) = (self.words.len() as u32 * 4, self.strings.len() as u32);
        let header = [0x0001_eb9f, 24, 0, types, types, strings];
        let words = header.iter().chain(&self.words);
        let bytes = words.flat_map(|word| word.to_le_bytes());
        bytes.chain(self.strings.iter().copied()).collect()
    }
}

/// ```c
/// struct device { int ids[3]; union { int raw; int bits : 5; }; };
/// enum { DOWN = -2 }; enum { HUGE = 1ul << 40 };
/// int report(const struct device *, ...);
/// ```
fn kernel() -> Encoder {
    let mut out = Encoder::default();
    let [none, ids, raw, bits, down, huge] =
        ["", "ids", "raw", "bits", "DOWN", "HUGE"].map(|name| out.name(name));
    let int = out.add("int", &[INT, 4, 1 << 24 | 32]);
    let array = out.add("", &[ARRAY, 0, int, int, 3]);
    let union = out.add("", &[UNION | FLAG | 2, 4, raw, int, 0, bits, int, 5 << 24]);
    let device = out.add("device", &[STRUCT | 2, 16, ids, array, 0, none, union, 96]);
    let constant = out.add("", &[CONST, device]);
    let pointer = out.add("", &[PTR, constant]);
    let prototype = out.add("", &[FUNC_PROTO | 2, int, none, pointer, none, 0]);
    out.add("report", &[FUNC, prototype]);
    out.add("", &[ENUM | FLAG | 1, 4, down, -2i32 as u32]);
    out.add("", &[ENUM64 | 1, 8, huge, 0, 1 << 8]);
    out
}

#[test]
fn types_functions_and_constants() {
    let bytes = kernel().bytes();
    let btf = Btf::parse(&bytes).unwrap();
    let (int, device) = (btf.find("int").unwrap(), btf.find("device").unwrap());
    let bits = Member {
        name: "bits",
        ty: int,
        bit_offset: 96,
        bit_size: 5,
    };
    assert_eq!(btf.member(device, "bits"), Some(bits));
    assert_eq!(btf.size(btf.member(device, "ids").unwrap().ty), 12);
    assert_eq!(btf.field_at(device, 13).as_deref(), Some("raw"));
    assert_eq!(btf.field_at(device, 16), None);
    assert_eq!(btf.constant("DOWN"), Some(-2));
    assert_eq!(btf.constant("HUGE"), Some(1 << 40));

    let Type::Function {
        result,
        params,
        variadic,
    } = btf.get(btf.function("report").unwrap())
    else {
        panic!("report is not a function");
    };
    assert_eq!((result, params.len(), variadic), (int, 1, true));
    let Type::Pointer(pointee) = btf.get(params[0]) else {
        panic!("its parameter is not a pointer");
    };
    assert!(btf.is_const(pointee));
    assert_eq!(btf.get(pointee), btf.get(device));
}

#[test]
fn module_cannot_redefine_the_kernels_names() {
    let kernel = kernel();
    let mut module = Encoder {
        strings_before: kernel.strings.len(),
        last: kernel.last,
        ..Encoder::default()
    };
    let down = module.name("DOWN");
    module.add("device", &[STRUCT, 4096]);
    module.add("", &[ENUM | 1, 4, down, 7]);
    let prototype = module.add("", &[FUNC_PROTO, 0]);
    module.add("report", &[FUNC, prototype]);
    let own = module.add("ring", &[STRUCT, 64]);

    let (kernel, module) = (kernel.bytes(), module.bytes());
    let mut btf = Btf::parse(&kernel).unwrap();
    assert_eq!(btf.extend(&module).unwrap()[&b"report"[..]], prototype);
    assert_ne!(btf.function("report"), Some(prototype));
    assert_eq!(btf.size(btf.find("device").unwrap()), 16);
    assert_eq!(btf.constant("DOWN"), Some(-2));
    assert_eq!(btf.find("ring"), Some(own));
}

#[test]
fn types_that_contain_themselves_end() {
    let mut out = Encoder::default();
    let [none, inner] = ["", "inner"].map(|name| out.name(name));
    let alias = out.add("alias", &[TYPEDEF, 1]);
    let array = out.add("", &[ARRAY, 0, 2, 0, u32::MAX]);
    let nest = out.add(
        "nest",
        &[STRUCT | 3, 8, inner, 3, 0, none, 3, 0, none, 3, 0],
    );
    let bytes = out.bytes();
    let btf = Btf::parse(&bytes).unwrap();
    assert_eq!(btf.get(alias), Type::Opaque);
    assert_eq!(btf.size(array), 0);
    assert!(btf.field_at(nest, 0).unwrap().starts_with("inner.inner"));
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn every_byte_is_found_in_its_field(lengths in vec(1..9u32, 1..12)) {
        let mut out = Encoder::default();
        let byte = out.add("char", &[INT, 1, 8]);
        let mut record = vec![STRUCT | lengths.len() as u32, lengths.iter().sum()];
        let mut owners = Vec::new();
        for (index, &length) in lengths.iter().enumerate() {
            let name = format!("field{index}");
            let array = out.add("", &[ARRAY, 0, byte, byte, length]);
            record.extend([out.name(&name), array, owners.len() as u32 * 8]);
            owners.extend(vec![Some(name); length as usize]);
        }
        let id = out.add("packed", &record);
        let bytes = out.bytes();
        let btf = Btf::parse(&bytes).unwrap();
        prop_assert_eq!(btf.size(id), owners.len() as u64);
        for (offset, owner) in (0..).zip(owners.into_iter().chain([None])) {
            prop_assert_eq!(btf.field_at(id, offset), owner);
        }
    }

    #[test]
    fn damaged_description_is_refused_or_consistent(damage in damage(), offset in 0..20u64) {
        let bytes = damage.apply(kernel().bytes());
        let Ok(btf) = Btf::parse(&bytes) else {
            return Ok(());
        };
        for id in (0..16).chain([u32::MAX]) {
            let members = btf.members(id);
            prop_assert!(members.is_sorted_by_key(|member| member.bit_offset));
            match btf.get(id) {
                Type::Record { size, .. } => prop_assert_eq!(btf.size(id), size),
                _ => prop_assert!(members.is_empty()),
            }
            prop_assert!(btf.field_at(id, offset).is_none() || !members.is_empty());
            prop_assert!(btf.size(id) == 0 || btf.get(id) != Type::Opaque);
        }
    }
}

#[test]
fn an_adopted_module_is_a_part_of_the_kernel() {
    let base = kernel();
    // struct NAME { int count; }; void NAME(struct NAME *);
    let split = |name: &str| {
        let mut out = Encoder {
            strings_before: base.strings.len(),
            last: base.last,
            ..Encoder::default()
        };
        let count = out.name(&format!("{name}_count"));
        let record = out.add(name, &[STRUCT | 1, 4, count, 1, 0]);
        let pointer = out.add("", &[PTR, record]);
        let prototype = out.add("", &[FUNC_PROTO | 1, 0, count, pointer]);
        out.add(name, &[FUNC, prototype]);
        out.bytes()
    };
    let mut target = Target {
        effects: Default::default(),
        release: String::new(),
        btf: base.bytes(),
        symvers: "0x1\tbus\tlib/bus\tEXPORT_SYMBOL\n0x2\tother\tlib/bus2\tEXPORT_SYMBOL\n".into(),
    };
    for name in ["bus", "ring"] {
        let mut module = Module::default();
        module.sections.push(Section {
            data: split(name),
            ..Section::new(".BTF", 0, 1)
        });
        target.adopt(&format!("lib/{name}"), &module).unwrap();
    }
    let providers = ["bus", "other"].map(|name| target.exports()[name].provider);
    assert_eq!(providers, ["vmlinux", "lib/bus2"]);

    let (mut btf, own) = (Btf::parse(&target.btf).unwrap(), split("driver"));
    let own = btf.renumbered(&own).unwrap();
    let functions = btf.extend(&own).unwrap();
    for (name, is_kernels) in [("bus", true), ("ring", true), ("driver", false)] {
        let record = btf.find(name).unwrap();
        assert_eq!(btf.is_kernels(record), is_kernels);
        assert_eq!(btf.function(name).is_some(), is_kernels);
        assert_eq!(btf.member(record, &format!("{name}_count")).unwrap().ty, 1);
        let prototype = btf.function(name).unwrap_or(functions[&b"driver"[..]]);
        let Type::Function { params, .. } = btf.get(prototype) else {
            panic!("{name} has no prototype");
        };
        assert_eq!(btf.get(params[0]), Type::Pointer(record));
    }
}
