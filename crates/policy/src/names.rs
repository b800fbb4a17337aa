//! What the names of kernel functions and of their parameters say.

/// A function with one of these words in its name may end the life of what it is given.
const ENDINGS: [&str; 9] = [
    "free",
    "kfree",
    "put",
    "destroy",
    "release",
    "unregister",
    "consume",
    "kill",
    "drop",
];

/// The last word of a parameter's name, if it counts the elements of the one before it.
pub const COUNTS: [&str; 16] = [
    "len", "length", "size", "sz", "count", "cnt", "n", "nr", "num", "bytes", "nbytes", "buflen",
    "bufsize", "maxlen", "nval", "items",
];
/// The same, for a `void *` that the kernel only stores and hands back.
pub const COOKIES: [&str; 14] = [
    "data", "priv", "private", "arg", "context", "ctx", "cookie", "id", "entry", "item", "ptr",
    "owner", "key", "fsdata",
];
/// Words that count things, and never bytes.
pub const NUMBERS: [&str; 5] = ["n", "nr", "num", "count", "cnt"];

/// Whether a parameter of this name counts the elements of the one before it.
pub fn is_count(name: &str) -> bool {
    (name.rsplit('_').next()).is_some_and(|last| COUNTS.contains(&last) || last.ends_with("len"))
}

/// As in `dput` and `mntput`.
fn is_put(word: &str) -> bool {
    word.ends_with("put") && !["input", "output"].contains(&word)
}

pub fn is_ending(function: &str) -> bool {
    (function.split('_')).any(|word| ENDINGS.contains(&word) || is_put(word))
}

pub fn is_plural(name: &str) -> bool {
    name.ends_with('s')
        && !["as", "ss", "us", "ops", "args"]
            .iter()
            .any(|end| name.ends_with(end))
}

/// As `num_clks` and `clks_count` do `clks`.
pub fn counts(number: &str, things: &str) -> bool {
    let before = number
        .strip_suffix(things)
        .and_then(|rest| rest.strip_suffix('_'));
    let after = number
        .strip_prefix(things)
        .and_then(|rest| rest.strip_prefix('_'));
    is_plural(things) && before.or(after).is_some_and(|word| NUMBERS.contains(&word))
}
