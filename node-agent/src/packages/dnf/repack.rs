//! Makes an .rpm from an installed package. The header comes from rpm's database, so the scripts, triggers and
//! dependencies are the package's own.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufReader, Read, Seek, Write},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};
use hostconfig_crds::reason::Reason;
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;

use super::{
    header::{Header, INT16, INT32, INT64, STRING, STRINGS},
    table::split_architecture,
};
use crate::{
    host::command::Runner,
    model::Problem,
    packages::{
        repack::{self, Output},
        tools::query,
    },
};

/// The numbers that rpm has given to the values of a header.
mod tag {
    pub const SIGNATURES: u32 = 62;
    pub const IMMUTABLE: u32 = 63;
    pub const HEADER_SHA256: u32 = 273;
    pub const NAME: u32 = 1000;
    pub const ARCHITECTURE: u32 = 1022;
    pub const SIZES: u32 = 1028;
    pub const MODES: u32 = 1030;
    pub const DIGESTS: u32 = 1035;
    pub const LINKS: u32 = 1036;
    pub const FLAGS: u32 = 1037;
    pub const INODES: u32 = 1096;
    pub const DIRECTORY_INDEXES: u32 = 1116;
    pub const BASE_NAMES: u32 = 1117;
    pub const DIRECTORIES: u32 = 1118;
    pub const COMPRESSOR: u32 = 1125;
    pub const COMPRESSOR_FLAGS: u32 = 1126;
    pub const LONG_SIZES: u32 = 5008;
    pub const DIGEST_ALGORITHM: u32 = 5011;
    pub const PAYLOAD_DIGEST: u32 = 5092;
    pub const PAYLOAD_DIGEST_ALGORITHM: u32 = 5093;
    /// Further sizes and digests of the original payload.
    pub const OF_PAYLOAD: [u32; 8] = [1046, 5097, 5112, 5113, 5121, 5122, 5123, 5124];
}

const SHA256: u64 = 8;
const IS_CONFIG: u64 = 1;
/// A ghost belongs to the package, and is not in its payload.
const IS_GHOST: u64 = 64;

pub async fn repack(runner: &dyn Runner, packages: Vec<(String, PathBuf)>) -> Result<(), Problem> {
    let Some((first, target)) = packages.first() else { return Ok(()) };
    let (exported, failure) =
        (target.with_file_name("headers"), |error| repack::failure(first, &error));
    repack::create_parent(&exported).map_err(failure)?;
    let finished =
        query(runner, "rpmdb --exportdb >\"$1\"", &[&exported.to_string_lossy()]).await?;
    finished.or_problem(Reason::PackageFailed, "rpmdb --exportdb", "Its output says why.")?;
    let names = Vec::from_iter(packages.iter().map(|(name, _)| name.clone()));
    let headers = spawn_blocking(move || take_headers(&exported, &names)).await;
    let headers = headers.map_err(io::Error::other).flatten().map_err(failure)?;
    for ((name, target), header) in packages.iter().zip(headers) {
        let missing = || io::Error::other("rpm's database has no such package");
        repack::write(name, target.clone(), move |to| write(header.ok_or_else(missing)?, to))
            .await?;
    }
    Ok(())
}

/// Finds the header of each name in the exported database, and deletes that file.
fn take_headers(exported: &Path, names: &[String]) -> io::Result<Vec<Option<Header>>> {
    let (mut from, mut found) = (BufReader::new(File::open(exported)?), vec![None; names.len()]);
    fs::remove_file(exported)?;
    while let Some(header) = Header::read(&mut from)? {
        let [own_name, own] = [tag::NAME, tag::ARCHITECTURE].map(|it| header.texts(it).concat());
        for (name, slot) in names.iter().zip(&mut found) {
            let (name, architecture) = split_architecture(name);
            let fits = match architecture.strip_prefix('.') {
                Some(architecture) => own == architecture.as_bytes(),
                None => slot.is_none() || own != b"i686",
            };
            if fits && own_name == name.as_bytes() {
                *slot = Some(header.clone());
            }
        }
    }
    Ok(found)
}

