//! An rpm header: a list of tagged values.

use std::{
    collections::BTreeMap,
    io::{self, BufRead},
};

const MAGIC: [u8; 8] = [0x8e, 0xad, 0xe8, 1, 0, 0, 0, 0];
const ENTRY_BYTES: usize = 16;
/// rpm itself reads no larger header.
const MAX_BYTES: usize = 256 << 20;

pub const INT16: u32 = 3;
pub const INT32: u32 = 4;
pub const INT64: u32 = 5;
pub const STRING: u32 = 6;
const BINARY: u32 = 7;
pub const STRINGS: u32 = 8;

#[derive(Clone, Debug, PartialEq)]
struct Value {
    kind: u32,
    count: usize,
    bytes: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Header(BTreeMap<u32, Value>);

/// The size of one number of this type, or `None` for text.
fn width(kind: u32) -> Option<usize> {
    match kind {
        1 | 2 | BINARY => Some(1),
        INT16 => Some(2),
        INT32 => Some(4),
        INT64 => Some(8),
        _ => None,
    }
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at * 4..)?.first_chunk()?))
}

impl Header {
    /// Reads the next header, without the values that its installation has added. Returns `None` at the end.
    pub fn read(from: &mut impl BufRead) -> io::Result<Option<Self>> {
        if from.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let damaged = || io::Error::other("rpm has exported a header that can't be read");
        let mut start = [0; 16];
        from.read_exact(&mut start)?;
        let [entries, data] = [2, 3].map(|at| word(&start, at).unwrap_or_default() as usize);
        if !start.starts_with(&MAGIC[..4]) || entries * ENTRY_BYTES + data > MAX_BYTES {
            return Err(damaged());
        }
        let mut rest = vec![0; entries * ENTRY_BYTES + data];
        from.read_exact(&mut rest)?;
        let (index, data) = rest.split_at(entries * ENTRY_BYTES);
        Self::parse(index, data).map(Some).ok_or_else(damaged)
    }

    fn parse(index: &[u8], data: &[u8]) -> Option<Self> {
        // The first entry leads to a trailer, which has the size of the index as the package file had it.
        let own_bytes = match word(index, 0)? {
            61..=63 => word(data.get(word(index, 2)? as usize..)?, 2)?.wrapping_neg() as usize,
            _ => index.len(),
        };
        let mut values = BTreeMap::new();
        for entry in index.get(..own_bytes)?.chunks(ENTRY_BYTES) {
            let (tag, kind, count) = (word(entry, 0)?, word(entry, 1)?, word(entry, 3)? as usize);
            let from = data.get(word(entry, 2)? as usize..)?;
            let length = match width(kind) {
                Some(width) => width * count,
                None => from.split_inclusive(|byte| *byte == 0).take(count).map(<[u8]>::len).sum(),
            };
            if tag > 63 {
                values.insert(tag, Value { kind, count, bytes: from.get(..length)?.to_vec() });
            }
        }
        Some(Self(values))
    }

    /// `region` is the tag that marks all the values as those of the package file.
    pub fn to_bytes(&self, region: u32) -> Vec<u8> {
        let entry = |words: [usize; 4]| words.into_iter().flat_map(|it| (it as u32).to_be_bytes());
        let (mut index, mut data) = (Vec::new(), Vec::new());
        for (tag, Value { kind, count, bytes }) in &self.0 {
            data.resize(data.len().next_multiple_of(width(*kind).unwrap_or(1)), 0);
            index.extend(entry([*tag as usize, *kind as usize, data.len(), *count]));
            data.extend(bytes);
        }
        let of_region = |offset| entry([region as usize, BINARY as usize, offset, ENTRY_BYTES]);
        index.splice(..0, of_region(data.len()));
        data.extend(of_region(index.len().wrapping_neg()));
        let sizes = [index.len() / ENTRY_BYTES, data.len()].map(|it| (it as u32).to_be_bytes());
        [&MAGIC[..], sizes.as_flattened(), &index, &data].concat()
    }

    pub fn has(&self, tag: u32) -> bool {
        self.0.contains_key(&tag)
    }

    pub fn remove(&mut self, tag: u32) {
        self.0.remove(&tag);
    }

    pub fn texts(&self, tag: u32) -> Vec<&[u8]> {
        let of_value = self.0.get(&tag).map(|it| it.bytes.split(|byte| *byte == 0).take(it.count));
        of_value.into_iter().flatten().collect()
    }

    pub fn numbers(&self, tag: u32) -> Vec<u64> {
        let of_value = self.0.get(&tag).and_then(|it| Some(it.bytes.chunks(width(it.kind)?)));
        let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        of_value.into_iter().flatten().map(number).collect()
    }

    pub fn set_texts(&mut self, tag: u32, kind: u32, texts: &[impl AsRef<[u8]>]) {
        let bytes = texts.iter().flat_map(|it| it.as_ref().iter().copied().chain([0])).collect();
        self.0.insert(tag, Value { kind, count: texts.len(), bytes });
    }

    pub fn set_numbers(&mut self, tag: u32, kind: u32, numbers: &[u64]) {
        let skipped = 8 - width(kind).unwrap_or(8);
        let bytes =
            numbers.iter().flat_map(|it| it.to_be_bytes().into_iter().skip(skipped)).collect();
        self.0.insert(tag, Value { kind, count: numbers.len(), bytes });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_reads_back_as_it_was_written_and_a_damaged_one_is_an_error() {
        let mut header = Header::default();
        header.set_texts(1000, STRING, &["ab"]);
        header.set_numbers(1028, INT32, &[1, 70_000]);
        header.set_texts(1035, STRINGS, &["", "c"]);
        header.set_numbers(5008, INT64, &[1 << 40]);
        let bytes = header.to_bytes(63);
        let read = Header::read(&mut &bytes[..]).unwrap().unwrap();
        assert_eq!((read.numbers(1028), read.texts(1035)), (vec![1, 70_000], vec![&b""[..], b"c"]));
        assert_eq!(read, header);
        for length in 1..bytes.len() {
            assert!(Header::read(&mut &bytes[..length]).is_err());
        }
    }
}
