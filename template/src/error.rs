use minijinja::ErrorKind;

use crate::limits::{FUEL, MAX_OUTPUT_BYTES};

#[derive(Debug, PartialEq)]
pub struct Error {
    pub line: usize,
    /// The kind of error, which never quotes a value.
    pub kind: String,
    /// Details, which may quote a value and so may hold a secret.
    pub detail: Option<String>,
    pub(crate) cause: Option<ErrorKind>,
}

impl Error {
    pub fn describe(&self, with_detail: bool) -> String {
        match &self.detail {
            Some(detail) if with_detail => format!("line {}: {}: {detail}", self.line, self.kind),
            _ => format!("line {}: {}", self.line, self.kind),
        }
    }

    pub(crate) fn plain(line: usize, kind: String) -> Self {
        Self { line, kind, detail: None, cause: None }
    }

    /// `expression` is the part of the source that has failed.
    pub(crate) fn at(error: &minijinja::Error, expression: Option<&str>) -> Self {
        let line = error.line().unwrap_or(1);
        let kind = match error.kind() {
            ErrorKind::OutOfFuel => {
                format!("the template takes more than {FUEL} steps; simplify its loops")
            }
            ErrorKind::WriteFailure => {
                format!("the result is larger than {} MiB", MAX_OUTPUT_BYTES >> 20)
            }
            ErrorKind::UndefinedError if let Some(expression) = expression => {
                format!("undefined value in `{}`", hostconfig_text::head(expression, 80))
            }
            other => other.to_string(),
        };
        Self { line, kind, detail: error.detail().map(str::to_owned), cause: Some(error.kind()) }
    }
}

/// Returns an error for our own filters and operators. The message may quote a value.
pub(crate) fn invalid(message: impl Into<String>) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message.into())
}
