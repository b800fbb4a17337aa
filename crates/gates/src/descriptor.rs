//! Fills in `struct rf_module`, from which the runtime makes the module's domain.

use ringfence_kmod::Section;
use ringfence_policy::ir::{Callee, Check, Guard, MAX_HOPS, Path};

use crate::Error;
use crate::abi::{
    self, rf_class, rf_guard, rf_import, rf_module, rf_path, rf_role, rf_slot, rf_span, rf_survey,
};
use crate::asm::import;
use crate::data::Address;
use crate::linker::{Linker, constant, field_offset};

const COVERAGE_SECTION: &str = ".ringfence.coverage";
const _: () = assert!(MAX_HOPS as u64 == abi::RF_MAX_HOPS);

/// The module's variables. Every other section is the kernel's, or constant.
fn is_granted(section: &Section) -> bool {
    let name = section.name.as_str();
    let variables = [".data", ".bss"].iter().any(|kind| name.starts_with(kind))
        || [".init.data", ".exit.data", ".ref.data"].contains(&name);
    // The runtime grants this one for each CPU.
    let elsewhere = name == ".data..percpu";
    variables && !elsewhere && section.is_loaded() && section.is_writable()
}

impl Linker<'_> {
    /// Points the descriptor at an array, and gives the offset of each element.
    fn array(&mut self, fields: (u64, u64), start: u64, count: usize, size: u64) -> Vec<u64> {
        self.data.pointer(fields.0, Address::Data(start));
        self.data.word(fields.1, count as u64);
        (0..count as u64)
            .map(|index| start + index * size)
            .collect()
    }

    pub fn new_array(&mut self, fields: (u64, u64), count: usize, size: u64) -> Vec<u64> {
        let start = self.data.allocate(count as u64 * size);
        self.array(fields, start, count, size)
    }

    /// Points at one of the module's sections, and counts its elements.
    fn section(&mut self, fields: (u64, u64), name: &str, size: u64) -> Result<usize, Error> {
        let Some(index) = self.module.find_section(name) else {
            return Err(Error::Malformed(format!("it has no section {name}")));
        };
        let length = self.module.sections[index].data.len() as u64;
        self.data.pointer(fields.0, Address::Section(index, 0));
        self.data.word(fields.1, length / size.max(1));
        Ok(index)
    }

    fn gate(&mut self, at: u64, procedure: usize) {
        self.data
            .pointer(at, Address::Gate(self.entry_gates[procedure]));
    }

    pub fn write_descriptor(&mut self) -> Result<(), Error> {
        use rf_module::*;
        self.data.word(ABI, abi::RF_ABI);
        let text = self.section((TEXT, TEXT + rf_span::SIZE), ".text", 1)?;
        self.section(
            (TAGS, TAG_COUNT),
            ".ringfence.tags",
            abi::rf_tag_site::SIZEOF,
        )?;
        self.section(
            (ORIGINS, ORIGIN_COUNT),
            ".ringfence.origins",
            abi::rf_origin::SIZEOF,
        )?;
        if self.module.find_section(COVERAGE_SECTION).is_some() {
            self.section((COVERAGE, COVERAGE + rf_span::SIZE), COVERAGE_SECTION, 1)?;
        }
        self.data.word(READS, self.policy.reads.into());
        self.data.pointer(GATES, Address::Gate(self.stubs));
        self.data.word(GATES + rf_span::SIZE, self.asm.here());
        self.data.pointer(STUBS, Address::Gate(self.stubs));
        self.data.word(ENTRY_COUNT, self.entries.len() as u64);
        self.gate(UNBOUND, self.policy.unbound);
        for (at, record, field) in [
            (SLAB_CACHE, "slab", "slab_cache"),
            (CACHE_NAME, "kmem_cache", "name"),
        ] {
            self.data
                .word(at, field_offset(self.btf, record, field)? as u64);
        }

        let sections = self.module.sections.iter().enumerate();
        let granted: Vec<_> = sections
            .filter(|(_, section)| is_granted(section))
            .collect();
        let spans = self.new_array((WRITABLE, WRITABLE_COUNT), granted.len(), rf_span::SIZEOF);
        for (at, (index, section)) in spans.into_iter().zip(granted) {
            self.data
                .pointer(at + rf_span::START, Address::Section(index, 0));
            self.data
                .word(at + rf_span::SIZE, section.data.len() as u64);
        }
        self.write_slots(text);
        self.write_roles();
        self.write_imports();
        self.write_classes()?;
        self.write_surveys()
    }

    fn write_slots(&mut self, text: usize) {
        let fields = (rf_module::SLOTS, rf_module::SLOT_COUNT);
        let slots = self.array(fields, self.slot_array, self.slots.len(), rf_slot::SIZEOF);
        for (slot, at) in slots.into_iter().enumerate() {
            let entry = self.slots[slot];
            let peer = self.policy.peers[entry];
            let gate = if slot == entry {
                self.policy.unbound
            } else {
                peer
            };
            let body = Address::Section(text, self.entries[entry].offset);
            self.data.pointer(at + rf_slot::BODY, body);
            self.gate(at + rf_slot::PEER, peer);
            self.gate(at + rf_slot::GATE, gate);
        }
    }

    fn write_roles(&mut self) {
        let (fields, roles) = (
            (rf_module::ROLES, rf_module::ROLE_COUNT),
            &self.policy.roles,
        );
        let places = self.array(fields, self.role_array, roles.len(), rf_role::SIZEOF);
        let none = self.data.allocate(8);
        for (at, role) in places.into_iter().zip(roles) {
            self.data.text_at(at + rf_role::NAME, &role.name);
            self.data.word(at + rf_role::OFFSET, role.offset);
            if let Some(procedure) = role.procedure {
                self.gate(at + rf_role::GATE, procedure);
            }
            let list = match role.accepted.len() as u64 {
                0 => none,
                count => self.data.allocate(8 * (count + 1)),
            };
            self.data
                .pointer(at + rf_role::ACCEPTED, Address::Data(list));
            for (index, name) in (0..).zip(&role.accepted) {
                self.data.pointer(list + 8 * index, import(name));
            }
        }
    }

    fn write_imports(&mut self) {
        let (fields, calls) = (
            (rf_module::IMPORTS, rf_module::IMPORT_COUNT),
            &self.policy.calls,
        );
        let places = self.array(fields, self.import_array, calls.len(), rf_import::SIZEOF);
        for (number, (at, call)) in places.into_iter().zip(calls).enumerate() {
            self.data.text_at(at + rf_import::NAME, &call.name);
            if matches!(call.callee, Callee::Kernel(_) | Callee::Peer) {
                self.data
                    .pointer(at + rf_import::ADDRESS, import(&call.name));
            }
            if call.callee == Callee::Peer {
                self.data.word(at + rf_import::FLAGS, abi::RF_IMPORT_PEER);
            } else if self.policy.denied.contains(&call.name) {
                self.data.word(at + rf_import::FLAGS, abi::RF_IMPORT_DENIED);
            }
            self.data
                .pointer(at + rf_import::GATE, Address::Gate(self.call_gates[number]));
        }
    }

    fn write_classes(&mut self) -> Result<(), Error> {
        let (fields, classes) = (
            (rf_module::CLASSES, rf_module::CLASS_COUNT),
            &self.policy.classes,
        );
        if classes.len() as u64 > abi::RF_MAX_CLASSES {
            let limit = abi::RF_MAX_CLASSES;
            return Err(Error::Malformed(format!(
                "it uses over {limit} kinds of object"
            )));
        }
        let places = self.array(fields, self.class_array, classes.len(), rf_class::SIZEOF);
        for (at, class) in places.into_iter().zip(classes) {
            self.data.text_at(at + rf_class::NAME, &class.name);
            self.data.word(at + rf_class::SIZE, class.size);
            let flags = class
                .flags
                .iter()
                .try_fold(0, |all, flag| constant(flag).map(|one| all | one));
            self.data.word(at + rf_class::FLAGS, flags?);
            let fields = (at + rf_class::FIELDS, at + rf_class::FIELD_COUNT);
            let spans = self.new_array(fields, class.fields.len(), rf_span::SIZEOF);
            for (at, &(start, size)) in spans.into_iter().zip(&class.fields) {
                self.data.word(at + rf_span::START, start);
                self.data.word(at + rf_span::SIZE, size);
            }
            self.write_guards(at, &class.guards);
            self.write_paths(at, &class.paths);
            for (hook, procedure) in &class.hooks {
                let field = match hook.as_str() {
                    "valid" => rf_class::VALID,
                    "claim" => rf_class::CLAIM,
                    "idle" => rf_class::IDLE,
                    "stop" => rf_class::STOP,
                    "drain" => rf_class::DRAIN,
                    "finds" => rf_class::FINDS,
                    "called" => rf_class::CALLED,
                    _ => rf_class::UNDO,
                };
                self.gate(at + field, *procedure);
            }
        }
        Ok(())
    }

    fn class_address(&self, class: usize) -> Address {
        Address::Data(self.class_array + class as u64 * rf_class::SIZEOF)
    }

    fn write_guards(&mut self, class: u64, guards: &[Guard]) {
        let fields = (class + rf_class::GUARDS, class + rf_class::GUARD_COUNT);
        let places = self.new_array(fields, guards.len(), rf_guard::SIZEOF);
        for (at, guard) in places.into_iter().zip(guards) {
            self.data.word(at + rf_guard::OFFSET, guard.offset);
            let (field, to) = match guard.check {
                Check::Role(role) => {
                    let role = self.role_array + role as u64 * rf_role::SIZEOF;
                    (rf_guard::ROLE, Address::Data(role))
                }
                Check::Object(class) => (rf_guard::CLASS, self.class_address(class)),
                Check::Hook(hook) => (rf_guard::HOOK, Address::Gate(self.entry_gates[hook])),
            };
            self.data.pointer(at + field, to);
        }
    }

    fn write_paths(&mut self, class: u64, paths: &[Path]) {
        let fields = (class + rf_class::PATHS, class + rf_class::PATH_COUNT);
        let places = self.new_array(fields, paths.len(), rf_path::SIZEOF);
        for (at, path) in places.into_iter().zip(paths) {
            if let Some(root) = path.root {
                self.data
                    .pointer(at + rf_path::ROOT, self.class_address(root));
            }
            self.data.word(at + rf_path::IS_PART, path.is_part.into());
            self.data
                .word(at + rf_path::HOP_COUNT, path.hops.len() as u64);
            self.data.word(at + rf_path::OFFSET, path.offset);
            for (index, &hop) in (0..).zip(&path.hops) {
                self.data.word(at + rf_path::HOPS + 8 * index, hop);
            }
        }
    }

    fn write_surveys(&mut self) -> Result<(), Error> {
        let (fields, surveys) = (
            (rf_module::SURVEYS, rf_module::SURVEY_COUNT),
            &self.policy.surveys,
        );
        let places = self.new_array(fields, surveys.len(), rf_survey::SIZEOF);
        for (at, survey) in places.into_iter().zip(surveys) {
            self.gate(at + rf_survey::HOOK, survey.procedure);
            self.data.word(at + rf_survey::COUNT, 1);
            if let Some((name, stride)) = &survey.section {
                self.section(
                    (at + rf_survey::START, at + rf_survey::COUNT),
                    name,
                    *stride,
                )?;
                self.data.word(at + rf_survey::STRIDE, *stride);
            }
        }
        Ok(())
    }
}
