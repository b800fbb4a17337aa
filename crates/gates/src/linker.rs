//! What the parts of the linker share: the code, the data, and where things are in them.

use ringfence_kmod::{Dialect, Export, Module, Place, btf::Btf};
use ringfence_policy::Policy;
use rustc_hash::FxHashMap;

use crate::abi::{self, rf_class, rf_import, rf_module, rf_role, rf_slot};
use crate::asm::{Asm, Label, Memory};
use crate::data::{Address, Data};
use crate::{Error, subject::Entry};

/// The parts of the descriptor that have symbols: name, offset and size.
pub const VARIABLES: [(&str, u64, u64); 3] = [
    ("__rf_shadow", rf_module::SHADOW, 8),
    ("__rf_runs", rf_module::RUNS, abi::RF_RUNS),
    ("__rf_descriptor", 0, rf_module::SIZEOF),
];

pub struct Linker<'a> {
    pub module: &'a Module,
    pub btf: &'a Btf<'a>,
    pub policy: &'a Policy,
    pub entries: &'a [Entry],
    /// For each slot, its entry: all of them, then those that are exported again.
    pub slots: Vec<usize>,
    pub asm: Asm,
    pub data: Data,
    /// Where the descriptor's arrays begin.
    pub slot_array: u64,
    pub role_array: u64,
    pub import_array: u64,
    pub class_array: u64,
    pub stubs: Label,
    pub call_gates: Vec<Label>,
    pub entry_gates: Vec<Label>,
    pub kernel: Kernel,
    /// Helpers that code refers to, and those of them that are not yet written.
    pub helpers: FxHashMap<String, Label>,
    pub unwritten: Vec<String>,
}

/// Where the running task's state is.
pub struct Kernel {
    pub current: Memory,
    pub preempt_count: Memory,
    /// The top of the stack for interrupts, if the kernel exports it.
    pub interrupt_stack: Option<Memory>,
    pub interrupt_stack_size: i32,
    pub task_stack: i64,
    pub task_graph: Option<i64>,
}

pub struct Output {
    pub asm: Asm,
    pub data: Data,
}

pub fn field_offset(btf: &Btf, record: &str, field: &str) -> Result<i64, Error> {
    let member = btf.find(record).and_then(|ty| btf.member(ty, field));
    let member = member.ok_or_else(|| Error::Kernel(format!("field {record}.{field}")))?;
    Ok((member.bit_offset / 8) as i64)
}

pub fn constant(name: &str) -> Result<u64, Error> {
    let found = abi::CONSTANTS.iter().find(|(known, _)| *known == name);
    Ok(found
        .ok_or_else(|| Error::Kernel(format!("constant {name}")))?
        .1)
}

impl Kernel {
    pub fn new(btf: &Btf, dialect: Dialect) -> Result<Self, Error> {
        let per_cpu = |(name, offset): (&str, i64)| {
            Memory::of(Address::Import(name.into(), offset)).per_cpu()
        };
        let hot = |field| Some(("pcpu_hot", field_offset(btf, "pcpu_hot", field).ok()?));
        Ok(Kernel {
            current: per_cpu(hot("current_task").unwrap_or(("current_task", 0))),
            preempt_count: per_cpu(dialect.preempt_count),
            interrupt_stack: hot("hardirq_stack_ptr").map(per_cpu),
            interrupt_stack_size: btf.size(btf.find("irq_stack").unwrap_or_default()) as i32,
            task_stack: field_offset(btf, "task_struct", "stack")?,
            task_graph: field_offset(btf, "task_struct", "curr_ret_stack").ok(),
        })
    }
}

impl<'a> Linker<'a> {
    pub fn new(
        module: &'a Module,
        btf: &'a Btf<'a>,
        policy: &'a Policy,
        entries: &'a [Entry],
        kernel: Kernel,
    ) -> Self {
        let numbers = 0..entries.len();
        let exported = numbers.clone().filter(|&number| entries[number].exported);
        let slots: Vec<_> = numbers.chain(exported).collect();
        let (mut asm, mut data) = (Asm::new(), Data::default());
        data.allocate(rf_module::SIZEOF);
        Linker {
            slot_array: data.allocate(slots.len() as u64 * rf_slot::SIZEOF),
            role_array: data.allocate(policy.roles.len() as u64 * rf_role::SIZEOF),
            import_array: data.allocate(policy.calls.len() as u64 * rf_import::SIZEOF),
            class_array: data.allocate(policy.classes.len() as u64 * rf_class::SIZEOF),
            stubs: asm.label(),
            call_gates: policy.calls.iter().map(|_| asm.label()).collect(),
            entry_gates: policy.procedures.iter().map(|_| asm.label()).collect(),
            kernel,
            helpers: FxHashMap::default(),
            unwritten: Vec::new(),
            module,
            btf,
            policy,
            entries,
            slots,
            asm,
            data,
        }
    }

    pub fn run(mut self, exports: &FxHashMap<&str, Export>) -> Result<Output, Error> {
        self.write_stubs();
        for number in 0..self.policy.calls.len() {
            self.write_call_gate(number)?;
        }
        for number in 0..self.policy.procedures.len() {
            self.write_entry_gate(number)?;
        }
        for symbol in &self.module.symbols {
            // Gates and stubs have a dot in their names.
            let name = &symbol.name;
            let is_helper = name.starts_with("__rf_") && !name.contains('.');
            let is_variable = VARIABLES.iter().any(|variable| variable.0 == name);
            if is_helper && symbol.place == Place::Undefined && !is_variable {
                self.helper(name);
            }
        }
        while let Some(name) = self.unwritten.pop() {
            self.write_helper(name)?;
        }
        self.write_proxies(exports);
        self.write_descriptor()?;
        Ok(Output {
            asm: self.asm,
            data: self.data,
        })
    }

    /// The address of a helper, which is written later.
    pub fn helper(&mut self, name: &str) -> Address {
        Address::Gate(*self.helpers.entry(name.into()).or_insert_with(|| {
            self.unwritten.push(name.into());
            self.asm.label()
        }))
    }
}

/// A field of the descriptor.
pub fn state(field: u64) -> Memory {
    Memory::of(Address::Data(field))
}