fn write(mut header: Header, output: &mut Output) -> io::Result<()> {
    let paths = paths(&header);
    // The payload is on the disk twice for a moment, because its digest comes before it.
    output.expect_room_for(paths.iter().chain(&paths).map(PathBuf::as_path))?;
    let scratch = output.path.with_extension("payload");
    let mut payload =
        File::options().read(true).write(true).create(true).truncate(true).open(&scratch)?;
    fs::remove_file(scratch)?;
    let mut archive = GzEncoder::new(&mut payload, Compression::fast());
    write_files(&mut header, &paths, &mut archive)?;
    archive.finish()?.rewind()?;

    tag::OF_PAYLOAD.into_iter().for_each(|it| header.remove(it));
    header.set_texts(tag::COMPRESSOR, STRING, &["gzip"]);
    header.set_texts(tag::COMPRESSOR_FLAGS, STRING, &["1"]);
    header.set_texts(tag::PAYLOAD_DIGEST, STRINGS, &[copy(&mut payload, &mut io::sink())?.1]);
    header.set_numbers(tag::PAYLOAD_DIGEST_ALGORITHM, INT32, &[SHA256]);
    let (header, mut signatures) = (header.to_bytes(tag::IMMUTABLE), Header::default());
    signatures.set_texts(tag::HEADER_SHA256, STRING, &[hex::encode(Sha256::digest(&header))]);

    // rpm reads only the magic number, the format's version and the type of the signature from the lead.
    let mut start = vec![0; 96];
    start[..5].copy_from_slice(&[0xed, 0xab, 0xee, 0xdb, 3]);
    start[79] = 5;
    start.extend(signatures.to_bytes(tag::SIGNATURES));
    start.resize(start.len().next_multiple_of(8), 0);
    output.file.write_all(&[start, header].concat())?;
    payload.rewind()?;
    io::copy(&mut payload, &mut output.file).map(drop)
}

fn paths(header: &Header) -> Vec<PathBuf> {
    let directories = header.texts(tag::DIRECTORIES);
    let path = |(name, at): (&[u8], u64)| {
        let directory = directories.get(at as usize).copied().unwrap_or_default();
        PathBuf::from(OsStr::from_bytes(&[directory, name].concat()))
    };
    header
        .texts(tag::BASE_NAMES)
        .into_iter()
        .zip(header.numbers(tag::DIRECTORY_INDEXES))
        .map(path)
        .collect()
}

/// Writes the files in rpm's short form of cpio, and makes the header describe them as they are now.
fn write_files(header: &mut Header, paths: &[PathBuf], to: &mut impl Write) -> io::Result<()> {
    let (mut modes, mut flags) = (header.numbers(tag::MODES), header.numbers(tag::FLAGS));
    let (size_tag, size_kind) =
        if header.has(tag::LONG_SIZES) { (tag::LONG_SIZES, INT64) } else { (tag::SIZES, INT32) };
    let (links, mut sizes) = (header.texts(tag::LINKS), header.numbers(size_tag));
    let mut digests = Vec::from_iter(header.texts(tag::DIGESTS).into_iter().map(<[u8]>::to_vec));
    if [modes.len(), flags.len(), links.len(), sizes.len(), digests.len()] != [paths.len(); 5] {
        return Err(io::Error::other("its header describes its files only in part"));
    }
    for (at, path) in paths.iter().enumerate() {
        let (is_file, is_config) = (modes[at] >> 12 == 0o10, flags[at] & IS_CONFIG != 0);
        let found = if is_config { path.metadata() } else { path.symlink_metadata() };
        let found = found.ok().filter(|it| is_file && it.is_file());
        if flags[at] & IS_GHOST != 0 || (is_file && found.is_none()) {
            flags[at] |= IS_GHOST;
            digests[at].clear();
            continue;
        }
        write!(to, "07070X{at:08x}\0\0")?;
        let written = if let Some(found) = found {
            // An edited file may hold a secret, and must not come back with the wider mode that it was shipped with.
            modes[at] = found.mode().into();
            let is_edited = is_config
                && copy(&mut File::open(path)?, &mut io::sink())?.1.as_bytes() != digests[at];
            let (size, digest) = copy(&mut repack::content(path, is_edited)?.1, to)?;
            (sizes[at], digests[at]) = (size, digest.into_bytes());
            size as usize
        } else {
            to.write_all(links[at])?;
            links[at].len()
        };
        to.write_all(&[0; 3][..written.next_multiple_of(4) - written])?;
    }
    write!(to, "070701{:032x}{:08x}{:048x}{:08x}{:08x}TRAILER!!!\0\0\0\0", 0, 1, 0, 11, 0)?;
    if !paths.is_empty() {
        header.set_numbers(tag::MODES, INT16, &modes);
        header.set_numbers(tag::FLAGS, INT32, &flags);
        header.set_numbers(size_tag, size_kind, &sizes);
        header.set_texts(tag::DIGESTS, STRINGS, &digests);
        header.set_numbers(tag::DIGEST_ALGORITHM, INT32, &[SHA256]);
        // Each file is packed by itself, even if it is a hard link to another.
        header.set_numbers(tag::INODES, INT32, &Vec::from_iter(1..=paths.len() as u64));
    }
    Ok(())
}

/// Returns the size and the SHA-256 of what was copied.
fn copy(from: &mut impl Read, to: &mut impl Write) -> io::Result<(u64, String)> {
    let (mut buffer, mut digest, mut size) = (vec![0; 64 << 10], Sha256::new(), 0);
    loop {
        let count = from.read(&mut buffer)?;
        if count == 0 {
            return Ok((size, hex::encode(digest.finalize())));
        }
        digest.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
        size += count as u64;
    }
}
