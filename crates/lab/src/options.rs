//! What a user can ask of a run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::Failures;

#[derive(Clone, Debug)]
pub struct Options {
    /// Names from the kernel's package, module files, and folders to build.
    pub modules: Vec<PathBuf>,
    /// The program and its arguments; may be empty.
    pub command: Vec<OsString>,
    /// QEMU devices, as `-device` takes them.
    pub devices: Vec<String>,
    pub disk: Option<Size>,
    /// Folders of further contracts.
    pub contracts: Vec<PathBuf>,
    pub profiles: Vec<PathBuf>,
    pub checks: ringfence_confine::Options,
    pub failures: Option<Failures>,
    /// Sectors of each scratch disk that give I/O errors.
    pub bad_sectors: Vec<u64>,
    pub audit: bool,
    pub unconfined: bool,
    pub timeout: Duration,
    pub cpus: u32,
    pub memory: Size,
    pub params: Vec<Param>,
    /// Further arguments for the kernel.
    pub append: Vec<String>,
    /// A folder that the guest can write.
    pub out: Option<PathBuf>,
    pub console: Option<PathBuf>,
    /// Further arguments for QEMU, which then emulates even where it could use KVM.
    pub instrument: Vec<OsString>,
}

impl Options {
    pub const CPUS: u32 = 2;
    pub const MEMORY: Size = Size(1 << 30);
    pub const TIMEOUT: Duration = Duration::from_secs(300);
}

impl Default for Options {
    fn default() -> Self {
        Options {
            modules: Vec::new(),
            command: Vec::new(),
            devices: Vec::new(),
            disk: None,
            contracts: Vec::new(),
            profiles: Vec::new(),
            checks: Default::default(),
            failures: None,
            bad_sectors: Vec::new(),
            audit: false,
            unconfined: false,
            timeout: Self::TIMEOUT,
            cpus: Self::CPUS,
            memory: Self::MEMORY,
            params: Vec::new(),
            append: Vec::new(),
            out: None,
            console: None,
            instrument: Vec::new(),
        }
    }
}

/// A number of bytes, written like `512M` or `2G`. A bare number counts mebibytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a size such as 512M or 2G";
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        let (number, unit) = text.split_at(digits);
        let shift = match unit.to_ascii_uppercase().as_str() {
            "K" | "KB" | "KIB" => 10,
            "" | "M" | "MB" | "MIB" => 20,
            "G" | "GB" | "GIB" => 30,
            "T" | "TB" | "TIB" => 40,
            _ => return Err(EXPECTED),
        };
        let number = number.parse::<u64>().ok().filter(|&number| number > 0);
        let bytes = number.and_then(|number| number.checked_mul(1 << shift));
        bytes.map(Size).ok_or(EXPECTED)
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.0 % (1 << 20) {
            0 => write!(out, "{}M", self.0 >> 20),
            _ => write!(out, "{}K", self.0 >> 10),
        }
    }
}

/// A module parameter, written `MODULE.NAME=VALUE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    pub module: String,
    pub name: String,
    pub value: String,
}

impl FromStr for Param {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected MODULE.NAME=VALUE";
        let (key, value) = text.split_once('=').ok_or(EXPECTED)?;
        let (module, name) = key.split_once('.').ok_or(EXPECTED)?;
        if !crate::modules::is_name(module) || !name.split('.').all(crate::modules::is_name) {
            return Err(EXPECTED);
        }
        if value.contains(['"', '\0']) {
            return Err("the kernel takes no value that holds a double quote");
        }
        Ok(Param {
            module: crate::modules::canonical(module),
            name: name.into(),
            value: value.into(),
        })
    }
}

impl Param {
    /// As the kernel's loader takes it.
    pub(crate) fn argument(&self) -> String {
        format!("{}=\"{}\"", self.name, self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn nonsense_is_not_a_size() {
        for text in ["", "0", "G", "-1M", "1.5G", "1 G", "99999999999T"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_size_reads_back_as_it_prints(number in 1u64..1 << 20, unit in 0usize..4) {
            let size = Size(number << (10 * (unit + 1)));
            prop_assert_eq!(format!("{number}{}", ["k", "M", "GiB", "T"][unit]).parse(), Ok(size));
            prop_assert_eq!(size.to_string().parse(), Ok(size));
        }

        #[test]
        fn a_value_may_hold_dots_and_equals_signs(value in "[a-z.=, ]{0,12}") {
            let param: Param = format!("nvme-core.io_timeout={value}").parse().unwrap();
            prop_assert_eq!(&param.module, "nvme_core");
            prop_assert_eq!(param.argument(), format!("io_timeout=\"{value}\""));
        }

        #[test]
        fn one_param_cannot_set_two(text in "[a.= \"]{0,10}") {
            if let Ok(param) = text.parse::<Param>() {
                prop_assert!(!param.name.contains(' '));
                prop_assert_eq!(param.argument().matches('"').count(), 2);
            }
        }
    }
}
