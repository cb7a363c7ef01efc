//! A password hash as /etc/shadow has it. See crypt(5).

/// The prefix of each method, and the length of the checksum that ends its hashes. DES is left out,
/// because its hashes look like plain passwords.
const METHODS: [(&str, usize); 9] = [
    ("y", 43),
    ("gy", 43),
    ("7", 43),
    ("2a", 53),
    ("2b", 53),
    ("2y", 53),
    ("6", 86),
    ("5", 43),
    ("1", 22),
];
const MAX_BYTES: usize = 384;

/// Returns the hash without the line break at its end. The error never quotes the value.
pub fn parse(bytes: &[u8]) -> Result<String, String> {
    let hash = str::from_utf8(bytes).unwrap_or_default().trim_end_matches(['\r', '\n']);
    let fault = if hash.contains(['\r', '\n']) {
        "has more than one line"
    } else if hash.contains(':') {
        "has a colon"
    } else if !is_hash(hash) {
        "is not a whole crypt hash"
    } else {
        return Ok(hash.to_owned());
    };
    Err(format!("{fault}; store only what `mkpasswd` or `openssl passwd -6` prints"))
}

fn is_hash(text: &str) -> bool {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "./$=+-_".contains(it);
    let parts = Vec::from_iter(text.split('$'));
    let ["", method, _, .., checksum] = parts[..] else { return false };
    let rounds = parts.iter().find_map(|it| it.strip_prefix("rounds="));
    let is_usual =
        |rounds: &str| rounds.parse().is_ok_and(|it: u32| (1000..1_000_000_000).contains(&it));
    text.len() <= MAX_BYTES
        && rounds.is_none_or(is_usual)
        && text.chars().all(is_allowed)
        && METHODS.contains(&(method, checksum.len()))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn only_one_whole_hash_is_accepted_and_no_error_quotes_the_value() {
        let sha = format!("$6$rounds=9000$salt${}", "a".repeat(86));
        let yescrypt = format!("$y$j9T$salt${}", "b".repeat(43));
        for hash in [&sha, &yescrypt, &format!("$2b$12${}", "c".repeat(53))] {
            assert_eq!(parse(format!("{hash}\r\n").as_bytes()).as_ref(), Ok(hash));
        }
        for bad in [
            "",
            "hunter2hunter",
            "$6$hunter2",
            &sha[..90],
            &sha.replace("9000", "10"),
            &format!("!{sha}"),
            &format!("{sha} "),
            &format!("hunter2:{sha}"),
            &format!("{sha}\n{sha}"),
        ] {
            let error = parse(bad.as_bytes()).unwrap_err();
            assert!(!error.contains("hunter2") && !error.contains("salt"), "{error}");
        }
    }
}
