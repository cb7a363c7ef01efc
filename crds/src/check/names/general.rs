//! Checks of paths, names and texts.

use crate::check::issue::ensure;

pub fn path(path: &str) -> Result<(), String> {
    let Some(relative) = path.strip_prefix('/') else {
        return Err(format!("{path:?} is relative; write an absolute path"));
    };
    if relative.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(format!(
            "{path:?} has a `.`, `..` or empty part; write it plainly, with no trailing slash"
        ));
    }
    let fits = path.len() <= 4095 && relative.split('/').all(|part| part.len() <= 255);
    ensure(fits, "is too long: the limits are 4095 bytes, and 255 for each part")?;
    single_line(path)
}

/// Checks the path of one file. A `*` is refused, because the author probably expects a wildcard.
pub fn file_path(text: &str) -> Result<(), String> {
    path(text)?;
    if text.contains('*') { Err(no_patterns(text)) } else { Ok(()) }
}

/// Checks a path that may be missing on the host. Every kind of wildcard is refused, because it would match no
/// file, and the rule would then always hold.
pub fn literal_path(text: &str) -> Result<(), String> {
    file_path(text)?;
    if text.contains('?') || has_alternatives(text) { Err(no_patterns(text)) } else { Ok(()) }
}

/// Checks the path of an entry with `glob: true`.
pub fn path_pattern(text: &str) -> Result<(), String> {
    path(text)?;
    let first = text.split('/').nth(1).unwrap_or_default();
    let fault = if text.contains("**") {
        "has `**`; write `*` for one name, and set `recursive: true` for all that is below"
    } else if has_alternatives(text) {
        "has brackets or braces, but the only wildcards are `*` and `?`; list the alternatives with `forEach`"
    } else if first.contains(['*', '?']) {
        "has a wildcard in its first name; start with a directory, and check that no var in it is empty"
    } else {
        return Ok(());
    };
    Err(format!("{text:?} {fault}"))
}

/// Whether the text has a shell's `[ab]` or `{a,b}`.
fn has_alternatives(text: &str) -> bool {
    let inside = |open: char, close: char| Some(text.split_once(open)?.1.split_once(close)?.0);
    inside('[', ']').is_some()
        || inside('{', '}').is_some_and(|it| it.contains(',') || it.contains(".."))
}

fn no_patterns(text: &str) -> String {
    format!(
        "{text:?} is a pattern; name each file, or in `files` set `glob: true` to match it, or `glob: false` to take it literally"
    )
}

pub fn link_target(target: &str) -> Result<(), String> {
    ensure((1..=4095).contains(&target.len()), "must be 1 to 4095 bytes long")?;
    single_line(target)
}

pub fn package_name(name: &str) -> Result<(), String> {
    let expected =
        "a package name: use letters, digits and + - . _, starting with a letter or digit";
    word(name, "+-._:", expected)
}

pub fn package_version(version: &str) -> Result<(), String> {
    let exact = version.strip_suffix('*').unwrap_or(version);
    word(exact, "+-._:~^", "a version: write it exactly, or a prefix and one final *")
}

pub fn unit_name(name: &str) -> Result<(), String> {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let is_template = name.ends_with('@') || stem.ends_with('@');
    ensure(!is_template, format!("{name:?} is a template; name an instance, as in getty@tty1"))?;
    let expected =
        "a unit name: use letters, digits and - . _ : @ \\, starting with a letter or digit";
    word(name, "-._:@\\", expected)
}

pub fn module_name(name: &str) -> Result<(), String> {
    word(name, "-_", "a module name: use letters, digits, - and _")
}

pub fn sysctl_name(name: &str) -> Result<(), String> {
    let expected = "a kernel parameter such as net.ipv4.ip_forward";
    word(name, "-_./:@+", expected)?;
    let whole = name.len() <= 200
        && name.contains(['.', '/'])
        && !name.split(['.', '/']).any(str::is_empty);
    ensure(whole, format!("{name:?} is not {expected}"))
}

pub fn url(url: &str) -> Result<(), String> {
    let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"));
    let valid = rest.is_some_and(|rest| {
        rest.starts_with(|c| c != '/') && rest.chars().all(|c| c.is_ascii_graphic())
    });
    let message =
        "must be an http:// or https:// URL, with spaces and non-ASCII characters percent-encoded";
    ensure(valid, message)
}

pub fn sha256(digest: &str) -> Result<(), String> {
    let valid = digest.len() == 64 && digest.chars().all(|c| c.is_ascii_hexdigit());
    ensure(valid, format!("{digest:?} is not 64 hex digits, as sha256sum prints them"))
}

