//! The kernel shows a setting in a form of its own, which need not be the one that was written.

use super::files::Found;

/// Normalises a value as the kernel does: words are one space apart, and ranges are sorted and joined.
fn as_shown(text: &str) -> String {
    let spaced = text.split_whitespace().collect::<Vec<_>>().join(" ");
    joined_ranges(&spaced).unwrap_or(spaced)
}

/// Whether writing `wanted` to the setting `name` would change nothing, given that it shows `live`.
pub fn holds(name: &str, live: &str, wanted: &str) -> bool {
    let (live, wanted) = (words(name, live), words(name, wanted));
    // If fewer numbers are written than the setting has, the rest keep their values.
    let is_row = !wanted.is_empty() && live.iter().all(|word| number(word).is_some());
    live == wanted || (is_row && live.starts_with(&wanted))
}

/// A write-only file triggers an action and has no value. Not even root may read it.
pub fn is_write_only(found: &Found) -> bool {
    found.mode & 0o644 == 0o200
}

/// Turns what a setting shows into the value that would set it. For `always [never]`, that is `never`.
pub fn kernel_value(text: &str) -> String {
    let chosen = text.split_whitespace().find_map(|word| word.strip_prefix('[')?.strip_suffix(']'));
    chosen.map_or_else(|| as_shown(text), str::to_owned) + "\n"
}

fn words(name: &str, text: &str) -> Vec<String> {
    if ["_bitmap", "_default_mask", "rps_cpus", "xps_cpus"].iter().any(|end| name.ends_with(end)) {
        let groups = text.trim().split(',').map(|group| format!("{group:0>8}"));
        return vec![groups.collect::<String>().trim_start_matches('0').to_lowercase()];
    }
    let plain = |word: &str| number(word).map_or_else(|| word.to_owned(), |it| it.to_string());
    let mut words: Vec<String> = as_shown(text).split_whitespace().map(plain).collect();
    if name.ends_with("_allowed_congestion_control") {
        words.sort();
    }
    words
}

/// Parses a number as the kernel does, so `0x10`, `020` and `16` are equal.
fn number(word: &str) -> Option<i128> {
    match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => i128::from_str_radix(&word[2..], 16).ok(),
        [b'0', ..] => i128::from_str_radix(word, 8).ok(),
        _ => word.parse().ok(),
    }
}

/// Sorts and joins a list such as `30000-32767,9100,9101`. Returns `None` for any other text.
fn joined_ranges(text: &str) -> Option<String> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let end = |word: &str| word.trim().parse::<u32>().ok();
        Some((end(first)?, end(last)?)).filter(|(first, last)| first <= last)
    };
    let is_mask = text.split(',').any(|part| part.len() == 8 && !part.contains('-'));
    if !text.contains([',', '-']) || is_mask {
        return None;
    }
    let mut ranges: Vec<_> = text.split_terminator(',').map(range).collect::<Option<_>>()?;
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let touches = next.0 <= kept.1.saturating_add(1);
        kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
        touches
    });
    let shown = |(first, last): &(u32, u32)| {
        if first == last { first.to_string() } else { format!("{first}-{last}") }
    };
    Some(ranges.iter().map(shown).collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_holds_however_the_kernel_shows_it() {
        for (name, live, wanted) in [
            ("ports", "9100-9101,30000-32767\n", "30000-32767,9100,9101"),
            ("ports", "5-20", "10-20, 5-12,7,"),
            ("ports", "80", "80-80"),
            ("ports", "\n", ""),
            ("mode", "8\t16", "010 0X10"),
            ("printk", "4\t4\t1\t7", "4 4"),
            ("flow_limit_cpu_bitmap", "00000000,0000000f", "F"),
            ("tcp_allowed_congestion_control", "reno cubic", "cubic reno"),
            ("rt_runtime_us", "-1", "-1"),
        ] {
            assert!(holds(name, live, wanted), "{live:?} {wanted:?}");
        }
    }

    #[test]
    fn kernel_values_compare_by_meaning() {
        assert_eq!(kernel_value("always madvise [never]\n"), kernel_value("never"));
        assert_eq!(kernel_value("1024\t65000\n"), kernel_value("1024  65000"));
    }

    #[test]
    fn a_different_value_never_holds() {
        for (name, live, wanted) in [
            ("ports", "9100-9102", "9100,9101"),
            ("ports", "9100,9102", "9100"),
            ("ports", "80", ""),
            ("printk", "4 4", "4 4 1"),
            ("range", "1 2", "2 1"),
            ("core_pattern", "|/bin/a %p", "|/bin/a"),
            ("flow_limit_cpu_bitmap", "1,00000000", "10"),
        ] {
            assert!(!holds(name, live, wanted), "{live:?} {wanted:?}");
        }
    }
}
