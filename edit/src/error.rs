/// Why an edit can't be applied or reverted. No message quotes the file, which may hold secrets.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("line {line}, column {column}: {message}")]
    Syntax { line: usize, column: usize, message: String },
    #[error("{0}")]
    Refused(String),
    #[error("someone has changed it since it was last written")]
    ChangedSince,
}

impl Error {
    pub(crate) fn at(line: usize, column: usize, message: impl Into<String>) -> Self {
        Self::Syntax { line, column, message: message.into() }
    }
}
