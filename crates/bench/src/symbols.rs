//! Where things were in a guest.

use std::collections::BTreeMap;

pub(crate) struct Symbols<'a>(BTreeMap<u64, Symbol<'a>>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Symbol<'a> {
    pub name: &'a str,
    /// Like `[e1000]`; empty for the kernel's own.
    pub module: &'a str,
}

impl<'a> Symbols<'a> {
    /// From the text of `/proc/kallsyms`.
    pub fn parse(text: &'a str) -> Self {
        let code = |line: &'a str| {
            let mut fields = line.split_ascii_whitespace();
            let address = u64::from_str_radix(fields.next()?, 16).ok()?;
            let is_code = matches!(fields.next()?, "t" | "T" | "w" | "W");
            let (name, module) = (fields.next()?, fields.next().unwrap_or(""));
            is_code.then_some((address, Symbol { name, module }))
        };
        Symbols(text.lines().filter_map(code).collect())
    }

    pub fn at(&self, address: u64) -> Symbol<'a> {
        let before = self.0.range(..=address).next_back();
        before.map(|(_, symbol)| *symbol).unwrap_or_default()
    }
}

impl Symbol<'_> {
    /// Whether it is part of the idle loop. Interrupts that end the idling are not.
    pub fn is_idle(&self) -> bool {
        const PREFIXES: [&str; 12] = [
            "amd_e400_idle",
            "arch_cpu_idle",
            "cpu_startup_entry",
            "cpuidle_",
            "ct_idle_",
            "ct_kernel_enter",
            "ct_kernel_exit",
            "default_idle",
            "do_idle",
            "nohz_run_idle_balance",
            "pv_native_safe_halt",
            "tick_nohz_idle_",
        ];
        self.module.is_empty() && PREFIXES.iter().any(|prefix| self.name.starts_with(prefix))
    }
}

/// The address of a module's `.text`, from lines like `/sys/module/NAME/sections/.text:0x...`.
pub(crate) fn text_of(sections: &str, module: &str) -> Option<u64> {
    let start = format!("/sys/module/{module}/sections/.text:0x");
    let address = sections
        .lines()
        .find_map(|line| line.strip_prefix(&start))?;
    u64::from_str_radix(address, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_address_belongs_to_the_last_function_before_it(
            start in 1u64..1 << 62, length in 2u64..4096, junk in "[g-z ]{0,20}",
        ) {
            let (data, next) = (start + 1, start + length);
            let text = format!("{next:x} t b\t[m]\n{junk}\n{start:x} T a\n{data:x} d data\n");
            let symbols = Symbols::parse(&text);
            prop_assert_eq!(symbols.at(start - 1), Symbol::default());
            prop_assert_eq!(symbols.at(next - 1), Symbol { name: "a", module: "" });
            prop_assert_eq!(symbols.at(next), Symbol { name: "b", module: "[m]" });
        }
    }
}
