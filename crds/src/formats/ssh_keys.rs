//! Lines of an `authorized_keys` file.

use ssh_key::PublicKey;

use super::decode;

pub const NO_KEY: &str = "has no key, so `exclusiveKeys` would remove every key of the user. Add a key. If the user is to have none, keep `exclusiveKeys` and drop this field";

/// The options that sshd knows. sshd ignores a line that has any other option.
const OPTIONS: &str = "agent-forwarding cert-authority command environment expiry-time from permitlisten permitopen port-forwarding principals pty restrict touch-required tunnel user-rc verify-required x11-forwarding";

/// The parts of one line that decide whether sshd accepts the key.
pub struct Details<'a> {
    /// The key's type, such as `ssh-ed25519`.
    pub kind: &'a str,
    pub data: &'a str,
    pub rsa_bits: Option<u32>,
    /// True if the key signs certificates, and is not used to log in.
    pub is_authority: bool,
    pub unknown_option: Option<&'a str>,
}

impl<'a> Details<'a> {
    pub fn of(line: &'a str) -> Option<Self> {
        let (kind, data) = fields(line)?;
        let key = PublicKey::from_openssh(&format!("{kind} {data}")).ok()?;
        let options = split(line, |c| c.is_ascii_whitespace()).next().filter(|it| *it != kind);
        let options = options.into_iter().flat_map(|it| split(it, |c| c == ','));
        let names = Vec::from_iter(options.filter_map(|it| it.split('=').next()));
        let is_known = |name: &str| {
            let name = name.to_lowercase();
            OPTIONS.split(' ').any(|it| it == name.strip_prefix("no-").unwrap_or(&name))
        };
        Some(Self {
            kind,
            data,
            rsa_bits: key.key_data().rsa().map(|rsa| rsa.key_size()),
            is_authority: names.iter().any(|it| it.eq_ignore_ascii_case("cert-authority")),
            unknown_option: names.into_iter().find(|it| !is_known(it)),
        })
    }
}

/// Returns the lines that hold keys. Any other line must be blank or a comment.
pub fn parse(bytes: &[u8]) -> Result<Vec<String>, String> {
    let text = decode(bytes)?;
    if text.contains("PRIVATE KEY") {
        return Err("has a private key; give the public one, from its .pub file".into());
    }
    let lines = (1..).zip(text.lines().map(str::trim));
    let checked = |(number, line): (usize, &str)| {
        let is_key =
            |(kind, data): (&str, &str)| PublicKey::from_openssh(&format!("{kind} {data}")).is_ok();
        match fields(line).is_some_and(is_key)
            && !line.contains(|c: char| c.is_control() && c != '\t')
        {
            true => Ok(line.to_owned()),
            false => Err(format!(
                "line {number} is not a whole SSH public key, such as `ssh-ed25519 AAAA... name`; copy it again, on one line"
            )),
        }
    };
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).map(checked).collect()
}

/// Returns the line's key in base64, without its options and comment.
pub fn data(line: &str) -> Option<&str> {
    fields(line.trim()).map(|(_, data)| data)
}

/// Splits at separators that are outside double quotes, and skips empty parts.
fn split(text: &str, is_separator: fn(char) -> bool) -> impl Iterator<Item = &str> {
    let (mut in_quotes, mut is_escaped) = (false, false);
    let parts = text.split(move |c: char| {
        in_quotes ^= c == '"' && !is_escaped;
        is_escaped = c == '\\';
        is_separator(c) && !in_quotes
    });
    parts.filter(|it| !it.is_empty())
}

fn fields(line: &str) -> Option<(&str, &str)> {
    let words = Vec::from_iter(split(line, |c| c.is_ascii_whitespace()).take(3));
    let pair = words.windows(2).find(|pair| pair[1].starts_with("AAAA"))?;
    (!line.starts_with('#')).then(|| (pair[0], pair[1]))
}
