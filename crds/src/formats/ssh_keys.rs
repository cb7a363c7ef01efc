//! Lines of an `authorized_keys` file.

use ssh_key::PublicKey;

use super::decoded;

/// Its lines, without comments and blank ones.
pub fn parse(bytes: &[u8]) -> Result<Vec<String>, String> {
    let text = decoded(bytes);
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

/// The key itself, in base64, whatever options and comment it has.
pub fn data(line: &str) -> Option<&str> {
    fields(line.trim()).map(|(_, data)| data)
}

fn fields(line: &str) -> Option<(&str, &str)> {
    let (mut in_quotes, mut is_escaped) = (false, false);
    let parts = line.split(|c: char| {
        in_quotes ^= c == '"' && !is_escaped;
        is_escaped = c == '\\';
        c.is_ascii_whitespace() && !in_quotes
    });
    let words = Vec::from_iter(parts.filter(|it| !it.is_empty()).take(3));
    let pair = words.windows(2).find(|pair| pair[1].starts_with("AAAA"))?;
    (!line.starts_with('#')).then(|| (pair[0], pair[1]))
}
