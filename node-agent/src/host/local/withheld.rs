//! Output that may hold a Secret, kept where only root can read it.

use std::{cmp::Reverse, fs, path::Path};

use super::atomic;
use crate::model::{Doing, Problem};

const FILES_KEPT: usize = 100;
const MAX_BYTES: usize = 4 << 10;

pub fn keep(path: &Path, output: &str) -> Result<(), Problem> {
    let folder = path.parent().unwrap_or(path);
    let text = format!("{}\n", hostconfig_text::last_lines(output, MAX_BYTES - 1));
    if fs::read(path).is_ok_and(|kept| kept == text.as_bytes()) {
        return Ok(());
    }
    atomic::make_private(folder)?;
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut others = Vec::from_iter(entries.filter(|it| it.path() != path));
    others.sort_by_cached_key(|entry| Reverse(entry.metadata().and_then(|it| it.modified()).ok()));
    for oldest in others.iter().skip(FILES_KEPT - 1) {
        fs::remove_file(oldest.path()).doing("remove", oldest.path())?;
    }
    atomic::replace_private(path, text.as_bytes()).doing("write", path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn what_is_kept_is_private_and_bounded() {
        let folder = tempfile::tempdir().unwrap();
        let path = |number: usize| folder.path().join(format!("output/{number}"));
        for number in 0..=FILES_KEPT {
            keep(&path(number), &format!("{}end", "é".repeat(MAX_BYTES))).unwrap();
        }
        assert_eq!(fs::read_dir(folder.path().join("output")).unwrap().count(), FILES_KEPT);
        let text = fs::read_to_string(path(FILES_KEPT)).unwrap();
        assert!(text.len() <= MAX_BYTES && text.ends_with("end\n"));
        assert_eq!(fs::metadata(path(FILES_KEPT)).unwrap().permissions().mode() & 0o777, 0o600);
    }
}
