//! Unpacks one archive both ways, and compares the results.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Command, Output, Stdio},
};

use sha2::{Digest, Sha256};

use crate::host::{
    archives::{Listing, Shape},
    local::download::unpack,
};

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Same,
    /// Neither finds anything to unpack.
    Empty,
    Refused(String),
}

fn run(folder: &Path, script: &str) -> Output {
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("umask 022; {script}")]).current_dir(folder);
    let output = shell.env("LC_ALL", "C.UTF-8").stdin(Stdio::null()).output().unwrap();
    let hint = "these tests need GNU tar, gzip, xz, zstd, bzip2, zip and unzip";
    assert_ne!(output.status.code(), Some(127), "{hint}: {output:?}");
    output
}

pub fn sh(folder: &Path, script: &str) {
    let output = run(folder, script);
    assert!(output.status.success(), "{script}: {output:?}");
}

fn copy(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<String> {
    let mut content = Vec::new();
    from.read_to_end(&mut content)?;
    to.write_all(&content)?;
    Ok(hex::encode(Sha256::digest(content)))
}

/// Panics if we unpack anything else than the real reader does.
pub fn compare(archive: &Path, strip: usize, case: &str) -> Outcome {
    let (file, ours) = (File::open(archive).unwrap(), tempfile::tempdir().unwrap());
    let mut magic = Vec::new();
    (&file).take(3).read_to_end(&mut magic).unwrap();
    let is_zip = magic == b"PK\x03";
    // GNU tar doesn't recognise zstd that starts with a skippable frame, as pzstd writes it.
    let option = if magic == b"P*M" { "--zstd" } else { "" };
    let listing = match unpack::all(&file, strip, ours.path(), |from, to| copy(from, to)) {
        Err(problem) if problem.to_string().contains("nothing left") => Listing::default(),
        Err(problem) => return Outcome::Refused(problem.to_string()),
        Ok(listing) => listing,
    };

    let (theirs, path) = (tempfile::tempdir().unwrap(), archive.display());
    let command = match is_zip {
        // unzip exits 1 after a warning.
        true => format!("unzip -qo '{path}' || (exit $(($? == 1 ? 0 : $?)))"),
        false => format!(
            "tar {option} -xpf '{path}' --no-same-owner --delay-directory-restore --strip-components={strip}"
        ),
    };
    let (output, mut expected) = (run(theirs.path(), &command), Listing::default());
    list(theirs.path(), "", &mut expected);
    assert_eq!(listing, expected, "{case}: {output:?}");
    if listing.0.is_empty() {
        return Outcome::Empty;
    }
    assert!(output.status.success(), "{case}: we unpack what its reader can't: {output:?}");

    // A member is looked up by another path through the code. Large samples get a few look-ups.
    let step = listing.0.len().div_ceil(if listing.0.len() > 20 { 2 } else { 6 });
    for (name, (shape, _)) in listing.0.iter().step_by(step).filter(|_| strip == 0) {
        let found = unpack::with_member(&file, name, |from| copy(from, &mut io::sink()));
        let wanted = if let Shape::File(sha256) = shape { Some(sha256) } else { None };
        assert_eq!(found.as_ref().ok(), wanted, "{case}: the member {name:?}: {found:?}");
    }
    Outcome::Same
}

/// `Listing::add` limits the modes, as it does for us.
fn list(root: &Path, directory: &str, listing: &mut Listing) {
    fs::set_permissions(root.join(directory), Permissions::from_mode(0o700)).unwrap();
    for entry in fs::read_dir(root.join(directory)).unwrap().map(Result::unwrap) {
        let name = Path::new(directory).join(entry.file_name()).to_string_lossy().into_owned();
        let (found, path) = (entry.metadata().unwrap(), entry.path());
        let (shape, mode) = if found.is_symlink() {
            (Shape::Link(fs::read_link(&path).unwrap().to_string_lossy().into_owned()), 0o777)
        } else if found.is_dir() {
            list(root, &name, listing);
            (Shape::Directory, found.permissions().mode())
        } else {
            let mode = found.permissions().mode();
            fs::set_permissions(&path, Permissions::from_mode(mode | 0o400)).unwrap();
            (Shape::File(copy(&mut File::open(&path).unwrap(), &mut io::sink()).unwrap()), mode)
        };
        listing.add(name, shape, mode).unwrap();
    }
}
