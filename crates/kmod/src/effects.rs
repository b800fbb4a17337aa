//! What the kernel's code does with the arguments of each function that it exports.
//!
//! As text, a function is one line: its name, then for each of six registers
//! `FLAGS:EXTENT:COUNTER:UNIT:START`, then whether it returns new memory.

use std::fmt::Write;

/// What becomes of one argument, in the function or in those that it calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Use {
    /// A set of the constants below.
    pub flags: u16,
    /// The end of what is written at fixed distances from it.
    pub extent: u32,
    pub counter: Option<Counter>,
}

/// What is written also reaches to `start + unit * argument`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    pub argument: u8,
    pub unit: u32,
    pub start: u32,
}

impl Counter {
    pub const fn bytes(argument: u8) -> Counter {
        Counter {
            argument,
            unit: 1,
            start: 0,
        }
    }
}

impl Use {
    /// Written at a distance that is not fixed.
    pub const INDEXED: u16 = 1;
    /// Stored outside the stack.
    pub const KEPT: u16 = 1 << 1;
    pub const FREED: u16 = 1 << 2;
    pub const CALLED: u16 = 1 << 3;
    /// Passed through a function pointer, so that anything may become of it.
    pub const LOST: u16 = 1 << 4;
    /// Chooses a port or a control register, or is written to one.
    pub const PRIVILEGED: u16 = 1 << 5;
    /// A pointer that is read from it is written through, or freed.
    pub const WRITTEN_THROUGH: u16 = 1 << 6;
    /// A pointer that is read from it is called.
    pub const CALLED_THROUGH: u16 = 1 << 7;
    /// A pointer that is read from it is stored outside the stack.
    pub const KEPT_THROUGH: u16 = 1 << 8;
    /// Written at a lower address, as a struct that it lies in is.
    pub const BELOW: u16 = 1 << 9;

    /// For an argument that is not in a register.
    pub const UNKNOWN: Use = Use::of(Use::LOST);

    pub const fn of(flags: u16) -> Use {
        Use {
            flags,
            extent: 0,
            counter: None,
        }
    }

    pub fn is(self, flags: u16) -> bool {
        self.flags & flags != 0
    }

    pub fn is_written(self) -> bool {
        self.extent > 0 || self.counter.is_some() || self.is(Use::INDEXED | Use::BELOW)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    /// By argument register.
    pub uses: [Use; 6],
    /// It returns memory from `kmalloc` to which it keeps no pointer.
    pub allocates: bool,
}

/// Lines, sorted by name.
#[derive(Clone, Debug, Default)]
pub struct Effects(pub String);

impl Effects {
    pub fn new<'a>(functions: impl IntoIterator<Item = (&'a str, Effect)>) -> Effects {
        let mut functions = Vec::from_iter(functions);
        functions.sort_by_key(|&(name, _)| name);
        let mut text = String::new();
        for (name, effect) in functions {
            text += name;
            for one in effect.uses {
                let counter = one.counter.map_or(0, |counter| counter.argument + 1);
                let Counter { unit, start, .. } = one.counter.unwrap_or_default();
                let (flags, extent) = (one.flags, one.extent);
                let _ = write!(text, " {flags}:{extent}:{counter}:{unit}:{start}");
            }
            let _ = writeln!(text, " {}", u8::from(effect.allocates));
        }
        Effects(text)
    }

    /// None if the function was not read, or its line is damaged.
    pub fn of(&self, name: &str) -> Option<Effect> {
        let mut rest = self.0.as_str();
        loop {
            let half = &rest.as_bytes()[..rest.len() / 2];
            let end = half.iter().rposition(|&byte| byte == b'\n');
            let start = end.map_or(0, |at| at + 1);
            let (line, after) = rest[start..].split_once('\n')?;
            let (found, fields) = line.split_once(' ')?;
            rest = match found.cmp(name) {
                std::cmp::Ordering::Less => after,
                std::cmp::Ordering::Greater => &rest[..start],
                std::cmp::Ordering::Equal => {
                    // Only a line that `new` could have written is believed.
                    let is_exact = |&effect: &Effect| {
                        Effects::new([(name, effect)]).0.strip_suffix('\n') == Some(line)
                    };
                    return parse(fields).filter(is_exact);
                }
            };
        }
    }
}

fn parse(line: &str) -> Option<Effect> {
    let mut numbers = line.split([' ', ':']).map(|n| n.parse::<u32>().ok());
    let mut effect = Effect::default();
    for one in &mut effect.uses {
        one.flags = numbers.next()??.try_into().ok()?;
        one.extent = numbers.next()??;
        let (counter, unit, start) = (numbers.next()??, numbers.next()??, numbers.next()??);
        one.counter = (1..=6).contains(&counter).then(|| Counter {
            argument: counter as u8 - 1,
            unit,
            start,
        });
    }
    effect.allocates = numbers.next()?? == 1;
    Some(effect)
}
