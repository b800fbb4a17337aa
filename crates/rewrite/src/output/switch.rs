//! A jump through a table, written as a binary search among direct jumps.

use ringfence_kmod::elf;

use super::assembler::{Branch, Label, Referent};
use super::code::Emitter;
use super::encode::IF_NOT_BELOW;
use crate::program::{NodeId, Switch};

/// The lowest key that leads to a label.
type Run = (i64, Label);

impl Emitter<'_> {
    pub fn switch(&mut self, id: NodeId, switch: &Switch) {
        self.census.jump_tables += 1;
        let trap = self.asm.label();
        // An address can lie below the table; an index cannot.
        let mut runs: Vec<Run> = switch.table.map(|_| (i64::MIN, trap)).into_iter().collect();
        for case in &switch.cases {
            runs.push((case.key, case.to.map_or(trap, |to| self.labels[to])));
        }
        runs.extend(switch.cases.last().map(|last| (last.key + 1, trap)));
        runs.dedup_by_key(|run| run.1);
        self.search(switch, &runs);
        self.asm.bind(trap);
        self.trap(id);
    }

    fn search(&mut self, switch: &Switch, runs: &[Run]) {
        if let [(_, only)] = runs {
            return self.asm.branch(Branch::Jump, *only);
        }
        let (low, high) = runs.split_at(runs.len() / 2);
        let key = high[0].0;
        match switch.table {
            None => self.asm.compare(switch.register, Some(key as i32)),
            Some((section, table)) => {
                self.asm.compare(switch.register, None);
                let to = Referent::Section(section);
                self.asm.refer(4, elf::R_X86_64_32S, to, table + key);
            }
        }
        if let [(_, only)] = high {
            self.asm.branch(IF_NOT_BELOW, *only);
            return self.search(switch, low);
        }
        let upper = self.asm.label();
        self.asm.branch(IF_NOT_BELOW, upper);
        self.search(switch, low);
        self.asm.bind(upper);
        self.search(switch, high);
    }
}
