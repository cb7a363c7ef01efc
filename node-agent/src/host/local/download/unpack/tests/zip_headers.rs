//! Zip archives that are written header by header, as programs on other systems write them.

use std::{fs, path::Path};

use fastrand::Rng;

const NAMES: [&str; 14] = [
    "a", "b", "./c", "d/a", "d//b", "d", "e\\f", "e\\g\\", "h/i\\j", "k/", "k", "Icon\r", "l;1",
    "m;n",
];
/// DOS, Unix, NTFS, VFAT and macOS.
const SYSTEMS: [u8; 8] = [0, 0, 3, 3, 3, 10, 14, 19];
const MODES: [u32; 8] =
    [0o100_644, 0o100_755, 0o600, 0o106_777, 0o40_750, 0o120_777, 0o10_644, 0o100_444];

/// Each Unix entry gets a mode. Without one, unzip makes it unreadable, and we use the usual mode.
fn attributes(random: &mut Rng, system: u8) -> u32 {
    let mode = if system != 3 && random.bool() { 0 } else { random.choice(MODES).unwrap() };
    mode << 16 | random.choice([0, 0, 0x01, 0x10, 0x20]).unwrap()
}

pub fn archive(random: &mut Rng, folder: &Path) -> String {
    let (mut archive, mut directory, mut case) = (Vec::new(), Vec::new(), String::new());
    let (count, system) = (random.u16(1..5), random.choice(SYSTEMS).unwrap());
    let of_directories = attributes(random, system) | 0x10;
    for number in 0..count {
        let name = random.choice(NAMES).unwrap();
        // unzip keeps the first mode of a repeated directory, and we keep the last.
        let attributes =
            if name.ends_with(['/', '\\']) { of_directories } else { attributes(random, system) };
        let mode = attributes >> 16;
        // unzip makes links last, so an earlier link may replace a later file. We keep the later one.
        let name = if mode == 0o120_777 { &format!("{number}{name}") } else { name };
        let data =
            if name.ends_with(['/', '\\']) { "" } else { random.choice(["x", "yz"]).unwrap() };
        let mut crc = flate2::Crc::new();
        crc.update(data.as_bytes());
        let size = (data.len() as u32).to_le_bytes();
        let shared = [
            &[10, 0, 0, 0, 0, 0, 0, 0, 0x21, 0x50][..],
            &crc.sum().to_le_bytes(),
            &size,
            &size,
            &[name.len() as u8, 0, 0, 0],
        ]
        .concat();
        let offset = (archive.len() as u32).to_le_bytes();
        archive.extend([b"PK\x03\x04", &shared[..], name.as_bytes(), data.as_bytes()].concat());
        let place = [&[0; 6][..], &attributes.to_le_bytes(), &offset].concat();
        directory
            .extend([&b"PK\x01\x02"[..], &[20, system], &shared, &place, name.as_bytes()].concat());
        case += &format!("\n{name:?} {data:?} from {system}: {mode:o} {:x}", attributes & 0xff);
    }
    let [size, offset] = [&directory, &archive].map(|it| (it.len() as u32).to_le_bytes());
    let count = count.to_le_bytes();
    let end = [&b"PK\x05\x06\0\0\0\0"[..], &count, &count, &size, &offset, &[0, 0]].concat();
    fs::write(folder.join("archive"), [archive, directory, end].concat()).unwrap();
    case
}
