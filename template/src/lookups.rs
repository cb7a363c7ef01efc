//! `exists`, `installed` and `active`, which ask the host. Only their calls are rewritten to reach these
//! functions, so a template may still have a variable of such a name.

use minijinja::{Environment, Error, Value};

use crate::{compare::require_defined, error::invalid};

const MAX_ARGUMENT_BYTES: usize = 4096;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Lookup {
    Exists,
    Installed,
    Active,
}

impl Lookup {
    const ALL: [Self; 3] = [Self::Exists, Self::Installed, Self::Active];

    pub fn name(self) -> &'static str {
        match self {
            Self::Exists => "exists",
            Self::Installed => "installed",
            Self::Active => "active",
        }
    }

    pub(crate) fn is_name(name: &str) -> bool {
        Self::ALL.iter().any(|it| it.name() == name)
    }

    /// Refuses an argument that could only ever give `false`.
    fn argument(self, value: &Value) -> Result<&str, Error> {
        require_defined(value)?;
        let text = value.as_str().unwrap_or_default();
        let is_name = !text.is_empty() && !text.contains([' ', '/', '=']);
        let (is_valid, wanted) = match self {
            Self::Exists => (text.starts_with('/'), "an absolute path"),
            Self::Installed => (is_name, "the name of one package"),
            Self::Active => (is_name, "the name of one unit"),
        };
        let is_plain = !text.contains(|it: char| it.is_control() || it == '*');
        if is_valid && is_plain && text.len() <= MAX_ARGUMENT_BYTES {
            return Ok(text);
        }
        let found = hostconfig_text::head(&format!("{value:?}"), 80);
        Err(invalid(format!("`{}` takes {wanted} with no wildcard, but got {found}", self.name())))
    }
}

pub fn add_to(
    environment: &mut Environment<'_>,
    ask: impl Fn(Lookup, &str) -> Result<bool, String> + Clone + Send + Sync + 'static,
) {
    for lookup in Lookup::ALL {
        let ask = ask.clone();
        environment.add_function(format!("__{}", lookup.name()), move |value: &Value| {
            let failed = |why| invalid(format!("`{}` has no answer: {why}", lookup.name()));
            ask(lookup, lookup.argument(value)?).map_err(failed)
        });
    }
}
