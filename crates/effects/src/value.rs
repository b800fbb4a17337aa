//! Where the contents of a register or of a stack slot may have come from.

use std::ops::Range;

/// Origins 0 to 5 are the argument registers. These follow them.
pub const FRESH: usize = 6;
const ELSEWHERE: usize = 7;
/// Other distances are addresses of variables, to which the origin is an index.
const NEAR: Range<i64> = -(1 << 20)..1 << 30;
/// Larger numbers are errors, masks and limits, and not lengths.
const LENGTHS: Range<i64> = 0..1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Value {
    /// The origins that it is, or was computed from.
    pub direct: u8,
    /// The origins that it was read through.
    pub loaded: u8,
    /// It is the stack pointer at the function's start, plus the distance.
    pub on_stack: bool,
    /// From its origin. With no origin, this is the value itself.
    pub distance: Option<i64>,
    /// The largest length that it may be instead, on another path.
    pub instead: u32,
}

pub fn members(origins: u8) -> impl Iterator<Item = usize> {
    (0..ELSEWHERE).filter(move |origin| origins >> origin & 1 != 0)
}

impl Value {
    /// A number that is not an address.
    pub const SCALAR: Value = Value::constant(0).blurred();
    pub const UNKNOWN: Value = Value::origin(ELSEWHERE).blurred();

    pub const fn constant(number: i64) -> Value {
        Value {
            direct: 0,
            loaded: 0,
            on_stack: false,
            distance: Some(number),
            instead: 0,
        }
    }

    pub const fn origin(origin: usize) -> Value {
        Value {
            direct: 1 << origin,
            ..Value::constant(0)
        }
    }

    pub const fn blurred(self) -> Value {
        Value {
            distance: None,
            ..self
        }
    }

    pub fn is_number(self) -> bool {
        self.direct == 0 && !self.on_stack
    }

    /// Whatever either may be instead.
    pub fn is(self, other: Value) -> bool {
        let instead = other.instead;
        Value { instead, ..self } == other
    }

    pub fn slot(self) -> Option<i64> {
        self.distance.filter(|_| self.on_stack)
    }

    /// What a load through it gives.
    pub fn contents(self) -> Value {
        Value {
            loaded: self.direct | self.loaded,
            ..Value::UNKNOWN
        }
    }

    pub fn plus(self, other: Value) -> Value {
        let distance = self.distance.zip(other.distance);
        let distance = distance.map(|(one, other)| one.wrapping_add(other));
        let sum = Value {
            distance: distance.filter(|_| self.is_number() || other.is_number()),
            on_stack: self.on_stack != other.on_stack,
            instead: self.instead.max(other.instead),
            ..self.mixed(other)
        };
        let is_far = |value: Value| value.distance.is_some_and(|d| !NEAR.contains(&d));
        match !sum.is_number() && (is_far(self) || is_far(other)) {
            true => Value::UNKNOWN,
            false => sum,
        }
    }

    /// Computed from both, in some way.
    pub fn mixed(self, other: Value) -> Value {
        Value {
            direct: self.direct | other.direct,
            loaded: self.loaded | other.loaded,
            on_stack: false,
            distance: None,
            instead: 0,
        }
    }

    /// The largest constant length that it may be.
    fn largest(self) -> u32 {
        let own = self
            .distance
            .filter(|n| self.is_number() && LENGTHS.contains(n));
        self.instead.max(own.unwrap_or(0) as u32)
    }

    /// One or the other. NULL, an error or a limit does not blur the pointer or length beside it.
    pub fn or(self, other: Value) -> Value {
        let either = match (self.is_number(), other.is_number()) {
            (true, false) => other,
            (false, true) => self,
            _ => Value {
                on_stack: self.on_stack && other.on_stack,
                distance: self.distance.filter(|_| self.distance == other.distance),
                direct: self.direct
                    | other.direct
                    | u8::from(self.on_stack != other.on_stack) << ELSEWHERE,
                ..self.mixed(other)
            },
        };
        let is_constant = either.is_number() && either.distance.is_some();
        Value {
            instead: match is_constant {
                true => self.instead.max(other.instead),
                false => self.largest().max(other.largest()),
            },
            ..either
        }
    }
}
