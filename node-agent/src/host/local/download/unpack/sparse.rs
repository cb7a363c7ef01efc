//! Files with holes, in GNU tar's old form and in its three PAX forms: 0.0, 0.1 and 1.0.

use std::io::{self, Read};

use tar::{GnuExtSparseHeader, GnuHeader, GnuSparseHeader};

use super::{
    header::{BLOCK, Records, decimal, number},
    member::{damaged, refused},
};

/// The number of pieces is limited because the map is held in memory.
const MAX_PIECES: usize = 500_000;

pub struct Map {
    /// The offset and length of each piece that is stored.
    pieces: Vec<(u64, u64)>,
    size: u64,
}

impl Map {
    /// More blocks of the map may follow the header in `archive`.
    pub fn of_old_form(header: &GnuHeader, archive: &mut impl Read) -> io::Result<Self> {
        let mut map = Self { pieces: Vec::new(), size: number(&header.realsize)? };
        let mut add = |pieces: &[GnuSparseHeader]| {
            let mut used = pieces.iter().take_while(|it| it.numbytes[0] != 0);
            used.try_for_each(|it| map.add(number(&it.offset)?, number(&it.numbytes)?))
        };
        add(&header.sparse)?;
        let mut has_more = header.isextended != [0];
        while has_more {
            let mut more = GnuExtSparseHeader::new();
            archive.read_exact(more.as_mut_bytes())?;
            add(&more.sparse)?;
            has_more = more.isextended != [0];
        }
        Ok(map)
    }

    /// In the form 1.0, the map is at the start of `data`.
    pub fn of_pax_form(records: &Records, data: &mut impl Read) -> io::Result<Self> {
        let get = |key: &str| records.get(&format!("GNU.sparse.{key}"));
        let size = get("realsize").or(get("size")).ok_or_else(inconsistent)?;
        let mut map = Self { pieces: Vec::new(), size: decimal(size)? };
        let numbers: io::Result<Vec<u64>> = match (get("major"), get("minor"), get("map")) {
            (Some(b"1"), Some(b"0"), None) => return map.read_pieces(data).map(|()| map),
            (None | Some(b"0"), _, Some(list)) => {
                list.split(|byte| *byte == b',').map(decimal).collect()
            }
            (None | Some(b"0"), _, None) => {
                let keys = ["GNU.sparse.offset", "GNU.sparse.numbytes"];
                let listed = records.0.iter().filter(|(key, _)| keys.contains(&key.as_str()));
                listed.map(|(_, value)| decimal(value)).collect()
            }
            _ => return Err(refused("a sparse file is in an unknown form")),
        };
        for piece in numbers?.chunks(2) {
            let [offset, length] = *piece else { return Err(inconsistent()) };
            map.add(offset, length)?;
        }
        Ok(map)
    }

    /// Reads a count and then the pieces. Each number is on its own line, and the last block is padded.
    fn read_pieces(&mut self, data: &mut impl Read) -> io::Result<()> {
        let mut bytes = [0; BLOCK].into_iter();
        bytes.by_ref().for_each(drop);
        let mut next = || {
            let mut line = Vec::new();
            while line.len() <= 20 {
                match bytes.next() {
                    Some(b'\n') => break,
                    Some(byte) => line.push(byte),
                    None => {
                        let mut block = [0; BLOCK];
                        data.read_exact(&mut block)?;
                        bytes = block.into_iter();
                    }
                }
            }
            decimal(&line)
        };
        (0..next()?).try_for_each(|_| self.add(next()?, next()?))
    }

    fn add(&mut self, offset: u64, length: u64) -> io::Result<()> {
        if self.pieces.len() == MAX_PIECES {
            return Err(refused(format!("a sparse file has more than {MAX_PIECES} pieces")));
        }
        self.pieces.push((offset, length));
        Ok(())
    }

    /// `data` has `stored` bytes. GNU tar starts each piece at a new block, and ends the file with the last
    /// piece. Other readers don't, so a map is refused if the two readings would differ.
    pub fn expand<R: Read>(mut self, data: R, stored: u64) -> io::Result<Expanded<R>> {
        let (mut end, mut total) = (0, 0_u64);
        for &(offset, length) in &self.pieces {
            if offset < end || (length > 0 && !total.is_multiple_of(BLOCK as u64)) {
                return Err(inconsistent());
            }
            end = offset.checked_add(length).ok_or_else(inconsistent)?;
            total += length;
        }
        if (end, total) != (self.size, stored) {
            return Err(inconsistent());
        }
        self.pieces.reverse();
        Ok(Expanded { data, pieces: self.pieces, position: 0 })
    }
}

fn inconsistent() -> io::Error {
    damaged("the map of a sparse file does not fit its data")
}

/// The file's content, with zeros in its holes.
pub struct Expanded<R> {
    data: R,
    /// The remaining pieces, in reverse order.
    pieces: Vec<(u64, u64)>,
    position: u64,
}

impl<R: Read> Read for Expanded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(&(offset, length)) = self.pieces.last() {
            let count = if self.position < offset {
                io::repeat(0).take(offset - self.position).read(buffer)?
            } else if self.position < offset + length {
                (&mut self.data).take(offset + length - self.position).read(buffer)?
            } else {
                self.pieces.pop();
                continue;
            };
            self.position += count as u64;
            return Ok(count);
        }
        Ok(0)
    }
}
