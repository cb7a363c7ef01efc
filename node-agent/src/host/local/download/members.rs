//! Going through an archive: zip, or tar that is plain or compressed with gzip, xz, zstd or bzip2.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    ops::ControlFlow,
};

use ruzstd::decoding::{
    BlockDecodingStrategy, FrameDecoder,
    errors::{FrameDecoderError, ReadFrameHeaderError},
};
use tar::EntryType;

/// Enough for `xz -9` and `zstd -21`. It counts against the pod's memory.
const MAX_WINDOW_BYTES: u32 = 72 << 20;

pub struct Member<'a> {
    pub name: Vec<u8>,
    pub mode: Option<u32>,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    File(&'a mut dyn Read),
    Directory,
    Link(Vec<u8>),
    /// Another name of an earlier member.
    HardLink(Vec<u8>),
    Special,
}

type Visited<T> = io::Result<ControlFlow<T>>;

pub fn visit<T>(mut file: File, each: impl FnMut(Member<'_>) -> Visited<T>) -> Visited<T> {
    file.rewind()?;
    let mut archive = BufReader::new(file);
    let plain: Box<dyn Read> = match archive.fill_buf()? {
        [b'P', b'K', 3 | 5, ..] => return in_zip(archive, each),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(archive)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(archive, true, MAX_WINDOW_BYTES >> 10))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut frame = FrameDecoder::new();
            frame.set_max_window_size(MAX_WINDOW_BYTES.into());
            Box::new(Zstd { archive, frame })
        }
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => {
            Box::new(bzip2::bufread::MultiBzDecoder::new(archive))
        }
        _ => Box::new(archive),
    };
    in_tar(plain, each)
}

fn in_tar<T>(archive: impl Read, mut each: impl FnMut(Member<'_>) -> Visited<T>) -> Visited<T> {
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        let (name, mode) = (entry.path_bytes().into_owned(), entry.header().mode().ok());
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        let kind = match entry.header().entry_type() {
            EntryType::XGlobalHeader => continue,
            EntryType::Regular if name.ends_with(b"/") => Kind::Directory,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                Kind::File(&mut entry)
            }
            EntryType::Directory => Kind::Directory,
            EntryType::Symlink => Kind::Link(target),
            EntryType::Link => Kind::HardLink(target),
            _ => Kind::Special,
        };
        if let done @ ControlFlow::Break(_) = each(Member { name, mode, kind })? {
            return Ok(done);
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn in_zip<T>(
    archive: impl Read + Seek,
    mut each: impl FnMut(Member<'_>) -> Visited<T>,
) -> Visited<T> {
    let mut archive = zip::ZipArchive::new(archive)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let (name, mode) = (entry.name_raw().to_owned(), entry.unix_mode());
        let kind = if entry.is_dir() {
            Kind::Directory
        } else if entry.is_symlink() {
            let mut target = Vec::new();
            entry.take(4096).read_to_end(&mut target)?;
            Kind::Link(target)
        } else {
            Kind::File(&mut entry)
        };
        if let done @ ControlFlow::Break(_) = each(Member { name, mode, kind })? {
            return Ok(done);
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// The library's own reader stops after one frame, which could pass for the archive's end.
struct Zstd {
    archive: BufReader<File>,
    frame: FrameDecoder,
}

impl Read for Zstd {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            let step = if !self.frame.is_finished() {
                self.frame
                    .decode_blocks(&mut self.archive, BlockDecodingStrategy::UptoBlocks(1))
                    .map(drop)
            } else if self.archive.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.frame.reset(&mut self.archive)
            };
            match step {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => self.archive.seek_relative(length.into())?,
                other => other.map_err(io::Error::other)?,
            }
        }
        self.frame.read(buffer)
    }
}
