//! The fields of a tar header, and the records of a PAX header.

use std::io;

use tar::Header;

use super::member::damaged;

pub const BLOCK: usize = 512;

/// Checks the header's checksum. Old programs computed it from signed bytes, so both sums are accepted.
pub fn is_header(block: &[u8]) -> bool {
    let Some(block) = block.get(..BLOCK) else { return false };
    let bytes = || block[..148].iter().chain(b"        ").chain(&block[156..]);
    let unsigned: i64 = bytes().map(|byte| i64::from(*byte)).sum();
    let signed: i64 = bytes().map(|byte| i64::from(byte.cast_signed())).sum();
    number(&block[148..156]).is_ok_and(|stated| [unsigned, signed].contains(&stated.cast_signed()))
}

pub fn until_nul(field: &[u8]) -> &[u8] {
    field.split(|byte| *byte == 0).next().unwrap_or_default()
}

/// Returns the entry's name with its ustar prefix. Like GNU tar, this ignores the header's version field.
pub fn name(header: &Header) -> Vec<u8> {
    let (block, name) = (header.as_bytes(), until_nul(&header.as_old().name));
    let prefix = until_nul(&block[345..500]);
    let has_prefix = block[257..].starts_with(b"ustar\0") && !prefix.is_empty();
    if has_prefix { [prefix, b"/", name].concat() } else { name.to_vec() }
}

/// Parses an octal field, or a base-256 field that starts with 0x80. A field of NULs is 0.
pub fn number(field: &[u8]) -> io::Result<u64> {
    let number = match field {
        [0x80, bytes @ ..] => {
            bytes.iter().try_fold(0_u64, |sum, byte| Some(sum.checked_mul(256)? + u64::from(*byte)))
        }
        _ if field.iter().all(|byte| *byte == 0) => Some(0),
        _ => digits(until_nul(field).trim_ascii(), 8),
    };
    number.ok_or_else(|| damaged("a tar header has a malformed number"))
}

pub fn decimal(text: &[u8]) -> io::Result<u64> {
    digits(text, 10).ok_or_else(|| damaged("a PAX header has a malformed number"))
}

fn digits(text: &[u8], radix: u32) -> Option<u64> {
    let text = str::from_utf8(text).ok().filter(|it| !it.starts_with('+'))?;
    u64::from_str_radix(text, radix).ok()
}

/// The keys and values of a PAX header, in order. A value may hold line breaks, so each has a length.
#[derive(Default)]
pub struct Records(pub Vec<(String, Vec<u8>)>);

impl Records {
    pub fn parse(mut data: &[u8]) -> io::Result<Self> {
        let malformed = || damaged("a PAX header has a malformed record");
        let mut records = Vec::new();
        while data.first().is_some_and(|byte| *byte != 0) {
            let space = data.iter().position(|byte| *byte == b' ').ok_or_else(malformed)?;
            let length = usize::try_from(decimal(&data[..space])?).map_err(|_| malformed())?;
            let record = data.get(space + 1..length).and_then(|it| it.strip_suffix(b"\n"));
            let record = record.ok_or_else(malformed)?;
            let equals = record.iter().position(|byte| *byte == b'=').ok_or_else(malformed)?;
            let key = String::from_utf8_lossy(&record[..equals]).trim_start().to_owned();
            records.push((key, record[equals + 1..].to_vec()));
            data = &data[length..];
        }
        Ok(Self(records))
    }

    /// If a key has several records, the last one wins.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.as_slice())
    }

    pub fn is_sparse(&self) -> bool {
        self.0.iter().any(|(key, _)| key.starts_with("GNU.sparse."))
    }
}
