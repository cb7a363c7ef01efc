//! Decodes a text in each way that could hide a secret: base64, hex, URL encoding and escapes. Decoding the
//! text finds a secret at any offset and in any variant, which searching for the encoded secret would not.

use std::ops::Range;

/// Decoded bytes, each with the range of the text that it came from, so that the range can be masked.
#[derive(Default)]
pub struct Decoded {
    pub bytes: Vec<u8>,
    sources: Vec<Range<usize>>,
}

/// Decodes the escape at the start of its input, and returns the escape's length and its decoded bytes.
type Escape = fn(&[u8]) -> Option<(usize, Vec<u8>)>;

impl Decoded {
    /// Calls `visit` with the unchanged text, and then with each decoding of it.
    pub fn each(text: &str, mut visit: impl FnMut(&Self)) {
        let sources = (0..text.len()).map(|at| at..at + 1).collect();
        let plain = Self { bytes: text.as_bytes().to_vec(), sources };
        let escapes: [(char, Escape); 4] =
            [('%', percent), ('+', form), ('\\', backslash), ('\n', line_break)];
        let used = escapes.into_iter().filter(|(sign, _)| text.contains(*sign));
        let mut visit_with_digits = |decoded: &Self, has_digits: bool| {
            visit(decoded);
            if has_digits {
                (0..4).for_each(|skipped| visit(&decoded.digits(6, base64_digit, skipped)));
                (0..2).for_each(|skipped| visit(&decoded.digits(4, hex_digit, skipped)));
            }
        };
        visit_with_digits(&plain, true);
        for (sign, escape) in used {
            visit_with_digits(&plain.unescaped(escape), matches!(sign, '%' | '\\'));
        }
    }

    /// Maps a non-empty range of the decoded bytes back to the text.
    pub fn source(&self, range: Range<usize>) -> Range<usize> {
        self.sources[range.start].start..self.sources[range.end - 1].end
    }

    fn push(&mut self, byte: u8, source: Range<usize>) {
        self.bytes.push(byte);
        self.sources.push(source);
    }

    fn unescaped(&self, escape: Escape) -> Self {
        let (mut decoded, mut at) = (Self::default(), 0);
        while at < self.bytes.len() {
            let Some((length, bytes)) = escape(&self.bytes[at..]) else {
                decoded.push(self.bytes[at], self.sources[at].clone());
                at += 1;
                continue;
            };
            bytes.into_iter().for_each(|byte| decoded.push(byte, self.source(at..at + length)));
            at += length;
        }
        decoded
    }

    /// Decodes all digits after the first `skipped` as one stream of bits, and ignores other characters.
    fn digits(&self, width: u32, digit: fn(u8) -> Option<u32>, skipped: usize) -> Self {
        let digits = self.bytes.iter().zip(&self.sources);
        let digits = digits.filter_map(|(byte, source)| Some((digit(*byte)?, source)));
        let (mut decoded, mut bits, mut count, mut start) = (Self::default(), 0u32, 0, 0);
        for (value, source) in digits.skip(skipped) {
            if count == 0 {
                start = source.start;
            }
            (bits, count) = (bits << width | value, count + width);
            if count >= 8 {
                count -= 8;
                decoded.push((bits >> count) as u8, start..source.end);
                start = source.start;
            }
        }
        decoded
    }
}

fn hex_digit(byte: u8) -> Option<u32> {
    char::from(byte).to_digit(16)
}

/// Accepts both the standard alphabet and the alphabet for URLs.
fn base64_digit(byte: u8) -> Option<u32> {
    Some(u32::from(match byte {
        b'A'..=b'Z' => byte - b'A',
        b'a'..=b'z' => byte - b'a' + 26,
        b'0'..=b'9' => byte - b'0' + 52,
        b'+' | b'-' => 62,
        b'/' | b'_' => 63,
        _ => return None,
    }))
}

fn hex_number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |number, byte| Some(number << 4 | hex_digit(*byte)?))
}

fn percent(rest: &[u8]) -> Option<(usize, Vec<u8>)> {
    Some((3, vec![hex_number(rest.strip_prefix(b"%")?.get(..2)?)? as u8]))
}

/// Decodes the URL encoding of a query string, where `+` is a space.
fn form(rest: &[u8]) -> Option<(usize, Vec<u8>)> {
    if rest.starts_with(b"+") { Some((1, vec![b' '])) } else { percent(rest) }
}

/// Decodes the escapes of JSON, C and the shell.
fn backslash(rest: &[u8]) -> Option<(usize, Vec<u8>)> {
    Some(match rest.strip_prefix(b"\\")? {
        [b'n', ..] => (2, vec![b'\n']),
        [b'r', ..] => (2, vec![b'\r']),
        [b't', ..] => (2, vec![b'\t']),
        [b'x', digits @ ..] => (4, vec![hex_number(digits.get(..2)?)? as u8]),
        [b'u', digits @ ..] => {
            (6, char::from_u32(hex_number(digits.get(..4)?)?)?.to_string().into_bytes())
        }
        [other, ..] => (2, vec![*other]),
        [] => return None,
    })
}

/// Drops line breaks, because a program may have wrapped its output in the middle of a secret.
fn line_break(rest: &[u8]) -> Option<(usize, Vec<u8>)> {
    matches!(rest, [b'\n' | b'\r', ..]).then(|| (1, Vec::new()))
}
