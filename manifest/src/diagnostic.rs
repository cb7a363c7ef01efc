use std::fmt;

use hostconfig_text as text;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnostic {
    #[serde(skip)]
    pub severity: Severity,
    pub file: String,
    /// The line, counted from 1, or 0 if the message is about the whole file.
    pub line: usize,
    /// The field's path, such as `spec.files[0].mode`, or empty if the message is not about a field.
    pub field: String,
    pub message: String,
}

impl Diagnostic {
    /// Formats the diagnostic for a list that mixes errors and warnings, by labelling a warning.
    pub fn labelled(&self) -> String {
        self.format(if self.severity == Severity::Warning { "warning: " } else { "" })
    }

    fn format(&self, label: &str) -> String {
        let line = if self.line == 0 { String::new() } else { format!(":{}", self.line) };
        let field = if self.field.is_empty() { String::new() } else { format!(" {}:", self.field) };
        let whole = format!("{}{line}:{field} {label}{}", self.file, self.message);
        text::printable(&whole).replace('\n', "\\n")
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.format(""))
    }
}

/// A [`Diagnostic`] that has no file and no severity yet.
#[derive(Debug)]
pub struct Note {
    pub line: usize,
    pub field: String,
    pub message: String,
}

impl Note {
    pub fn new(line: usize, field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { line, field: field.into(), message: message.into() }
    }

    pub fn error_in(self, file: &str) -> Diagnostic {
        let Self { line, field, message } = self;
        Diagnostic { severity: Severity::Error, file: file.to_owned(), line, field, message }
    }

    pub fn warning_in(self, file: &str) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..self.error_in(file) }
    }
}
