//! Keeps Secrets out of systemd's directives, which systemd shows to every local user whatever the mode of
//! the unit file.

use std::path::{Path, PathBuf};

use crate::{
    kinds::{Desired, RenderedResource},
    model::{Failure, Renderer, SecretLines},
};

/// The unit types. A unit file's name ends in one, and so does the name of a directory of drop-ins before its
/// `.d`.
const SUFFIXES: [&str; 11] = [
    "service",
    "socket",
    "timer",
    "target",
    "mount",
    "automount",
    "swap",
    "path",
    "slice",
    "scope",
    "container",
];
/// The service manager's own files, which can hold `DefaultEnvironment=`.
const MANAGER_FILES: [&str; 2] = ["system.conf", "user.conf"];
const REFUSAL: &str = "a Secret feeds a systemd directive, such as Environment= or ExecStart=, and \
    every local user can read those with `systemctl show`. Put the Secret in a file of its own, and \
    name that file in EnvironmentFile= or LoadCredential=";

/// Fails if a Secret feeds a systemd directive in the resource that the renderer has just rendered.
pub fn refuse(resource: &RenderedResource, renderer: &Renderer<'_>) -> Result<(), Failure> {
    for SecretLines { field, lines } in renderer.secret_lines() {
        let is_unit_text = match &resource.desired {
            _ if ["validate", "rebootIf"].contains(&field.as_str()) => false,
            Desired::Service(_) => true,
            other => other.path().is_some_and(|path| is_read_by_systemd(&file_of(path, field))),
        };
        if is_unit_text && has_public_directive(lines) {
            return Err(renderer.invalid(field, REFUSAL));
        }
    }
    Ok(())
}

/// Returns the file that a field is written to. A tree has one file for each key of its source.
fn file_of(path: &Path, field: &str) -> PathBuf {
    let key = field.strip_prefix("contentFrom[").and_then(|it| it.strip_suffix(']'));
    key.map_or_else(|| path.to_owned(), |key| path.join(key))
}

fn is_read_by_systemd(path: &Path) -> bool {
    let is_unit = |name: &str| {
        MANAGER_FILES.contains(&name) || SUFFIXES.contains(&name.rsplit('.').next().unwrap_or(name))
    };
    let names = Vec::from_iter(path.iter().filter_map(|name| name.to_str()));
    let [.., parent, name] = names[..] else { return false };
    let is_drop_in = name.ends_with(".conf") && parent.strip_suffix(".d").is_some_and(is_unit);
    // A service's file may be anywhere, with a link to it. Only Avahi has other files of such names.
    let is_service = name.ends_with(".service") && !names.contains(&"avahi");
    is_service
        || (names.contains(&"systemd") && (is_drop_in || (name.contains('.') && is_unit(name))))
}

fn has_public_directive(lines: &[String]) -> bool {
    let mut continues_encrypted = false;
    for line in lines.iter().filter(|line| !line.starts_with(['#', ';'])) {
        let is_encrypted = continues_encrypted || line.starts_with("SetCredentialEncrypted=");
        let is_section = ["[Unit]", "[Service]", "[Socket]", "[Install]"].contains(&line.as_str());
        if !is_encrypted && !is_section {
            return true;
        }
        continues_encrypted = is_encrypted && line.ends_with('\\');
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_units_their_drop_ins_and_the_managers_files_count() {
        for (path, counts) in [
            ("/etc/systemd/system/app.service", true),
            ("/usr/lib/systemd/user/app@.timer", true),
            ("/run/systemd/system/app.service.d/10.conf", true),
            ("/etc/systemd/system/service.d/all.conf", true),
            ("/etc/systemd/system.conf.d/proxy.conf", true),
            ("/etc/systemd/system/app.service.d/token.env", false),
            ("/etc/systemd/network/wg0.netdev", false),
            ("/etc/app/system.conf", false),
            ("/opt/app/app.service", true),
        ] {
            assert_eq!(is_read_by_systemd(Path::new(path)), counts, "{path}");
        }
    }

    #[test]
    fn comments_and_encrypted_credentials_show_nothing() {
        let shows =
            |text: &str| has_public_directive(&Vec::from_iter(text.lines().map(Into::into)));
        assert!(!shows("# a\n[Service]\nSetCredentialEncrypted=key: \\\nabc \\\ndef"));
        assert!(shows("SetCredentialEncrypted=key: abc\nSetCredential=key:abc"));
    }
}
