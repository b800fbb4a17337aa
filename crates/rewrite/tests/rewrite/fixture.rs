//! Builds modules from bytes, and reads the rewritten ones back.

use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter, Instruction};
use proptest::test_runner::{Config, RngSeed};
use ringfence_kmod::{Dialect, Module, Place, Reloc, Section, Symbol, elf};
use ringfence_rewrite::{Cause, Error, Options, Rewritten, rewrite};

pub const CODE: u32 = elf::SHF_ALLOC | elf::SHF_EXECINSTR;

pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        cases: 128,
        failure_persistence: None,
        ..Config::default()
    }
}

/// Each section has a symbol of its own name.
pub struct Fixture {
    pub module: Module,
    pub dialect: Dialect,
    pub options: Options,
}

impl Fixture {
    pub fn new() -> Self {
        let mut fixture = Fixture {
            module: Module::default(),
            dialect: Dialect::LINUX_6_12,
            options: Options::default(),
        };
        fixture.section(".text", CODE);
        fixture.section(".rodata", elf::SHF_ALLOC).data = vec![0; 64];
        fixture
            .section(".data", elf::SHF_ALLOC | elf::SHF_WRITE)
            .data = vec![0; 64];
        fixture.section(".modinfo", elf::SHF_ALLOC).data = b"name=test\0".to_vec();
        let this = fixture.section(".gnu.linkonce.this_module", elf::SHF_ALLOC | elf::SHF_WRITE);
        this.data = vec![0; 0x500];
        this.data[24..28].copy_from_slice(b"test");
        fixture
    }

    /// A module of one function, `f`.
    pub fn of(code: &str) -> Self {
        Fixture::new().function("f", code)
    }

    pub fn section(&mut self, name: &str, flags: u32) -> &mut Section {
        let index = self.module.find_section(name).unwrap_or_else(|| {
            self.module.symbols.push(Symbol {
                place: Place::Section(self.module.sections.len()),
                kind: elf::STT_SECTION,
                binding: elf::STB_LOCAL,
                ..Symbol::undefined(name)
            });
            self.module.sections.push(Section::new(name, flags, 8));
            self.module.sections.len() - 1
        });
        &mut self.module.sections[index]
    }

    pub fn symbol(&mut self, name: &str) -> usize {
        let symbols = &mut self.module.symbols;
        (symbols.iter().position(|symbol| symbol.name == name)).unwrap_or_else(|| {
            symbols.push(Symbol::undefined(name));
            symbols.len() - 1
        })
    }

    /// Appends hexadecimal bytes. `@name+N` is a relative field and `=name+N` a
    /// 64-bit address, each with the addend N; `>name` is a branch's target, and `!name` a
    /// 32-bit address.
    pub fn put(mut self, section: &str, flags: u32, source: &str) -> Self {
        self.section(section, flags);
        for word in source.split_whitespace() {
            let (name, addend) = word[1..].split_once('+').unwrap_or((&word[1..], "0"));
            let (kind, bias) = match &word[..1] {
                "@" => (elf::R_X86_64_PC32, 0),
                ">" => (elf::R_X86_64_PLT32, -4),
                "=" => (elf::R_X86_64_64, 0),
                "!" => (elf::R_X86_64_32S, 0),
                "%" => (elf::R_X86_64_PC64, 0),
                _ => {
                    let bytes = (0..word.len()).step_by(2);
                    let bytes = bytes.map(|at| u8::from_str_radix(&word[at..at + 2], 16).unwrap());
                    self.section(section, flags).data.extend(bytes);
                    continue;
                }
            };
            let (symbol, addend) = (self.symbol(name), addend.parse::<i64>().unwrap() + bias);
            self.section(section, flags)
                .push_reloc(kind, symbol, addend);
        }
        self
    }

    /// As `put`, where `%name+N` is also a 64-bit relative field.
    pub fn table(self, name: &str, source: &str) -> Self {
        self.put(name, elf::SHF_ALLOC, source)
    }

