//! OpenPGP public keys (RFC 9580, sections 4.2 and 6).

use base64::{Engine, prelude::BASE64_STANDARD};
use crc::{CRC_24_OPENPGP, Crc};

use super::decode;

const BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const END: &str = "-----END PGP PUBLIC KEY BLOCK-----";
const PUBLIC_KEY: u8 = 6;
const SECRET_KEYS: [u8; 2] = [5, 7];
const NO_KEY: &str =
    "is not a whole OpenPGP public key; give what `gpg --export` writes, with or without --armor";
const SECRET: &str = "has a private key; give only the public one, from `gpg --export`";

/// Converts binary or armoured public keys into one armoured block, which both apt and dnf can read.
pub fn armoured(bytes: &[u8]) -> Result<String, String> {
    let packets = match decode(bytes) {
        Ok(text) if text.contains("PRIVATE KEY") => return Err(SECRET.into()),
        Ok(text) if text.contains(BEGIN) => dearmour(&text).ok_or(NO_KEY)?,
        Err(error) if bytes.windows(BEGIN.len()).any(|it| it == BEGIN.as_bytes()) => {
            return Err(error);
        }
        _ => bytes.to_owned(),
    };
    let tags = tags(&packets).ok_or(NO_KEY)?;
    if tags.iter().any(|tag| SECRET_KEYS.contains(tag)) {
        return Err(SECRET.into());
    } else if tags.first() != Some(&PUBLIC_KEY) {
        return Err(NO_KEY.into());
    }
    let body: String = packets.chunks(48).map(|it| BASE64_STANDARD.encode(it) + "\n").collect();
    let checksum = Crc::<u32>::new(&CRC_24_OPENPGP).checksum(&packets).to_be_bytes();
    Ok(format!("{BEGIN}\n\n{body}={}\n{END}\n", BASE64_STANDARD.encode(&checksum[1..])))
}

fn dearmour(text: &str) -> Option<Vec<u8>> {
    let block = |block: &str| {
        let lines = block.split_once(END)?.0.lines().map(str::trim);
        let body: String = lines.filter(|it| !it.contains(':') && !it.starts_with('=')).collect();
        BASE64_STANDARD.decode(body).ok()
    };
    Some(text.split(BEGIN).skip(1).map(block).collect::<Option<Vec<_>>>()?.concat())
}

/// Returns the tag of each packet, or `None` if the bytes are not a sequence of complete packets.
fn tags(mut rest: &[u8]) -> Option<Vec<u8>> {
    let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, it| sum << 8 | usize::from(*it));
    let mut tags = Vec::new();
    while let [head, after @ ..] = rest {
        let (tag, start, length) = match (head >> 6, head & 3, *after.first()?) {
            (2, size @ 0..=2, _) => (head >> 2 & 15, 1 << size, number(after.get(..1 << size)?)),
            (3, _, length @ 0..192) => (head & 63, 1, usize::from(length)),
            (3, _, 192..224) => (head & 63, 2, number(after.get(..2)?) - (192 << 8) + 192),
            (3, _, 255) => (head & 63, 5, number(after.get(1..5)?)),
            _ => return None,
        };
        tags.push(tag);
        rest = after.get(start + length..)?;
    }
    Some(tags)
}
