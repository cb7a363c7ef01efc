//! Reads a file, and decodes its bytes into text.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs::{Encoding, UTF_8};

use super::diagnostic::Note;

const MAX_FILE_BYTES: u64 = 16 << 20;

pub fn load(path: &Path) -> Result<Vec<u8>, Note> {
    let bytes = read(path).map_err(|error| Note::new(0, "", format!("can't be read: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let message = format!("is over the limit of {} MiB a file; split it", MAX_FILE_BYTES >> 20);
        return Err(Note::new(0, "", message));
    }
    Ok(bytes)
}

/// Decodes UTF-8, or UTF-16 with a byte order mark. Like kubectl, this adds a missing final line end.
pub fn text(bytes: &[u8]) -> Result<Cow<'_, str>, Note> {
    let (mut text, encoding, malformed) = UTF_8.decode(bytes);
    if malformed && encoding == UTF_8 {
        let line = line_at(bytes, Encoding::utf8_valid_up_to(bytes));
        return Err(Note::new(line, "", "is not UTF-8 text; save the file as UTF-8"));
    }
    if malformed {
        return Err(Note::new(0, "", "is broken UTF-16; save the file as UTF-8"));
    }
    // A file that had a byte order mark gets a second mark when it is converted to UTF-16.
    if text.starts_with('\u{feff}') {
        text.to_mut().remove(0);
    }
    if !text.ends_with('\n') {
        text.to_mut().push('\n');
    }
    Ok(text)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if path == Path::new("-") {
        io::stdin().take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    } else {
        let file = File::open(path)?;
        bytes.reserve(file.metadata()?.len().min(MAX_FILE_BYTES) as usize + 1);
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

pub fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes[..offset].iter().filter(|&&byte| byte == b'\n').count()
}

/// Refuses the characters that kubectl refuses in YAML, or takes for line breaks.
pub fn check_characters(text: &str) -> Result<(), Note> {
    let Some((offset, c)) = text.char_indices().find(|(_, c)| is_forbidden(*c)) else {
        return Ok(());
    };
    let code = u32::from(c);
    let message = format!(
        "has the character U+{code:04X}; remove it, or write \\u{code:04X} inside double quotes"
    );
    Err(Note::new(line_at(text.as_bytes(), offset), "", message))
}

fn is_forbidden(c: char) -> bool {
    (c.is_control() && !matches!(c, '\t' | '\n' | '\r'))
        || matches!(c, '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}')
}
