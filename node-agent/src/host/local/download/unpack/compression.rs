//! Decompresses a tar archive: gzip, xz, zstd or bzip2, each in one stream or in several.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use ruzstd::decoding::{
    BlockDecodingStrategy, FrameDecoder,
    errors::{FrameDecoderError, ReadFrameHeaderError},
};

use super::member::damaged;

/// This window is enough for `xz -9` and `zstd -21`. It counts against the pod's memory.
const MAX_WINDOW_BYTES: u32 = 72 << 20;

type Input = BufReader<File>;

/// Input in no known compression format is passed through unchanged.
pub fn decompressed(mut input: Input) -> io::Result<Box<dyn Read>> {
    Ok(match input.fill_buf()? {
        [0x1f, 0x8b, ..] => Streams::boxed(input, GzDecoder::new, GzDecoder::into_inner),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => {
            Streams::boxed(input, BzDecoder::new, BzDecoder::into_inner)
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, MAX_WINDOW_BYTES >> 10))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut frame = FrameDecoder::new();
            frame.set_max_window_size(MAX_WINDOW_BYTES.into());
            Box::new(Zstd { input, frame })
        }
        _ => Box::new(input),
    })
}

/// Reads compressed streams that follow each other. The libraries' own readers fail on the zeros with which
/// some tar programs pad the last stream.
struct Streams<D> {
    current: Option<D>,
    open: fn(Input) -> D,
    close: fn(D) -> Input,
}

impl<D: Read + 'static> Streams<D> {
    fn boxed(input: Input, open: fn(Input) -> D, close: fn(D) -> Input) -> Box<dyn Read> {
        Box::new(Self { current: Some(open(input)), open, close })
    }
}

impl<D: Read> Read for Streams<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut current) = self.current.take() {
            let length = current.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                self.current = Some(current);
                return Ok(length);
            }
            let mut input = (self.close)(current);
            if input.fill_buf()?.first().is_some_and(|byte| *byte != 0) {
                self.current = Some((self.open)(input));
            } else if input.bytes().any(|byte| !matches!(byte, Ok(0))) {
                return Err(damaged("other data follows the compressed data"));
            }
        }
        Ok(0)
    }
}

/// The library's own reader stops after one frame, and checks no checksum.
struct Zstd {
    input: Input,
    frame: FrameDecoder,
}

impl Read for Zstd {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            let stated = self.frame.get_checksum_from_data();
            let step = if !self.frame.is_finished() {
                self.frame
                    .decode_blocks(&mut self.input, BlockDecodingStrategy::UptoBlocks(1))
                    .map(drop)
            } else if stated.is_some() && stated != self.frame.get_calculated_checksum() {
                return Err(damaged("the compressed data has a wrong checksum"));
            } else if self.input.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.frame.reset(&mut self.input)
            };
            match step {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => self.input.seek_relative(length.into())?,
                other => other.map_err(io::Error::other)?,
            }
        }
        self.frame.read(buffer)
    }
}
