//! Masks secrets in text that is about to leave a host.

use std::{collections::BTreeSet, ops::Range, sync::OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use crate::{cut::tail, decoded::Decoded};

/// The marker that starts a text whose beginning was dropped before a [`Redactor`] saw it.
pub const CUT: &str = "[the start is cut off]\n";

const MASK: &str = "[secret]";
/// A URL's parameter is masked if its name has one of these words.
const CREDENTIAL_WORDS: [&str; 7] = ["auth", "credential", "key", "pass", "secret", "sig", "token"];
/// Secrets shorter than this are not masked, because they would match ordinary text everywhere.
const MIN_BYTES: usize = 4;
/// The shortest value that is masked on its own, from a secret's line such as `password=VALUE`.
const MIN_VALUE_BYTES: usize = 6;
/// The shortest fragment of a long secret that is masked.
const MIN_FRAGMENT_BYTES: usize = 32;
/// The search automaton holds only samples of this length, so that large secrets need little memory.
const SAMPLE_BYTES: usize = MIN_FRAGMENT_BYTES / 2;
/// Samples are spread further apart if there would be more than about this many.
const MAX_SAMPLES: usize = 4096;
/// How many bytes are dropped beside a cut, which may have left a fragment too short to recognize.
const DROPPED_AT_CUT: usize = 4 * MIN_FRAGMENT_BYTES;

/// Masks every byte that belongs to any secret, whether the secret appears as it is or encoded.
#[derive(Default)]
pub struct Redactor {
    secrets: Vec<Vec<u8>>,
    /// The search index. Building it is put off until the first use, which a converged host never reaches.
    index: OnceLock<Option<Index>>,
}

struct Index {
    pieces: Vec<Vec<u8>>,
    /// For each pattern of `finder`, the index of its piece and its offset in that piece.
    samples: Vec<(usize, usize)>,
    finder: AhoCorasick,
}

impl Redactor {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let distinct = BTreeSet::from_iter(secrets);
        Self { secrets: distinct.into_iter().map(<[u8]>::to_vec).collect(), index: OnceLock::new() }
    }

    /// Returns the first `limit` bytes at most, with secrets masked.
    pub fn redact_start(&self, text: &str, limit: usize) -> String {
        if text.len() <= limit {
            return self.redact(text);
        }
        let shown = self.redact(&text[..text.floor_char_boundary(limit)]);
        let end = shown.floor_char_boundary(shown.len().saturating_sub(DROPPED_AT_CUT));
        format!("{}...", &shown[..end])
    }

    /// Returns the last `limit` bytes at most, with secrets masked.
    pub fn redact_end(&self, text: &str, limit: usize) -> String {
        let mark = if text.len() > limit { CUT } else { "" };
        self.redact(&format!("{mark}{}", tail(text, limit)))
    }

    pub fn redact(&self, text: &str) -> String {
        without_url_credentials(without_password_lines(self.without_secrets(text)))
    }

    fn without_secrets(&self, text: &str) -> String {
        if self.secrets.is_empty() || text.is_empty() {
            return text.to_owned();
        }
        let Some(index) = self.index.get_or_init(|| Index::new(&self.secrets)) else {
            // The secrets can't be searched for, so no text is safe to show.
            return MASK.to_owned();
        };
        // Collect the ranges to hide, each with its replacement.
        let mut hidden = Vec::new();
        Decoded::each(text, |decoded| {
            hidden.extend(index.find(&decoded.bytes).map(|found| (decoded.source(found), MASK)));
        });
        for (at, _) in text.match_indices(CUT) {
            hidden.push((at + CUT.len()..at + CUT.len() + DROPPED_AT_CUT, ""));
        }
        hidden.sort_by_key(|(range, _)| range.start);

        let (mut shown, mut done) = (String::new(), 0);
        for (range, replacement) in hidden {
            shown += &text[done..text.floor_char_boundary(range.start).max(done)];
            let is_masked = range.start <= done && done > 0 && shown.ends_with(MASK);
            if range.end > done && !is_masked {
                shown += replacement;
            }
            done = text.ceil_char_boundary(range.end).max(done);
        }
        shown + &text[done..]
    }
}

/// Masks `password=` lines. A failing program may print the host's settings, as dnf does for a repository.
fn without_password_lines(text: String) -> String {
    if !text.contains("password") {
        return text;
    }
    let masked = |line: &str| match line.find([':', '=']).map(|at| line.split_at(at + 1)) {
        Some((key, value))
            if ["password", "proxy_password"].contains(&key[..key.len() - 1].trim())
                && !value.trim().is_empty() =>
        {
            format!("{key} {MASK}{}", &value[value.trim_end().len()..])
        }
        _ => line.to_owned(),
    };
    text.split_inclusive('\n').map(masked).collect()
}

