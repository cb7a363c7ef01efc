//! A user's `authorized_keys`. The user's own process writes the file, so no link in the home can lead
//! anywhere that the user couldn't write already. Root writes only inside a directory of root's.

use std::path::{Path, PathBuf};

use hostconfig_crds::{formats::ssh_keys, reason::Reason};

use super::account::{Field, Fields, Keys, number, value};
use crate::{
    host::{command::quote, files::Entry},
    kinds::{
        contract::{Cx, Watch},
        procedure::Run,
    },
    model::{Doing, Problem},
};

pub const MAIN_FILE: &str = "authorized_keys";
/// By default sshd reads this file too.
pub const SECOND_FILE: &str = "authorized_keys2";
pub const MAX_BYTES: u64 = 1 << 20;

const ENTER_AS_USER: &str = r#"mkdir -p "$HOME/.ssh"
cd "$HOME/.ssh"
chmod go-w .
"#;
/// The user may swap `.ssh` at any moment, so the checks come after `cd`, which pins the directory.
const ENTER_AS_ROOT: &str = r#"refuse() { echo "$1" >&2; exit 1; }
cd -P "$home"
expected=$(pwd -P)
[ -e .ssh ] || mkdir -m 755 .ssh
cd -P ./.ssh
[ "$(pwd -P)" = "${expected%/}/.ssh" ] && [ "$(stat -c %u .)" = 0 ] || refuse ".ssh has been replaced"
chmod go-w .
[ ! -L $file ] && { [ ! -e $file ] || { [ -f $file ] && [ "$(stat -c %h $file)" = 1 ]; }; } ||
  refuse "$file is not a plain file"
"#;
/// Removes each line that has a key from `$drop`, and appends `$add`. The first line of `$drop` is a
/// dummy. If root owns both the directory and the file, the file stays root's, so that the user still
/// can't add keys.
const REWRITE: &str = r#"new=authorized_keys.hostconfig-new
rm -f $new
trap 'rm -f $new' EXIT
{
  [ ! -e $file ] || printf %s "$drop" | awk '
    NR == FNR { drop[$0]; next }
    $1 !~ /^#/ { for (i = 1; i <= NF; i++) { word = $i; sub(/\r$/, "", word); if (word in drop) next } }
    { print }' - $file
  printf %s "$add"
} >$new
stays=
if [ -n "$owner" ] && [ -e $file ] && [ "$(stat -c %u $file)" = 0 ]; then
  chown "$(stat -c %u:%g $file)" $new; chmod "$(stat -c %a $file)" $new; chmod go-w $new; stays=yes
elif [ -n "$owner" ]; then
  chown "$owner:" $new
fi
sync $new
if [ -s $new ] || [ -n "$stays" ]; then mv -fT $new $file; else rm -f $file; fi
sync .
[ ! -e /sys/fs/selinux/enforce ] || restorecon -R . || true
"#;

pub struct KeyFile {
    pub name: &'static str,
    pub keys: Keys,
    /// Others can write the file or its directory, so sshd would ignore the file.
    pub is_insecure: bool,
    home: PathBuf,
    /// Root owns the directory, so the user can't write there.
    needs_root: bool,
}

pub fn by_key<'a>(lines: impl Iterator<Item = &'a str>) -> Keys {
    let mut keys = Keys::new();
    for (line, key) in
        lines.filter_map(|line| Some((line.trim().to_owned(), ssh_keys::data(line)?)))
    {
        let known = keys.entry(key.to_owned()).or_default();
        if !known.contains(&line) {
            known.push(line);
        }
    }
    keys
}

impl KeyFile {
    /// Reads the file of this name for the account that `fields` describes.
    pub fn read(cx: &mut Cx<'_>, fields: &Fields, name: &'static str) -> Result<Self, Problem> {
        // The uid is `None` if useradd has not chosen it yet.
        let (home, uid) = (Path::new(value(fields, Field::Home)), number(fields, Field::Uid));
        let (directory, file) = (home.join(".ssh"), home.join(".ssh").join(name));
        cx.watches.extend([&directory, &file].map(|it| Watch::Path(it.clone())));
        let refuse = |path: &Path, why: &str| {
            let cause =
                format!("{} {why}, so the user's keys are left as they are", path.display());
            Err(Problem::new(Reason::WrongType, cause).advise("Correct that on the host."))
        };
        let is_foreign = |owner: u32| owner != 0 && Some(owner) != uid;
        let is_only_roots = |owner: u32| owner == 0 && uid != Some(0);
        let of_home = cx.host.stat(home);
        if of_home.as_ref().is_some_and(|it| is_foreign(it.uid)) {
            return refuse(home, "is another user's");
        }
        let needs_root = of_home.is_some_and(|it| is_only_roots(it.uid) && it.mode & 0o022 == 0);
        let mut found =
            Self { name, keys: Keys::new(), is_insecure: false, home: home.to_owned(), needs_root };
        for path in [&directory, &file] {
            let Some(entry) = cx.host.find(path).doing("read", path)? else { return Ok(found) };
            match &entry.entry {
                Entry::Symlink(_) => return refuse(path, "is a symbolic link"),
                _ if is_foreign(entry.uid) => return refuse(path, "is another user's"),
                Entry::Directory { .. } if *path == directory => {
                    found.needs_root = is_only_roots(entry.uid)
                }
                Entry::File if entry.names > 1 => return refuse(path, "is a hard link"),
                Entry::File if entry.size > MAX_BYTES => {
                    return refuse(path, "is over the limit of 1 MiB");
                }
                Entry::File if *path == file => {}
                _ => return refuse(path, "is of the wrong type"),
            }
            found.is_insecure |= entry.mode & 0o022 != 0;
        }
        let content = cx.host.content(&file, MAX_BYTES).doing("read", &file)?;
        Ok(Self { keys: by_key(String::from_utf8_lossy(&content).lines()), ..found })
    }

    pub fn lines(&self, key: &str) -> Vec<String> {
        self.keys.get(key).cloned().unwrap_or_default()
    }

    /// Returns the command that replaces the lines of these keys. The lines of other keys are kept.
    pub fn write(&self, user: &str, keys: &Keys, may_fail: bool) -> Run {
        let lines = |all: Vec<&String>| {
            quote(&all.into_iter().flat_map(|it| [it, "\n"]).collect::<String>())
        };
        let dummy = "#".to_owned();
        let drop = lines([&dummy].into_iter().chain(keys.keys()).collect());
        let add = lines(keys.values().flatten().collect());
        let (file, home) = (self.name, quote(&self.home.to_string_lossy()));
        let (owner, enter) =
            if self.needs_root { (user, ENTER_AS_ROOT) } else { ("", ENTER_AS_USER) };
        let owner = quote(owner);
        let mut script = format!(
            "umask 077\nfile={file} home={home} owner={owner}\ndrop={drop}\nadd={add}\n{enter}{REWRITE}"
        );
        if may_fail {
            script = format!("set +e\n(set -e\n{script})\nexit 0");
        }
        let run = Run::script(&format!("writing {file}"), &script, &[]);
        if self.needs_root {
            return run;
        }
        let advice = "It runs as the user, who must be able to write ~/.ssh; its output says more.";
        run.by_user(user).failing_as(Reason::CommandFailed, advice)
    }
}