    pub fn function(self, name: &str, code: &str) -> Self {
        self.function_in(".text", name, code)
    }

    pub fn function_in(mut self, section: &str, name: &str, code: &str) -> Self {
        let start = self.section(section, CODE).data.len() as u64;
        self = self.put(section, CODE, code);
        let index = self.symbol(name);
        self.module.symbols[index] = Symbol {
            place: Place::Section(self.module.find_section(section).unwrap()),
            value: start,
            size: self.section(section, CODE).data.len() as u64 - start,
            kind: elf::STT_FUNC,
            ..Symbol::undefined(name)
        };
        self
    }

    pub fn try_rewrite(&self) -> Result<Rewritten, Error> {
        rewrite(&self.module, self.dialect, self.options, &|import| {
            import == "panic"
        })
    }

    pub fn rewrite(&self) -> Output {
        let output = self.try_rewrite().unwrap();
        let reread = Module::parse(&output.module.to_bytes()).unwrap();
        ringfence_verify::verify(&reread, self.dialect).unwrap();
        Output(output)
    }

    pub fn cause(&self) -> Cause {
        match self.try_rewrite().map(drop).unwrap_err() {
            Error::Code { cause, .. } | Error::Data { cause, .. } => cause,
            other => panic!("refused as a whole: {other}"),
        }
    }
}

pub struct Output(pub Rewritten);

impl Output {
    pub fn section(&self, name: &str) -> &Section {
        self.0.module.section(name).unwrap()
    }

    pub fn symbol(&self, name: &str) -> &Symbol {
        let mut symbols = self.0.module.symbols.iter();
        symbols.find(|symbol| symbol.name == name).unwrap()
    }

    pub fn name(&self, reloc: &Reloc) -> &str {
        &self.0.module.symbols[reloc.symbol].name
    }

    /// The offsets that a table's relocations name.
    pub fn targets(&self, table: &str) -> Vec<u64> {
        let relocs = self.section(table).relocs.iter();
        let target = |reloc| self.0.module.target(reloc).unwrap().1 as u64;
        relocs.map(target).collect()
    }

    pub fn insn(&self, offset: u64) -> Instruction {
        let code = &self.section(".text").data[offset as usize..];
        Decoder::with_ip(64, code, offset, DecoderOptions::NONE).decode()
    }

    /// An instruction in AT&T syntax. Branches within the module show no
    /// target, and other relocated instructions only their symbol.
    pub fn line(&self, offset: u64) -> String {
        let insn = self.insn(offset);
        let mut formatter = GasFormatter::new();
        formatter.options_mut().set_uppercase_hex(false);
        let mut relocs = self.section(".text").relocs.iter();
        let reloc = relocs.find(|reloc| (insn.ip()..insn.next_ip()).contains(&reloc.offset));
        let mut line = String::new();
        match reloc.is_some() || insn.near_branch_target() != 0 || insn.is_call_near() {
            true => formatter.format_mnemonic(&insn, &mut line),
            false => formatter.format(&insn, &mut line),
        }
        line.extend(reloc.map(|reloc| format!(" {}", self.name(reloc))));
        line
    }

    pub fn offsets(&self, function: &str) -> Vec<u64> {
        let Symbol { value, size, .. } = *self.symbol(function);
        let next = |&at: &u64| Some(self.insn(at).next_ip()).filter(|&next| next < value + size);
        std::iter::successors(Some(value), next).collect()
    }

    /// A function's lines, joined by semicolons.
    pub fn listing(&self, function: &str) -> String {
        let lines = self.offsets(function).into_iter().map(|at| self.line(at));
        lines.collect::<Vec<_>>().join("; ")
    }

    #[track_caller]
    pub fn assert_has(&self, function: &str, lines: &str) {
        let listing = self.listing(function);
        assert!(listing.contains(lines), "no `{lines}` in `{listing}`");
    }
}
