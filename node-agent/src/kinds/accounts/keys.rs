//! A user's `authorized_keys`. Root only reads it. The user's own process writes it, so no link in the
//! home can lead anywhere that the user couldn't write already.

use std::{collections::BTreeMap, path::Path};

use hostconfig_crds::{formats::ssh_keys, reason::Reason};

use crate::{
    host::{command::quote, files::Entry},
    kinds::{context::Cx, describe::Watch, procedure::Run},
    model::problem::{Doing, Problem},
};

const MAX_BYTES: u64 = 1 << 20;
/// Drops each line with a key in `$drop`, whose first line is a dummy, and appends `$add`.
const REWRITE: &str = r#"umask 077
mkdir -p "$HOME/.ssh"
cd "$HOME/.ssh"
chmod go-w .
new=authorized_keys.hostconfig-new
rm -f $new
trap 'rm -f $new' EXIT
{
  [ ! -e authorized_keys ] || printf %s "$drop" | awk '
    NR == FNR { drop[$0]; next }
    $1 !~ /^#/ { for (i = 1; i <= NF; i++) { word = $i; sub(/\r$/, "", word); if (word in drop) next } }
    { print }' - authorized_keys
  printf %s "$add"
} >$new
sync $new
if [ -s $new ]; then mv -fT $new authorized_keys; else rm -f authorized_keys; fi
sync .
[ ! -e /sys/fs/selinux/enforce ] || restorecon -R . || true
"#;

/// By the key itself: each line that has it, with its options and comment.
pub type Keys = BTreeMap<String, Vec<String>>;

#[derive(Default)]
pub struct Found {
    pub keys: Keys,
    /// sshd ignores a file that others can write.
    pub is_open: bool,
}

pub fn by_key<'a>(lines: impl Iterator<Item = &'a str>) -> Keys {
    let mut keys = Keys::new();
    for (line, key) in
        lines.filter_map(|line| Some((line.trim().to_owned(), ssh_keys::data(line)?)))
    {
        let known = keys.entry(key.to_owned()).or_default();
        known.extend((!known.contains(&line)).then_some(line));
    }
    keys
}

/// `uid` is that of the home's owner.
pub fn read(cx: &mut Cx<'_>, home: &Path, uid: Option<u32>) -> Result<Found, Problem> {
    let (directory, file) = (home.join(".ssh"), home.join(".ssh/authorized_keys"));
    cx.watches.extend([&directory, &file].map(|it| Watch::Path(it.clone())));
    let refuse = |path: &Path, why: &str| {
        let message = format!(
            "{} {why}, so the user's keys are left as they are. Correct that on the host.",
            path.display()
        );
        Err(Problem::new(Reason::WrongType, message))
    };
    let is_foreign = |owner: u32| owner != 0 && Some(owner) != uid;
    if cx.host.stat(home).is_some_and(|it| it.mode & 0o002 != 0 || is_foreign(it.uid)) {
        return refuse(home, "can be written by others, and sshd would ignore keys in it");
    }
    let mut found = Found::default();
    for path in [&directory, &file] {
        let Some(entry) = cx.host.find(path).doing("read", path)? else { return Ok(found) };
        match &entry.entry {
            Entry::Symlink(_) => return refuse(path, "is a symbolic link"),
            _ if is_foreign(entry.uid) => return refuse(path, "is another user's"),
            Entry::Directory { .. } if *path == directory => {}
            Entry::File if entry.names > 1 => return refuse(path, "is a hard link"),
            Entry::File if entry.size > MAX_BYTES => {
                return refuse(path, "is over the limit of 1 MiB");
            }
            Entry::File if *path == file => {}
            _ => return refuse(path, "is of the wrong type"),
        }
        found.is_open |= entry.mode & 0o022 != 0;
    }
    let content = cx.host.content(&file, MAX_BYTES).doing("read", &file)?;
    Ok(Found { keys: by_key(String::from_utf8_lossy(&content).lines()), ..found })
}

/// Gives each of these keys just these lines.
pub fn write(user: &str, keys: &Keys) -> Run {
    let lines =
        |all: Vec<&String>| quote(&all.into_iter().flat_map(|it| [it, "\n"]).collect::<String>());
    let dummy = "#".to_owned();
    let (drop, add) =
        ([&dummy].into_iter().chain(keys.keys()).collect(), keys.values().flatten().collect());
    let script = format!("drop={}\nadd={}\n{REWRITE}", lines(drop), lines(add));
    let advice = "It runs as the user, who must be able to write ~/.ssh; its output says more.";
    Run::script("writing authorized_keys", &script, &[])
        .by_user(user)
        .failing_as(Reason::CommandFailed, advice)
}
