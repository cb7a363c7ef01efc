//! Archives that tar and zip make of a seeded tree. Each function leaves the file `archive` in the
//! folder, and gives the commands that made it.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{FileExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use fastrand::Rng;

use super::reader::sh;

/// Makes `top`. With `longest` at 8, every path fits the oldest format.
fn tree(random: &mut Rng, folder: &Path, longest: usize) {
    let (mut directories, mut files) = (vec![folder.join("top")], Vec::<PathBuf>::new());
    fs::create_dir(&directories[0]).unwrap();
    for number in 0..random.usize(3..9) {
        let odd = random.choice(["", "", " ", "é", "\n", "\\", "=", "'", "._"]).unwrap();
        let name = format!("{odd}{number}{}", "n".repeat(random.usize(..=longest - 3)));
        let path = random.choice(&directories).unwrap().join(name);
        let is_ustar = longest == 40;
        match (random.usize(..7), random.choice(files.clone())) {
            (0, _) if directories.len() < if is_ustar { 4 } else { 6 } => {
                fs::create_dir(&path).unwrap();
                let mode = random.choice([0o755, 0o700, 0o1777, 0o2750]).unwrap();
                fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
                directories.push(path);
            }
            (1, _) => symlink("t".repeat(random.usize(1..longest)), path).unwrap(),
            // The target of a link in ustar has no prefix to be long in.
            (2, Some(first)) if !is_ustar => fs::hard_link(first, path).unwrap(),
            (kind, _) => {
                let file = File::create(&path).unwrap();
                let (pieces, gap) = if kind < 5 { (random.u64(..30), 8192) } else { (1, 0) };
                for piece in 0..pieces {
                    let length = random.choice([0, 1, 511, 512, 700]).unwrap();
                    let bytes = Vec::from_iter((0..length).map(|_| random.u8(b'a'..b'e')));
                    file.write_all_at(&bytes, (piece + random.u64(..2)) * gap).unwrap();
                }
                file.set_len(file.metadata().unwrap().len() + random.u64(..2) * gap).unwrap();
                let mode = random.choice([0o644, 0o755, 0o400, 0o6777, 0o606, 0o511]).unwrap();
                file.set_permissions(Permissions::from_mode(mode)).unwrap();
                files.push(path);
            }
        }
    }
    fs::write(folder.join("top/again"), "first").unwrap();
}

pub fn tar(random: &mut Rng, folder: &Path) -> String {
    let (format, extra, longest) = random
        .choice([
            ("gnu", "-S", 200),
            ("gnu", "-S --label=volume", 200),
            ("gnu", "--listed-incremental=snapshot", 200),
            ("oldgnu", "-S -b1", 200),
            ("posix", "-S --sparse-version=0.0", 200),
            ("posix", "-S --sparse-version=0.1", 200),
            ("posix", "-S --sparse-version=1.0", 200),
            ("posix", "-S --pax-option=comment=global", 200),
            ("posix", "-S --pax-option='comment:=two\nlines'", 200),
            ("ustar", "", 40),
            ("v7", "", 8),
        ])
        .unwrap();
    tree(random, folder, longest);
    let names = random.choice(["top", "./top", "top/", "-C top .", "top top/again"]).unwrap();
    let mut script = format!("tar --format={format} {extra} -cf plain {names}\n");
    if random.bool() {
        script += &format!("echo second >top/again; tar --format={format} -rf plain top/again\n");
    }
    let program = random.choice(["cat", "gzip", "xz -1", "zstd", "bzip2 -1"]).unwrap();
    let cut = random.choice([512, 1024, 1500]).unwrap();
    script += &match random.usize(..3) {
        0 => format!("{program} <plain"),
        1 => format!(
            "(head -c {cut} plain | {program}; : | {program}; tail -c +{} plain | {program})",
            cut + 1
        ),
        _ if program == "zstd" => "pzstd -q <plain".to_owned(),
        _ => format!("({program} <plain; head -c 1024 /dev/zero)"),
    };
    sh(folder, &format!("{script} >archive"));
    script
}

pub fn zip(random: &mut Rng, folder: &Path) -> String {
    tree(random, folder, 200);
    let script = random
        .choice([
            "zip -qry a.zip top",
            "zip -qry -0 a.zip top",
            "zip -qry -9 -X -D a.zip top",
            "zip -qry -fz a.zip top",
            "zip -qr -fd a.zip top",
            "zip -qr - top | cat >a.zip",
            "echo comment | zip -qryz a.zip top",
            "zip -qry a.zip top; echo second >top/again; zip -qg a.zip top/again",
        ])
        .unwrap();
    sh(folder, &format!("{script}; mv a.zip archive"));
    script.to_owned()
}