/// Masks the credentials in each URL. A host's repositories may have some that no config knows of.
fn without_url_credentials(text: String) -> String {
    let Some((start, urls)) = text.split_once("://") else { return text };
    let masked = urls.split("://").map(|rest| {
        let is_end = |it: char| it.is_whitespace() || "\"'<>".contains(it);
        let (url, after) = rest.split_at(rest.find(is_end).unwrap_or(rest.len()));
        let (address, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let (authority, path) = address.split_at(address.find('/').unwrap_or(address.len()));
        let segments = path.split('/').map(|it| if looks_like_token(it) { MASK } else { it });
        let path = Vec::from_iter(segments).join("/");
        let address = match authority.rfind('@') {
            Some(at) => format!("{MASK}{}{path}", &authority[at..]),
            None => format!("{authority}{path}"),
        };
        let parameter = |it: &str| match it.split_once('=') {
            Some((key, _)) if CREDENTIAL_WORDS.iter().any(|it| key.to_lowercase().contains(it)) => {
                format!("{key}={MASK}")
            }
            _ => it.to_owned(),
        };
        address + &Vec::from_iter(query.split('&').map(parameter)).join("&") + after
    });
    Vec::from_iter([start.to_owned()].into_iter().chain(masked)).join("://")
}

/// Some vendors put a customer's token into the path of a repository, as random letters or as a UUID.
fn looks_like_token(segment: &str) -> bool {
    let has = |kind: fn(&u8) -> bool| segment.as_bytes().iter().any(kind);
    let is_uuid = segment.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    is_uuid
        || (segment.len() >= 16
            && !has(|it| !it.is_ascii_alphanumeric())
            && has(u8::is_ascii_uppercase)
            && has(u8::is_ascii_lowercase))
}

impl Index {
    fn new(secrets: &[Vec<u8>]) -> Option<Self> {
        let mut pieces = BTreeSet::new();
        for secret in secrets {
            pieces.extend(pieces_of(secret));
            // A command's output reaches us with its invalid UTF-8 replaced.
            if str::from_utf8(secret).is_err() {
                pieces.extend(pieces_of(String::from_utf8_lossy(secret).as_bytes()));
            }
        }
        let pieces = Vec::from_iter(pieces);
        let stride = SAMPLE_BYTES.max(pieces.iter().map(Vec::len).sum::<usize>() / MAX_SAMPLES);
        let (mut samples, mut patterns) = (Vec::new(), Vec::new());
        for (number, piece) in pieces.iter().enumerate() {
            let last = piece.len().saturating_sub(SAMPLE_BYTES);
            let sample = |offset: usize| &piece[offset..piece.len().min(offset + SAMPLE_BYTES)];
            let mut seen = BTreeSet::new();
            let inner = (0..last).step_by(stride).filter(|offset| seen.insert(sample(*offset)));
            for offset in inner.chain([last]) {
                samples.push((number, offset));
                patterns.push(sample(offset));
            }
        }
        let kind = Some(AhoCorasickKind::NoncontiguousNFA);
        let finder = AhoCorasick::builder().kind(kind).build(patterns).ok()?;
        Some(Self { pieces, samples, finder })
    }

    /// Finds each whole piece of a secret, and each long fragment of a piece. The ranges may overlap.
    fn find<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        let mut previous = (usize::MAX, 0);
        self.finder.find_overlapping_iter(text).filter_map(move |found| {
            let (number, offset) = self.samples[found.pattern().as_usize()];
            // The samples of one occurrence follow each other, and all lead to the same range.
            let occurrence = (number, found.start().wrapping_sub(offset));
            let (piece, at) = (&self.pieces[number], found.start());
            if previous == occurrence && offset + found.len() < piece.len() {
                return None;
            }
            let before = common(text[..at].iter().rev(), piece[..offset].iter().rev());
            let after = common(text[at..].iter(), piece[offset..].iter());
            if before + after < piece.len().min(MIN_FRAGMENT_BYTES) {
                return None;
            }
            // After a difference, a later sample may begin another fragment.
            previous = if offset + after == piece.len() { occurrence } else { (usize::MAX, 0) };
            Some(at - before..at + after)
        })
    }
}

fn common<'a>(one: impl Iterator<Item = &'a u8>, other: impl Iterator<Item = &'a u8>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}

/// Returns the pieces of a secret that a program may print: the whole secret, each line, and each value.
fn pieces_of(secret: &[u8]) -> Vec<Vec<u8>> {
    let lines = secret.split(|byte| matches!(byte, b'\n' | b'\r'));
    let values = lines.clone().flat_map(values_of).filter(|it| it.len() >= MIN_VALUE_BYTES);
    let all = lines.chain([secret]).map(<[u8]>::trim_ascii).chain(values);
    all.filter(|piece| piece.len() >= MIN_BYTES).map(<[u8]>::to_vec).collect()
}

/// Returns the value that a line sets, each JSON string value on the line, and the password of a URL.
fn values_of(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let parts = line.split(|byte| *byte == b'"');
    let pairs = parts.clone().zip(parts.skip(1));
    let strings = pairs.filter(|(before, _)| before.trim_ascii() == b":").map(|(_, value)| value);
    value_of(line).into_iter().chain(strings).chain(url_password(line))
}

