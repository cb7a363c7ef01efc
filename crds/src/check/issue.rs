use std::fmt;

/// A validation error in one field.
#[derive(Clone, Debug, PartialEq)]
pub struct Issue {
    /// The field's path, such as `spec.files[0].path`.
    pub field: String,
    pub message: String,
}

impl Issue {
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }
}

/// Returns `message` as the error unless `holds` is true.
pub fn ensure(holds: bool, message: impl fmt::Display) -> Result<(), String> {
    if holds { Ok(()) } else { Err(message.to_string()) }
}

impl fmt::Display for Issue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}
