//! Parses YAML into events with positions, and leaves aliases unexpanded.

use std::{borrow::Cow, ops::Range};

use granit_parser::{ErrorKind, Event, Marker, Parser, Span};

use crate::{error::Error, syntax::too_deep};

const MAX_RETRIES: usize = 50;

pub fn events(text: &str) -> impl Iterator<Item = Result<(Event<'_>, Span), Error>> {
    // Allow unresolved aliases, because a value that is parsed alone may refer to the rest of its file.
    let options = granit_parser::options! {
        emit_comments: false,
        emit_anchor_events: true,
        emit_unresolved_aliases: true,
        bom_inside_document_as_content: true,
        block_scalar_eof_without_line_feed: true,
    };
    Parser::new_from_str_with_options(text, options).map(|step| {
        step.map_err(|error| match error.kind() {
            ErrorKind::RecursionLimitExceeded => too_deep(),
            _ => syntax_error(error.marker(), error.info()),
        })
    })
}

pub fn syntax_error(at: &Marker, message: impl ToString) -> Error {
    Error::Syntax { line: at.line(), column: at.col() + 1, message: message.to_string() }
}

/// Calls `read`, and retries after replacing two errors with spaces: tabs that indent a line inside brackets,
/// and a comment with no space before it. Most programs accept both. Byte offsets don't change.
pub fn leniently<T>(text: &str, read: impl Fn(&str) -> Result<T, Error>) -> Result<T, Error> {
    let mut text = Cow::Borrowed(text);
    for _ in 0..MAX_RETRIES {
        let result = read(&text);
        let Err(Error::Syntax { line, column, .. }) = result else { return result };
        let Some(fixed) = blank_out_error(&text, line, column) else { return result };
        text = fixed.into();
    }
    read(&text)
}

fn blank_out_error(text: &str, line: usize, column: usize) -> Option<String> {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let blanked = |line: &str, range: Range<usize>| {
        [&line[..range.start], &" ".repeat(range.len()), &line[range.end..]].concat()
    };
    let mut lines: Vec<String> = text.split('\n').map(str::to_owned).collect();
    let faulty = lines.get_mut(line.checked_sub(1)?)?;
    if faulty[..indent(faulty)].contains('\t') {
        lines.iter_mut().for_each(|line| *line = blanked(line, 0..indent(line)));
    } else {
        let (at, _) = faulty.char_indices().nth(column - 1).filter(|(_, c)| *c == '#')?;
        *faulty = blanked(faulty, at..faulty.len());
    }
    Some(lines.join("\n"))
}