/// Returns the text after the first `=` or `:`, without the quotes around it.
fn value_of(line: &[u8]) -> Option<&[u8]> {
    let value = &line[line.iter().position(|byte| matches!(byte, b'=' | b':'))? + 1..];
    let is_content = |byte: &u8| !b" \t\"',;".contains(byte);
    Some(&value[value.iter().position(is_content)?..=value.iter().rposition(is_content)?])
}

fn url_password(line: &[u8]) -> Option<&[u8]> {
    let (credentials, _) = str::from_utf8(line).ok()?.split_once("://")?.1.split_once('@')?;
    Some(credentials.split_once(':')?.1.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(secrets: &[&str], text: &str) -> String {
        Redactor::new(secrets.iter().map(|it| it.as_bytes())).redact(text)
    }

    fn long_secret() -> String {
        (0..2000).map(|number| format!("{:x}", number * 7919)).collect()
    }

    #[test]
    fn secrets_that_overlap_are_masked_as_one() {
        assert_eq!(redact(&["shop", "shop-Xk29"], "a shop-Xk29 b shop"), "a [secret] b [secret]");
        assert_eq!(redact(&["abcdef", "defghi"], "abcdefghi!"), "[secret]!");
        assert_eq!(redact(&["abab"], "é ababab é"), "é [secret] é");
        assert_eq!(redact(&["abc", ""], "abc"), "abc");
    }

    #[test]
    fn a_line_and_the_value_that_it_sets_are_masked() {
        let secrets = ["USER=app\r\nPASSWORD=\"hunter22\"\r\n"];
        assert_eq!(redact(&secrets, "USER=app, app:hunter22"), "[secret], app:[secret]");
        let secrets =
            [r#"{"auths": {"name": "app", "password":"hunter22"}}"#, "db://a:hunter33@b/c"];
        assert_eq!(redact(&secrets, "password hunter22 hunter33"), "password [secret] [secret]");
    }

    #[test]
    fn the_credentials_of_a_url_are_masked_even_if_no_config_has_them() {
        let text = "'http://bob:p@ss@mirror/a@b?arch=x&Token=abc' https://t0ken:@m, file:///c?d";
        let shown =
            "'http://[secret]@mirror/a@b?arch=x&Token=[secret]' https://[secret]@m, file:///c?d";
        assert_eq!([redact(&[], text), redact(&[], shown)], [shown; 2]);
        let text = "https://m/aB3dEf6hIj9lMn0p/0a1b2c3d-0000-4000-8000-123456789abc/bookworm-security/InRelease";
        assert_eq!(redact(&[], text), "https://m/[secret]/[secret]/bookworm-security/InRelease");
    }

    #[test]
    fn encodings_are_seen_through() {
        for encoded in [
            "p%40ss%20w%2Frd%3F%3E%22~",
            "p%40ss+w/rd%3f%3e%22%7e",
            r#"p@ss w\/rd?\u003e\"~"#,
            "cEBzcyB3L3JkPz4ifg",
            "cEBzcyB3\nL3JkPz4ifg",
            "7040737320772f72643f3e227e",
        ] {
            assert_eq!(redact(&["p@ss w/rd?>\"~"], &format!("<{encoded}>")), "<[secret]>");
        }
        // These are "a:" and "ab:" before the secret, as in a Basic header.
        for encoded in
            ["YTo/Pz8+Pj4/Pz8=", "YTo_Pz8-Pj4_Pz8", "YTo%2FPz8%2BPj4%2FPz8", "YWI6Pz8/Pj4+Pz8/"]
        {
            let shown = redact(&["???>>>???"], encoded);
            assert!(shown.contains(MASK) && !shown.contains('P'), "{shown}");
        }
    }

    #[test]
    fn fragments_of_a_long_secret_are_masked() {
        let secret = long_secret();
        let text = format!("<{}> <{}>", &secret[101..141], &secret[3000..]);
        assert_eq!(redact(&[&secret], &text), "<[secret]> <[secret]>");
        assert_eq!(redact(&[&"x".repeat(500)], &"x".repeat(700)), MASK);
    }

    #[test]
    fn no_cut_leaves_a_part_of_a_secret() {
        let (secret, rest) = (long_secret(), "-".repeat(200));
        let redactor = Redactor::new([secret.as_bytes()]);
        for kept in (1..200).chain([4096]) {
            let shown = redactor.redact(&format!("{CUT}{}{rest}", &secret[secret.len() - kept..]));
            let left = shown.replace(CUT, "").replace(MASK, "");
            assert!(!left.is_empty() && left.bytes().all(|it| it == b'-'), "{kept}: {shown}");
            let shown = redactor.redact_start(&format!("{rest}{secret}"), rest.len() + kept);
            assert!(shown.bytes().all(|it| b"-.".contains(&it)), "{kept}: {shown}");
        }
    }
}
