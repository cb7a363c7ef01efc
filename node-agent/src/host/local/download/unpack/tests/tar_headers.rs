//! Tar archives that are written header by header, as other programs than GNU tar write them.

use std::{fs, path::Path};

use fastrand::Rng;

/// There are few, so that entries replace each other.
const NAMES: [&str; 9] = ["a", "b", "c", "./a", "d/a", "d//b", "d/./c", "d", "e/f/g"];

struct Entry {
    name: String,
    flag: u8,
    mode: u32,
    size: usize,
    target: String,
    magic: &'static [u8],
    prefix: &'static str,
}

impl Entry {
    fn write(&self, random: &mut Rng, data: &[u8], archive: &mut Vec<u8>) {
        let mut block = [0; 512];
        let mut put = |at: usize, bytes: &[u8]| block[at..at + bytes.len()].copy_from_slice(bytes);
        put(0, self.name.as_bytes());
        put(100, format!("{:07o}", self.mode).as_bytes());
        [108, 116, 136].into_iter().for_each(|at| put(at, b"0000001"));
        match random.usize(..4) {
            0 => put(124, &[&[0x80, 0, 0, 0], &(self.size as u64).to_be_bytes()[..]].concat()),
            1 => put(124, format!("{:11o} ", self.size).as_bytes()),
            _ => put(124, format!("{:011o}", self.size).as_bytes()),
        }
        put(148, b"        ");
        put(156, &[self.flag]);
        put(157, self.target.as_bytes());
        put(257, self.magic);
        put(345, self.prefix.as_bytes());
        let sum: u32 = block.iter().copied().map(u32::from).sum();
        block[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
        archive.extend(block.iter().chain(data));
        archive.resize(archive.len().next_multiple_of(512), 0);
    }
}

fn extension(random: &mut Rng, flag: u8, data: &str, archive: &mut Vec<u8>) {
    let (name, target, size) = ("extension".to_owned(), String::new(), data.len());
    let entry = Entry { name, flag, mode: 0o644, size, target, magic: b"ustar\x0000", prefix: "" };
    entry.write(random, data.as_bytes(), archive);
}

fn record(key: &str, value: impl std::fmt::Display) -> String {
    let text = format!(" {key}={value}\n");
    let length = (text.len()..).find(|it| it.to_string().len() + text.len() == *it).unwrap();
    format!("{length}{text}")
}

pub fn archive(random: &mut Rng, folder: &Path) -> String {
    let (mut archive, mut case) = (Vec::new(), String::new());
    for _ in 0..random.usize(1..6) {
        let name = |random: &mut Rng| random.choice(NAMES).unwrap().to_owned();
        let flag = *random.choice(b"00000000\0\x007555122").unwrap();
        let length = if b"0\x007".contains(&flag) { random.choice([0, 3, 512, 600]) } else { None };
        let mut data = Vec::from_iter((0..length.unwrap_or(0)).map(|_| random.u8(1..)));
        let magics: [&[u8]; 4] = [b"ustar\x0000", b"ustar  \0", b"ustar\0\0\0", b""];
        let mut entry = Entry {
            name: name(random),
            flag,
            mode: random.choice([0o644, 0o755, 0, 0o7777, 0o100_640, 0o111]).unwrap(),
            size: data.len(),
            target: name(random),
            magic: random.choice(magics).unwrap(),
            prefix: random.choice(["", "", "", "d"]).unwrap(),
        };
        let mut extensions = Vec::new();
        for _ in 0..random.usize(..3) {
            match random.usize(..16) {
                0 => extensions.push((b'L', name(random) + "\0")),
                1 => extensions.push((b'K', name(random))),
                2 => extensions.push((b'x', record("path", name(random)))),
                3 => extensions.push((b'X', record("a", "1\n2") + &record("path", name(random)))),
                4 => extensions.push((b'x', record("path", "x") + &record("path", name(random)))),
                5 => extensions.push((b'x', record("linkpath", name(random)))),
                6 => extensions.push((b'g', record("comment", "global"))),
                7 if random.bool() => extensions.push((b'g', record("path", name(random)))),
                8 => {
                    extensions.push((b'x', record("a", "\n") + &record("size", data.len())));
                    entry.size = 0;
                }
                9 => entry.name += "/",
                10 if data.is_empty() => entry.size = 512,
                11 if random.bool() => entry.flag = *random.choice(b"6VDMZ").unwrap(),
                12 if !data.is_empty() => {
                    entry.magic = b"ustar\x0000";
                    extensions.push((b'x', sparse(random, &mut data)));
                    entry.size = data.len();
                }
                _ => {}
            }
        }
        // Of two spellings of one directory, the mode that tar keeps depends on its options.
        if entry.name.ends_with('/') || b"5D".contains(&entry.flag) {
            entry.mode = 0o2750;
        }
        extensions.iter().for_each(|(flag, data)| extension(random, *flag, data, &mut archive));
        entry.write(random, &data, &mut archive);
        let Entry { name, flag, mode, size, target, magic, prefix } = entry;
        let fields = (name, flag as char, size, target, magic.escape_ascii().to_string(), prefix);
        case += &format!("\n{extensions:?} {fields:?} {mode:o}");
        // GNU tar stops at the end of the first of two archives.
        if random.usize(..20) == 0 {
            archive.extend([0; 512]);
            case += " end";
        }
    }
    archive.extend(vec![0; random.choice([0, 512, 1024]).unwrap()]);
    fs::write(folder.join("archive"), archive).unwrap();
    case
}

/// Returns the records that make `data` the pieces of a sparse file, whose map may be wrong.
fn sparse(random: &mut Rng, data: &mut Vec<u8>) -> String {
    let first = data.len().min(random.choice([512, 512, 100]).unwrap());
    let pieces = [1024, first, 4096, data.len() - first];
    let size = 4096 + pieces[3] + random.choice([0, 0, 0, 512]).unwrap();
    let listed = |separator: &str| pieces.map(|it| it.to_string()).join(separator);
    let sparse = |key: &str, value: &str| record(&format!("GNU.sparse.{key}"), value);
    if random.bool() {
        return sparse("size", &size.to_string())
            + &sparse("numblocks", "2")
            + &sparse("map", &listed(","));
    }
    let map = format!("{:\0<512}", format!("2\n{}\n", listed("\n")));
    data.splice(..0, map.bytes());
    sparse("major", "1")
        + &sparse("minor", "0")
        + &sparse("name", "s")
        + &sparse("realsize", &size.to_string())
}
