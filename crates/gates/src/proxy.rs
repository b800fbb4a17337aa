//! Contracts call kernel functions of their own accord, and some of those are exported only
//! to GPL modules. The runtime is one. In a module that is not, it supplies their addresses,
//! to the gates alone; what the module imports itself is still for the kernel to allow.

use std::collections::BTreeMap;

use iced_x86::{Code, Register::R11};
use ringfence_kmod::{Export, Place, elf};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::abi::{rf_module, rf_proxy};
use crate::data::Address;
use crate::linker::{Linker, state};

/// The values of `MODULE_LICENSE` that the kernel takes for the GPL.
const GPL: [&str; 6] = [
    "GPL",
    "GPL v2",
    "GPL and additional rights",
    "Dual BSD/GPL",
    "Dual MIT/GPL",
    "Dual MPL/GPL",
];

impl Linker<'_> {
    /// Sends such calls, in the code written so far, through slots that the runtime fills in.
    pub fn write_proxies(&mut self, exports: &FxHashMap<&str, Export>) {
        if (self.module.info("license")).is_some_and(|licence| GPL.contains(&licence)) {
            return;
        }
        let imports =
            (self.module.symbols.iter()).filter(|symbol| symbol.place == Place::Undefined);
        let own: FxHashSet<_> =
            (imports.map(|symbol| symbol.name.trim_start_matches("__rf_call."))).collect();
        let mut proxies = BTreeMap::new();
        for index in 0..self.asm.relocs.len() {
            if let (_, kind, Address::Import(name, 0)) = self.asm.relocs[index].clone()
                && exports.get(&*name).is_some_and(|export| export.is_gpl_only)
                && (kind == elf::R_X86_64_PLT32 || self.btf.function(&name).is_some())
                && !own.contains(&*name)
            {
                let label = proxies.entry(name).or_insert_with(|| self.asm.label());
                self.asm.relocs[index].2 = Address::Gate(*label);
            }
        }
        let fields = (rf_module::PROXIES, rf_module::PROXY_COUNT);
        let places = self.new_array(fields, proxies.len(), rf_proxy::SIZEOF);
        for (at, (name, label)) in places.into_iter().zip(proxies) {
            self.data.text_at(at + rf_proxy::NAME, &name);
            self.asm.align(16);
            self.asm.set_depth(0);
            self.asm.place(label);
            let start = self.asm.here();
            self.asm.bare(Code::Endbr64);
            self.asm.load(R11, state(at + rf_proxy::ADDRESS));
            self.asm.jump_r11();
            self.asm.name(format!("__rf_proxy.{name}"), start);
        }
    }
}
