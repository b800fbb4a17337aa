//! A profile: what one module may not do, beyond what contracts say. See `docs/profiles.md`.

use std::ops::Range;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

/// The version of the format that this release reads.
const FORMAT: i64 = 1;

/// What is wrong with a profile, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}:{line}:{column}: {message}")]
pub struct ProfileError {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub message: String,
}

/// Read first, so that a later format is not blamed for its new keys.
#[derive(Deserialize)]
struct Header {
    format: Option<Spanned<i64>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    #[serde(rename = "format")]
    _format: i64,
    module: Spanned<String>,
    #[serde(default)]
    calls: Calls,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as [calls]")]
struct Calls {
    #[serde(default)]
    deny: Vec<Spanned<String>>,
}

#[derive(Clone, Debug)]
struct Source {
    file: String,
    text: String,
}

#[derive(Clone, Debug)]
pub struct Profile {
    source: Source,
    body: Body,
}

/// "; did you mean ...?", if one of the names is near enough to be what was meant.
fn suggestion<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let distance = |name: &str| strsim::osa_distance(&wrong.to_lowercase(), &name.to_lowercase());
    let nearest = names.into_iter().map(|name| (distance(name), name)).min();
    match nearest {
        Some((distance, name)) if distance <= (wrong.len() / 3).max(2) => {
            format!("; did you mean {name:?}?")
        }
        _ => String::new(),
    }
}

impl Source {
    fn error(&self, span: Range<usize>, message: String) -> ProfileError {
        let before = self.text.get(..span.start).unwrap_or_default();
        let last_line = before.rsplit('\n').next().unwrap_or_default();
        ProfileError {
            file: self.file.clone(),
            line: before.matches('\n').count() + 1,
            column: last_line.chars().count() + 1,
            message,
        }
    }

    fn read<T: DeserializeOwned>(&self) -> Result<T, ProfileError> {
        toml::from_str(&self.text).map_err(|error| {
            let mut message = error.message().replace(char::is_control, " ");
            message = message.replace("expected i64", "expected a whole number");
            // It quotes the key that it met, and then those that it expected.
            if let Some(rest) = error.message().strip_prefix("unknown field ") {
                let mut keys = rest.split('`').skip(1).step_by(2);
                message += &suggestion(keys.next().unwrap_or_default(), keys);
            }
            self.error(error.span().unwrap_or_default(), message)
        })
    }
}

impl Profile {
    pub fn parse(file: &str, text: &str) -> Result<Profile, ProfileError> {
        let source = Source {
            file: file.into(),
            text: text.into(),
        };
        let Some(format) = source.read::<Header>()?.format else {
            let message = format!("a profile must begin with `format = {FORMAT}`");
            return Err(source.error(0..0, message));
        };
        if *format.get_ref() != FORMAT {
            let message = format!("this release reads format {FORMAT}, not {format}");
            return Err(source.error(format.span(), message));
        }
        let body = source.read()?;
        Ok(Profile { source, body })
    }

    /// The kernel takes `-` and `_` in a module's name for the same.
    pub fn is_for(&self, module: &str) -> bool {
        self.body.module.get_ref().replace('-', "_") == module.replace('-', "_")
    }

    /// Requires that it is for one of these modules, and that no other profile is.
    pub fn check_module(&self, modules: &[&str], others: &[Profile]) -> Result<(), ProfileError> {
        let name = self.body.module.get_ref();
        let message = match others.iter().find(|other| other.is_for(name)) {
            Some(other) => format!("{name:?} already has a profile, {}", other.source.file),
            None if modules.iter().any(|module| self.is_for(module)) => return Ok(()),
            None => {
                let hint = suggestion(name, modules.iter().copied());
                format!("no module named {name:?} is being confined{hint}")
            }
        };
        Err(self.source.error(self.body.module.span(), message))
    }

    /// Requires that each denied name is a module's import, or could be another build's: a
    /// misspelt one would deny nothing.
    pub fn check_names(
        &self,
        imports: &[&str],
        exists: impl Fn(&str) -> bool,
    ) -> Result<(), ProfileError> {
        for denied in &self.body.calls.deny {
            let name = denied.get_ref().as_str();
            let message = if name == "__fentry__" || name.starts_with("__x86_") {
                format!("{name:?} is the compiler's, and is not called through a gate")
            } else if imports.contains(&name) || exists(name) {
                continue;
            } else {
                let hint = suggestion(name, imports.iter().copied());
                format!(
                    "the module does not import {name:?}, and the kernel has no such export{hint}"
                )
            };
            return Err(self.source.error(denied.span(), message));
        }
        Ok(())
    }

    pub fn denied(&self) -> impl Iterator<Item = &str> {
        (self.body.calls.deny.iter()).map(|name| name.get_ref().as_str())
    }
}
