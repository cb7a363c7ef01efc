//! Password ageing. PAM applies it to key logins too, even if the account has no password.

use std::fmt;

use super::{
    account::{Field, Fields, value},
    database::Record,
};
use crate::{host::Host, kinds::procedure::Run};

const SECONDS_A_DAY: i64 = 86_400;
/// The shadow tools treat a maximum age of this many days or more as "never".
const NEVER: i64 = 10_000;

/// The day of the last change, then the minimum age, maximum age, warning and inactivity in days.
#[derive(Clone, Copy)]
pub struct Ageing([Option<i64>; 5]);

/// Returns the current day, counted from 1970.
pub fn today(host: &dyn Host) -> i64 {
    host.now().wall.as_second() / SECONDS_A_DAY
}

/// Returns the account's expiry day, if that day has come.
pub fn past_expiry(fields: &Fields, today: i64) -> Option<i64> {
    value(fields, Field::Expiry).parse().ok().filter(|day| (0..=today).contains(day))
}

impl Ageing {
    pub fn of_shadow(shadow: Record<'_>) -> Self {
        Self(std::array::from_fn(|index| days(shadow.field(index + 2))))
    }

    pub fn of(fields: &Fields) -> Self {
        let mut parts = value(fields, Field::Ageing).split(':');
        Self(std::array::from_fn(|_| parts.next().and_then(days)))
    }

    pub fn has_maximum(self) -> bool {
        self.0[2].is_some()
    }

    /// Whether a login must change the password first.
    pub fn has_expired(self, today: i64) -> bool {
        let [changed, _, maximum, ..] = self.0;
        changed == Some(0) || changed.zip(maximum).is_some_and(|(day, age)| today - day > age)
    }

    /// Whether the password expired so long ago that a login can no longer change it.
    pub fn is_inactive(self, today: i64) -> bool {
        let [changed, .., inactivity] = self.0;
        changed != Some(0) && inactivity.is_some_and(|days| self.has_expired(today - days))
    }

    /// Returns the same ageing, changed just enough that the password never expires.
    pub fn without_expiry(self, today: i64) -> Self {
        let [changed, minimum, maximum, warning, _] = self.0;
        if changed != Some(0) && maximum.is_none_or(|age| age >= NEVER) {
            return self;
        }
        let changed = if changed == Some(0) { Some(today) } else { changed };
        Self([changed, minimum, None, warning, None])
    }

    pub fn command(self, user: &str) -> Run {
        let values = self.0.map(|days| days.unwrap_or(-1).to_string());
        let options = ["-d", "-m", "-M", "-W", "-I"].into_iter().zip(&values);
        let options = options.flat_map(|(option, value)| [option, value]);
        Run::program(&Vec::from_iter(["chage"].into_iter().chain(options).chain([user])))
    }
}

impl fmt::Display for Ageing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|days| days.map(|it| it.to_string()).unwrap_or_default()).join(":"))
    }
}

fn days(text: &str) -> Option<i64> {
    text.parse::<u32>().ok().map(i64::from)
}
