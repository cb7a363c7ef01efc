//! Seeded archives, each unpacked by us and by GNU tar or unzip. The two trees must be the same.
//! `ARCHIVES=100` makes a hundred times as many.

mod programs;
mod reader;
mod tar_headers;
mod zip_headers;

use std::{fs, path::Path};

use fastrand::Rng;

use self::reader::{Outcome, compare, sh};

/// Returns how many were unpacked, and the refusals.
fn try_archives(count: u64, make: impl Fn(&mut Rng, &Path) -> String) -> (usize, Vec<String>) {
    let factor = std::env::var("ARCHIVES").map_or(1, |it| it.parse().unwrap());
    let (mut unpacked, mut refusals) = (0, Vec::new());
    for seed in 0..count * factor {
        let (random, folder) = (&mut Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let case = format!("seed {seed}: {}", make(random, folder.path()));
        match compare(&folder.path().join("archive"), 0, &case) {
            Outcome::Same => unpacked += 1,
            Outcome::Empty => {}
            Outcome::Refused(why) => refusals.push(format!("{case}: {why}")),
        }
    }
    (unpacked, refusals)
}

#[test]
fn what_tar_packs_is_unpacked_as_tar_unpacks_it() {
    assert_eq!(try_archives(60, programs::tar).1, [""; 0]);
}

#[test]
fn what_zip_packs_is_unpacked_as_unzip_unpacks_it() {
    assert_eq!(try_archives(25, programs::zip).1, [""; 0]);
}

#[test]
fn odd_tar_headers_mean_what_they_mean_to_tar_or_are_refused() {
    let (unpacked, refusals) = try_archives(300, tar_headers::archive);
    assert!(unpacked > refusals.len() / 2 && !refusals.is_empty(), "{unpacked}: {refusals:#?}");
}

#[test]
fn odd_zip_headers_mean_what_they_mean_to_unzip_or_are_refused() {
    let (unpacked, refusals) = try_archives(200, zip_headers::archive);
    assert!(unpacked > refusals.len() / 2 && !refusals.is_empty(), "{unpacked}: {refusals:#?}");
}

#[test]
fn a_damaged_archive_is_refused_wherever_its_reader_fails() {
    let (_, refusals) = try_archives(40, |random, folder| {
        let case = programs::tar(random, folder);
        let mut bytes = fs::read(folder.join("archive")).unwrap();
        // The checksums are at the end.
        let from_end =
            if random.bool() { random.usize(1..9) } else { random.usize(1..bytes.len()) };
        let at = bytes.len() - from_end;
        if random.bool() {
            bytes.truncate(at)
        } else {
            bytes[at] ^= 0x10
        }
        fs::write(folder.join("archive"), bytes).unwrap();
        format!("{case}, damaged at {at}")
    });
    assert!(refusals.len() > 15, "{refusals:#?}");
}

/// The seeded archives are not stripped. GNU tar 1.34 strips `a//b` to `/b`, and writes there.
#[test]
fn parts_are_stripped_from_names_and_from_the_targets_of_hard_links() {
    let folder = tempfile::tempdir().unwrap();
    sh(folder.path(), "mkdir -p top/d; echo a >top/a; ln top/a top/d/b; ln -s ../a top/d/c");
    for (names, strip) in [("top", 1), ("./top", 1), ("./top", 2)] {
        sh(folder.path(), &format!("tar -cf archive {names}"));
        assert_eq!(compare(&folder.path().join("archive"), strip, names), Outcome::Same);
    }
}

#[test]
fn a_first_name_that_looks_like_a_compression_is_a_name() {
    let folder = tempfile::tempdir().unwrap();
    sh(folder.path(), "echo a >BZh91AY; tar -cf archive BZh91AY");
    assert_eq!(compare(&folder.path().join("archive"), 0, "BZh91AY"), Outcome::Same);
}
