//! The shell text that gives a command its directory, environment and user.

use std::path::Path;

use crate::host::command::{Command, User, quote};

/// This command runs its other arguments in a mount namespace where the file `$1` covers the path `$2`.
const COVER: &str =
    r#"unshare --mount /bin/sh -ec 'mount --bind -o ro -- "$1" "$2"; shift 2; exec "$@"' sh"#;

impl Command<'_> {
    /// The launcher calls the interpreter explicitly, so that a script can run from a noexec mount.
    pub(super) fn launcher(&self, script: &Path) -> String {
        let mut words = Vec::new();
        if let Some((file, path)) = self.cover {
            words.push(format!("{COVER} {} {}", quote(file), quote(path)));
        }
        let (name, home) =
            self.user.as_ref().map_or(("root", "/root"), |user| (&user.name, &user.home));
        if let Some(User { uid, gid, .. }) = &self.user {
            words.push(format!("\"$1\" --reuid={uid} --regid={gid} --init-groups --"));
        }
        match self.text.lines().next().and_then(|line| line.strip_prefix("#!")).map(str::trim) {
            Some(shebang) => {
                words.extend(shebang.splitn(2, [' ', '\t']).map(|word| quote(word.trim())))
            }
            None => words.push("/bin/sh -e".to_owned()),
        }
        words.push(quote(&script.to_string_lossy()));
        words.extend(self.args.iter().map(|argument| quote(argument)));

        // `setpriv` is looked up before the command's `env` can change PATH.
        let mut launcher = String::new();
        if self.user.is_some() {
            launcher += "set -- \"$(command -v setpriv || echo setpriv)\"\n";
        }
        launcher += &format!("cd {} || exit 126\n", quote(self.working_dir));
        // After a package install, needrestart would restart this very unit, and kubelet without a drain.
        let defaults =
            [("HOME", home), ("USER", name), ("LOGNAME", name), ("NEEDRESTART_SUSPEND", "1")];
        let declared = self.env.iter().map(|(name, value)| (&**name, &**value));
        for (name, value) in defaults.into_iter().chain(declared) {
            launcher += &format!("export {name}={}\n", quote(value));
        }
        launcher + "exec " + &words.join(" ") + "\n"
    }
}