/// Refuses control characters other than tabs. The error doesn't quote the text, which may be secret.
pub fn one_line(text: &str) -> Result<(), String> {
    let valid = !text.contains(|c: char| c.is_control() && c != '\t');
    ensure(valid, "must be one line, with no line break at its end")
}

pub fn account(name: &str) -> Result<(), String> {
    if name.starts_with('-') || name.contains(':') {
        return Err(format!(
            "{name:?} is not a user or group name; give the user and the group in their own fields"
        ));
    }
    label(name)
}

/// Checks the name of a user or group that the agent may create.
pub fn account_name(name: &str) -> Result<(), String> {
    let valid = name.len() <= 32
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let message = format!(
        "{name:?} is not an account's name: use up to 32 letters, digits and - _ ., starting with a letter or _"
    );
    ensure(valid, message)
}

pub fn account_path(text: &str) -> Result<(), String> {
    path(text)?;
    ensure(!text.contains(':'), "has a colon, which /etc/passwd can't hold")
}

/// Checks a name that becomes part of the name of a file that the agent creates.
pub fn file_name(name: &str) -> Result<(), String> {
    let expected = "a name of up to 200 letters, digits and - _ ., starting with a letter or digit";
    if name.len() > 200 { Err(format!("is not {expected}")) } else { word(name, "-_.", expected) }
}

pub fn repository_url(text: &str) -> Result<(), String> {
    match text.strip_prefix("file:///") {
        Some(path) => url(&format!("http://host/{path}")),
        None if text.split('/').nth(2).is_some_and(|it| it.contains('@')) => Err(
            "has a login, which anyone on the host could read; give it to the package manager in a file of its own".into(),
        ),
        None => url(text),
    }
}

pub fn repository_word(text: &str) -> Result<(), String> {
    let valid =
        (1..=255).contains(&text.len()) && text.chars().all(|c| c.is_ascii_graphic() && c != ',');
    ensure(valid, format!("{text:?} is not one word; give each its own list item"))
}

/// Checks that a unit file starts with a section, because systemd ignores settings outside sections.
pub fn unit_text(text: &str) -> Result<(), String> {
    let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    match lines.find(|line| !line.is_empty() && !line.starts_with(['#', ';'])) {
        Some(first) if !first.starts_with('[') => {
            Err("must start with a section, such as [Service], or systemd ignores it".into())
        }
        _ => no_nul(text),
    }
}

/// Checks text that is run by a shell or another interpreter.
pub fn command(text: &str) -> Result<(), String> {
    if text.contains("\r\n") {
        Err("has CRLF (Windows) line ends, which a shell takes as part of each command; save it with LF".into())
    } else if text.starts_with('\u{feff}') {
        Err("starts with a byte order mark; save it as UTF-8 without one".into())
    } else if text.trim().is_empty() {
        Err("is empty; write a command, or leave the field out".into())
    } else {
        no_nul(text)
    }
}

pub fn label(name: &str) -> Result<(), String> {
    ensure((1..=255).contains(&name.len()), "must be 1 to 255 bytes long")?;
    single_line(name)
}

pub fn single_line(text: &str) -> Result<(), String> {
    let valid = !text.contains(char::is_control);
    ensure(valid, format_args!("{text:?} has a control character; remove it"))
}

pub fn no_nul(text: &str) -> Result<(), String> {
    ensure(!text.contains('\0'), "has a NUL byte; remove it")
}

pub fn identifier(name: &str) -> Result<(), String> {
    let valid = name.len() <= 255
        && name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure(valid, format!("{name:?} must be letters, digits and _, not starting with a digit"))
}

pub fn label_key(key: &str) -> Result<(), String> {
    let (prefix, name) =
        key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    let valid = prefix.is_none_or(|prefix| object_name(prefix).is_ok())
        && !name.is_empty()
        && label_value(name).is_ok();
    ensure(valid, format!("{key:?} is not a label key such as example.com/role"))
}

pub fn label_value(value: &str) -> Result<(), String> {
    let valid = value.len() <= 63
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && value.trim_matches(['-', '_', '.']) == value;
    let message =
        format!("{value:?} is not a label value: up to 63 letters, digits and inner - _ .");
    ensure(valid, message)
}

pub fn object_name(name: &str) -> Result<(), String> {
    let part = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
    };
    let valid = name.len() <= 253 && name.split('.').all(part);
    let message =
        format!("{name:?} is not an object name: use lowercase letters, digits and inner - .");
    ensure(valid, message)
}

/// Checks a name, which must start with a letter or digit so that no program takes it for an option.
pub(super) fn word(text: &str, punctuation: &str, expected: &str) -> Result<(), String> {
    let valid = text.len() <= 255
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c));
    ensure(valid, format!("{text:?} is not {expected}"))
}
