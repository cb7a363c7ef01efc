//! Goes through a tar archive as GNU tar does. The library's own reader takes a PAX sparse file
//! for a plain one, and passes over a PAX record that it can't parse.

use std::io::{self, Read};

use tar::Header;

use super::{
    header::{self, BLOCK, Records, decimal, number, until_nul},
    member::{Exactly, Kind, Member, Visitor, damaged, quoted, refused},
    sparse::Map,
};

/// A long name or a PAX header is held in memory, so its size is limited.
const MAX_EXTENSION_BYTES: u64 = 4 << 20;
/// What follows the archive's end is read only to reach the checksum of the compression.
const MAX_TRAILER_BYTES: u64 = 64 << 20;

/// What the headers before an entry say about it.
#[derive(Default)]
struct Extensions {
    long_name: Option<Vec<u8>>,
    long_target: Option<Vec<u8>>,
    records: Option<Records>,
}

pub fn visit(mut archive: impl Read, each: Visitor<'_>) -> io::Result<()> {
    let mut extensions = Extensions::default();
    while let Some(header) = next_header(&mut archive)? {
        let mut data = || read_extension(&mut archive, &header);
        match header.as_old().linkflag[0] {
            b'L' => extensions.long_name = Some(until_nul(&data()?).to_vec()),
            b'K' => extensions.long_target = Some(until_nul(&data()?).to_vec()),
            b'x' | b'X' => extensions.records = Some(Records::parse(&data()?)?),
            b'g' => check_global(&Records::parse(&data()?)?)?,
            _ => visit_entry(&mut archive, &header, std::mem::take(&mut extensions), each)?,
        }
    }
    if extensions.long_name.or(extensions.long_target).is_some() || extensions.records.is_some() {
        return Err(damaged("the archive ends in the middle of an entry"));
    }
    io::copy(&mut archive.take(MAX_TRAILER_BYTES), &mut io::sink()).map(drop)
}

/// The archive ends at a block of zeros, or where the file does.
fn next_header(archive: &mut impl Read) -> io::Result<Option<Header>> {
    let mut block = Vec::with_capacity(BLOCK);
    archive.take(BLOCK as u64).read_to_end(&mut block)?;
    if block.iter().all(|byte| *byte == 0) {
        Ok(None)
    } else if header::is_header(&block) {
        Ok(Some(Header::from_byte_slice(&block).clone()))
    } else {
        Err(damaged("a block that should be a tar header is not one"))
    }
}

fn read_extension(archive: &mut impl Read, header: &Header) -> io::Result<Vec<u8>> {
    let (size, mut data) = (number(&header.as_old().size)?, Vec::new());
    if size > MAX_EXTENSION_BYTES {
        let limit = MAX_EXTENSION_BYTES >> 20;
        return Err(refused(format!("a header is over the limit of {limit} MiB")));
    }
    Exactly { from: &mut *archive, left: size }.read_to_end(&mut data)?;
    skip(archive, padding(size))?;
    Ok(data)
}

/// GNU tar applies a global header to every later entry, and other readers ignore it.
fn check_global(records: &Records) -> io::Result<()> {
    let changes_entries = ["path", "linkpath", "size"].iter().any(|it| records.get(it).is_some());
    if changes_entries || records.is_sparse() {
        return Err(refused("a global header sets the name or size of every entry"));
    }
    Ok(())
}

fn visit_entry(
    archive: &mut impl Read,
    header: &Header,
    extensions: Extensions,
    each: Visitor<'_>,
) -> io::Result<()> {
    let (fields, records) = (header.as_old(), extensions.records.unwrap_or_default());
    let name = records.get("GNU.sparse.name").or(records.get("path")).map(<[u8]>::to_vec);
    let name = name.or(extensions.long_name).unwrap_or_else(|| header::name(header));
    let target = records.get("linkpath").map(<[u8]>::to_vec).or(extensions.long_target);
    let target = target.unwrap_or_else(|| until_nul(&fields.linkname).to_vec());
    let flag = fields.linkflag[0];
    let size = match (records.get("size"), flag) {
        (Some(size), _) => decimal(size)?,
        // Some programs record a size for hard links and directories, although no data follows.
        (None, b'1' | b'5') => 0,
        (None, _) => number(&fields.size)?,
    };
    let is_file = matches!(flag, 0 | b'0' | b'7' | b'S') && !name.ends_with(b"/");
    if !is_file && flag != b'D' && (size > 0 || records.is_sparse()) {
        let name = quoted(&name);
        return Err(refused(format!("{name} has data, but is no regular file")));
    }
    let old_map = match (flag, header.as_gnu()) {
        (b'S', Some(header)) if !records.is_sparse() => Some(Map::of_old_form(header, archive)?),
        (b'S', _) => return Err(refused("a sparse file is in an unknown form")),
        _ => None,
    };
    let (mut data, mut expanded) = (Exactly { from: &mut *archive, left: size }, None);
    let map = match old_map {
        None if records.is_sparse() => Some(Map::of_pax_form(&records, &mut data)?),
        map => map,
    };
    let unsupported = |why: &str| Kind::Unsupported(why.to_owned());
    let kind = match (flag, map) {
        (_, Some(map)) if is_file => {
            let stored = data.left;
            Kind::File(expanded.insert(map.expand(&mut data, stored)?))
        }
        _ if records.get("SUN.holesdata").is_some() => unsupported("is a Solaris sparse file"),
        _ if is_file => Kind::File(&mut data),
        (0 | b'0' | b'7' | b'5' | b'D', _) => Kind::Directory,
        (b'1', _) => Kind::HardLink(target),
        (b'2', _) => Kind::Link(target),
        (b'3' | b'4' | b'6', _) => unsupported("is a device or a pipe"),
        // The label of a volume is no entry.
        (b'V', _) => return Ok(()),
        _ => unsupported("is of an unknown type"),
    };
    let mode = u32::try_from(number(&fields.mode)? & 0o7777).ok();
    each(Member { name, mode, kind })?;
    let unread = data.left;
    skip(archive, unread)?;
    skip(archive, padding(size))
}

fn padding(size: u64) -> u64 {
    size.wrapping_neg() % BLOCK as u64
}

fn skip(archive: &mut impl Read, left: u64) -> io::Result<()> {
    io::copy(&mut Exactly { from: archive, left }, &mut io::sink()).map(drop)
}
