//! `verify` refuses a confined e1000 that has been changed in one small way.

mod common;

use std::fs;
use std::ops::Range;
use std::sync::LazyLock;

use common::{Output, packaged, ringfence};
use ringfence_kmod::{Module, Reloc, Section};

const NOP: u8 = 0x90;

static CONFINED: LazyLock<Module> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["in.ko", "out.ko"].map(|name| folder.path().join(name));
    fs::write(&input, packaged("e1000")).unwrap();
    let [from, to] = [&input, &output].map(|path| path.to_str().unwrap());
    ringfence(&["confine", from, "-o", to]).expect_status(0);
    Module::parse(&fs::read(output).unwrap()).unwrap()
});

fn verify(mutate: impl FnOnce(&mut Module)) -> Output {
    let mut module = CONFINED.clone();
    mutate(&mut module);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, module.to_bytes()).unwrap();
    ringfence(&["verify", file.path().to_str().unwrap()])
}

#[track_caller]
fn expect_refusal(cause: &str, mutate: impl FnOnce(&mut Module)) {
    verify(mutate).expect_status(2).expect_stderr(cause);
}

fn section<'a>(module: &'a mut Module, name: &str) -> &'a mut Section {
    let index = module.find_section(name).unwrap();
    &mut module.sections[index]
}

fn text() -> &'static [u8] {
    &CONFINED.section(".text").unwrap().data
}

/// Each check that saves nothing, from its `lea` up to the code that follows it.
fn checks() -> impl Iterator<Item = Range<usize>> {
    /// `shr $3, %r11; add SHADOW(%rip), %r11; cmpw $TAG, (%r11)`
    const MIDDLE: &[u8] = b"\x49\xc1\xeb\x03\x4c\x03\x1d\0\0\0\0\x66\x41\x81\x3b\xfe\xfe";
    let middles = (8..text().len()).filter(|&at| text()[at..].starts_with(MIDDLE));
    middles.filter_map(|middle| {
        let is_lea = |&at: &usize| matches!(text()[at..], [0x4c..=0x4f, 0x8d, ..]);
        let start = (middle - 8..middle - 2).rfind(is_lea)?;
        let jne = middle + MIDDLE.len();
        let end = jne + if text()[jne] == 0x0f { 6 } else { 2 };
        let restores = matches!(text()[end..], [0x9d, ..] | [0x41, 0x5b, ..]);
        (!restores).then_some(start..end)
    })
}

fn destination(reloc: &Reloc) -> usize {
    CONFINED.target(reloc).unwrap().1 as usize
}

/// Points the field at `offset` in a table somewhere else in `.text`.
fn redirect(module: &mut Module, table: &str, offset: u64, to: usize) {
    let mut relocs = section(module, table).relocs.iter_mut();
    let reloc = relocs.find(|reloc| reloc.offset == offset).unwrap();
    reloc.addend += to as i64 - destination(reloc) as i64;
}

/// Without this, every other test could pass because of how mutants are written out.
#[test]
fn unchanged() {
    verify(|_| {}).expect_status(0);
}

#[test]
fn check_removed() {
    let check = checks().next().unwrap();
    let output = verify(|module| {
        let text = section(module, ".text");
        text.data[check.clone()].fill(NOP);
        (text.relocs).retain(|reloc| !check.contains(&(reloc.offset as usize)));
    });
    output.expect_status(2);
}

#[test]
fn check_that_never_fails() {
    let check = checks().find(|check| text()[check.end - 2] == 0x75);
    let end = check.unwrap().end;
    expect_refusal("does not have the required form", |module| {
        section(module, ".text").data[end - 2..end].fill(NOP);
    });
}

#[test]
fn branch_moved_past_a_check() {
    let checks: Vec<_> = checks().collect();
    let branch_to_a_check = |end: usize| {
        let [0x0f, 0x80..=0x8f, a, b, c, d] = text()[end - 6..end] else {
            return None;
        };
        let to = end.checked_add_signed(i32::from_le_bytes([a, b, c, d]) as isize)?;
        Some((end, checks.iter().find(|check| check.start == to)?))
    };
    let (end, check) = (6..text().len()).find_map(branch_to_a_check).unwrap();
    let distance = check.end as i32 - end as i32;
    expect_refusal("no check covers", |module| {
        section(module, ".text").data[end - 4..end].copy_from_slice(&distance.to_le_bytes());
    });
}

#[test]
fn side_table_entry_redirected() {
    let check = checks().next().unwrap();
    for (table, field, to, cause) in [
        ("__jump_table", 4, check.end, "no check covers"),
        ("__jump_table", 4, check.start + 1, "no instruction's start"),
        ("__jump_table", 0, check.start, "a jump label"),
        ("__ex_table", 4, check.end, ""),
        ("__bug_table", 0, check.start, "__bug_table"),
        ("__mcount_loc", 0, check.start, "__mcount_loc"),
        (".return_sites", 0, check.start, ".return_sites"),
        (".orc_unwind_ip", 0, check.start, "ORC"),
    ] {
        expect_refusal(cause, |module| redirect(module, table, field, to));
    }
}

#[test]
fn endbr64_missing() {
    let entry = destination(&CONFINED.section(".ringfence.entries").unwrap().relocs[0]);
    expect_refusal("endbr64", |module| {
        section(module, ".text").data[entry..entry + 4].fill(NOP);
    });
}

#[test]
fn byte_of_a_gate_changed() {
    let init = &CONFINED
        .section(".gnu.linkonce.this_module")
        .unwrap()
        .relocs[0];
    let (home, gate) = CONFINED.target(init).unwrap();
    for byte in [0, 4] {
        verify(|module| module.sections[home].data[gate as usize + byte] ^= 1).expect_status(2);
    }
}
