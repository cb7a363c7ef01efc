use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::{Date, TimeOfDay};

/// A weekly span of time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MaintenanceWindow {
    /// The days on which the window opens, such as `[Sat, Sun]`. Default: every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7))]
    pub days: Vec<Day>,
    /// The time at which the window opens, in quotes, such as `"22:00"`.
    pub start: TimeOfDay,
    /// The time at which the window closes, in quotes. A time at or before `start` means the next day.
    pub end: TimeOfDay,
    /// An IANA time zone, such as `Europe/Berlin`. Default `UTC`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

impl MaintenanceWindow {
    pub fn zone(&self) -> Option<jiff::tz::TimeZone> {
        time_zone(self.time_zone.as_deref())
    }
}

/// A span of whole days on which no window is open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Freeze {
    /// The first frozen day, such as `2027-12-20`.
    pub from: Date,
    /// The last frozen day, such as `2028-01-03`. Changes resume when this day has ended.
    pub until: Date,
    /// An IANA time zone, such as `Europe/Berlin`. Default: that of the first maintenance window, or else `UTC`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

impl Freeze {
    pub fn zone(&self, windows: &[MaintenanceWindow]) -> Option<jiff::tz::TimeZone> {
        let of_windows = || windows.first()?.time_zone.as_deref();
        time_zone(self.time_zone.as_deref().or_else(of_windows))
    }
}

/// Returns UTC if there is no name, and `None` if the name is unknown.
pub fn time_zone(name: Option<&str>) -> Option<jiff::tz::TimeZone> {
    let zone = name.map_or(Ok(jiff::tz::TimeZone::UTC), jiff::tz::TimeZone::get);
    zone.ok().filter(|zone| !zone.is_unknown())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
    Monday,
    Tuesday,
    Wednesday,
    Thursday,
    Friday,
    Saturday,
    Sunday,
}

impl Day {
    pub fn weekday(self) -> jiff::civil::Weekday {
        jiff::civil::Weekday::Monday.wrapping_add(self as i64 % 7)
    }
}
