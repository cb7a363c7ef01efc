//! Values that must be strings in YAML, so that a bare `0644` is refused and not read as a number.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Implements serde through `FromStr` and `Display`, and a schema of one string pattern.
macro_rules! strict_string {
    ($name:ident, $expecting:literal, $pattern:literal, $max_length:literal) => {
        impl $name {
            fn refusal(text: &str) -> String {
                format!("{text:?} is not {}", $expecting)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match serde_json::Value::deserialize(deserializer)? {
                    serde_json::Value::String(text) if text.len() > $max_length => Err(de::Error::custom(Self::refusal(&text))),
                    serde_json::Value::String(text) => text.parse().map_err(de::Error::custom),
                    _ => Err(de::Error::custom(concat!("must be in quotes: ", $expecting))),
                }
            }
        }

        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({
                    "type": "string",
                    "maxLength": $max_length,
                    "x-kubernetes-validations": [{
                        "rule": concat!("self.matches('", $pattern, "')"),
                        "message": concat!("must be ", $expecting),
                    }],
                })
            }
        }
    };
}

/// A span of whole seconds, written like `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration(pub std::time::Duration);

strict_string!(Duration, "a duration such as \"90s\" or \"1h30m\"", "^([0-9]{1,6}[hms])+$", 32);

impl Duration {
    pub const fn from_secs(seconds: u64) -> Self {
        Self(std::time::Duration::from_secs(seconds))
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let seconds = |part: &str| {
            let unit = match part.chars().next_back()? {
                'h' => 3600,
                'm' => 60,
                's' => 1,
                _ => return None,
            };
            Some(u64::from(digits(&part[..part.len() - 1], 1..=6, 10)?) * unit)
        };
        match text.split_inclusive(['h', 'm', 's']).map(seconds).sum() {
            Some(total) if !text.is_empty() => Ok(Self::from_secs(total)),
            _ => Err(Self::refusal(text)),
        }
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.0.as_secs();
        if total == 0 {
            return f.write_str("0s");
        }
        // A part has at most six digits, so more hours are written as several parts that parse again.
        let mut hours = total / 3600;
        while hours > 0 {
            write!(f, "{}h", hours.min(999_999))?;
            hours = hours.saturating_sub(999_999);
        }
        [(total / 60 % 60, 'm'), (total % 60, 's')]
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, unit)| write!(f, "{count}{unit}"))
    }
}

/// The twelve permission bits of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileMode(pub u32);

strict_string!(FileMode, "an octal mode such as \"0644\"", "^[0-7]{3,4}$", 16);

impl FromStr for FileMode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        digits(text, 3..=4, 8).map(Self).ok_or_else(|| Self::refusal(text))
    }
}

impl fmt::Display for FileMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04o}", self.0)
    }
}

/// A wall-clock time, written `HH:MM`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimeOfDay(pub jiff::civil::Time);

strict_string!(
    TimeOfDay,
    "a 24-hour time such as \"22:00\"",
    "^([01][0-9]|2[0-3]):[0-5][0-9]$",
    16
);

impl FromStr for TimeOfDay {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let part = |text: &str| i8::try_from(digits(text, 2..=2, 10)?).ok();
        text.split_once(':')
            .and_then(|(hour, minute)| {
                jiff::civil::Time::new(part(hour)?, part(minute)?, 0, 0).ok()
            })
            .map(Self)
            .ok_or_else(|| Self::refusal(text))
    }
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}", self.0.hour(), self.0.minute())
    }
}

/// A calendar day, written `YYYY-MM-DD`. Some YAML tools add `T00:00:00Z` to a bare date, so that is accepted too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Date(pub jiff::civil::Date);

strict_string!(
    Date,
    "a date such as \"2027-12-20\"",
    "^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])(T00:00:00Z)?$",
    32
);

impl FromStr for Date {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let day = text.strip_suffix("T00:00:00Z").unwrap_or(text);
        let date = day.parse::<jiff::civil::Date>().ok();
        let plain = date.filter(|date| date.year() >= 0 && date.to_string() == day);
        plain.map(Self).ok_or_else(|| Self::refusal(text))
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Parses a number with a limited count of digits. Unlike `from_str_radix`, this accepts no sign.
fn digits(text: &str, length: std::ops::RangeInclusive<usize>, radix: u32) -> Option<u32> {
    let plain = length.contains(&text.len()) && text.chars().all(|c| c.is_digit(radix));
    if plain { u32::from_str_radix(text, radix).ok() } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_add_their_parts_and_print_in_one_form() {
        for (written, canonical) in
            [("90s", "1m30s"), ("1h30m", "1h30m"), ("60m", "1h"), ("0s", "0s")]
        {
            assert_eq!(written.parse::<Duration>().unwrap().to_string(), canonical);
        }
        let longest: Duration = "999999h999999h".parse().unwrap();
        assert_eq!(longest.to_string().parse(), Ok(longest));
    }

    #[test]
    fn malformed_scalars_are_refused() {
        for text in ["", "10", "1d", "-1s", "+1s", "1.5h", "s", "1 s", "5ms", "1é"] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
        for text in ["", "64", "0648", "+644", "u+x", "00644"] {
            assert!(text.parse::<FileMode>().is_err(), "{text}");
        }
        for text in ["24:00", "9:00", "22:60", "2200", "+1:00"] {
            assert!(text.parse::<TimeOfDay>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_date_is_a_real_day_with_no_time() {
        for text in ["2028-02-29", "2028-02-29T00:00:00Z"] {
            assert_eq!(text.parse::<Date>().unwrap().to_string(), "2028-02-29");
        }
        for text in ["2027-02-29", "2027-1-3", "20271220", "12-20", "2027-12-20T18:00:00Z"] {
            assert!(text.parse::<Date>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_unquoted_mode_is_refused_with_the_fix() {
        let error = serde_json::from_str::<FileMode>("420").unwrap_err().to_string();
        assert!(error.starts_with("must be in quotes: an octal mode such as \"0644\""), "{error}");
    }
}
