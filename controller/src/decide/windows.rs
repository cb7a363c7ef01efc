//! Maintenance windows and freezes follow the wall clock of their zone, through any change of daylight saving.

use hostconfig_crds::host_config::{Freeze, HostConfigSpec, MaintenanceWindow};
use jiff::{Timestamp, civil::Weekday, tz::TimeZone};

use super::clock::Clock;

/// A weekly window opens within this many days, even if daylight saving skips one opening.
const DAYS_AHEAD: usize = 16;

/// Whether a window is open and no freeze is in force.
pub fn allow(spec: &HostConfigSpec, clock: &Clock) -> bool {
    let open = freeze_at(spec, clock.now).is_none() && is_any_open(spec, clock.now);
    if !open && let Ok(minute) = Timestamp::from_second((clock.now.as_second() / 60 + 1) * 60) {
        clock.wake_at(minute);
    }
    open
}

/// Says until when a change waits, and because of which field, as in "until 2028-01-04T00:00:00Z, when ...".
pub fn describe_wait(spec: &HostConfigSpec, now: Timestamp) -> String {
    let event = match (freeze_at(spec, now), spec.maintenance_windows.is_empty()) {
        (None, _) => "the next of spec.maintenanceWindows opens",
        (Some(_), true) => "spec.freezes has ended",
        (Some(_), false) => "spec.freezes has ended and one of spec.maintenanceWindows is open",
    };
    match next_opening(spec, now) {
        Some(time) => format!("until {time}, when {event}"),
        None => format!("until {event}"),
    }
}

fn next_opening(spec: &HostConfigSpec, mut time: Timestamp) -> Option<Timestamp> {
    // Each turn either leaves a freeze for good, or reaches an open window.
    loop {
        time = match freeze_at(spec, time) {
            Some((freeze, zone)) => {
                let midnight = freeze.until.0.tomorrow().ok()?.at(0, 0, 0, 0);
                zone.to_ambiguous_timestamp(midnight).later().ok()?
            }
            None if is_any_open(spec, time) => return Some(time),
            None => spec.maintenance_windows.iter().filter_map(|it| opens_after(it, time)).min()?,
        };
    }
}

fn freeze_at(spec: &HostConfigSpec, now: Timestamp) -> Option<(&Freeze, TimeZone)> {
    spec.freezes.iter().find_map(|freeze| {
        let zone = freeze.zone(&spec.maintenance_windows).unwrap_or(TimeZone::UTC);
        let today = zone.to_datetime(now).date();
        (freeze.from.0..=freeze.until.0).contains(&today).then_some((freeze, zone))
    })
}

/// A window opens at its start, or when the clocks change to a time inside the window.
fn opens_after(window: &MaintenanceWindow, now: Timestamp) -> Option<Timestamp> {
    let zone = window.zone()?;
    let days = std::iter::successors(Some(zone.to_datetime(now).date()), |day| day.tomorrow().ok());
    let starts = days.take(DAYS_AHEAD).flat_map(|day| {
        let start = || zone.to_ambiguous_timestamp(day.to_datetime(window.start.0));
        [start().earlier(), start().later()].into_iter().flatten()
    });
    let clock_change = zone.following(now).next().map(|change| change.timestamp());
    starts.chain(clock_change).filter(|time| *time > now && is_open(window, *time)).min()
}

fn is_any_open(spec: &HostConfigSpec, now: Timestamp) -> bool {
    let windows = &spec.maintenance_windows;
    windows.is_empty() || windows.iter().any(|window| is_open(window, now))
}

fn is_open(window: &MaintenanceWindow, now: Timestamp) -> bool {
    let Some(zone) = window.zone() else { return false };
    let local = zone.to_datetime(now);
    let (start, end, time, today) = (window.start.0, window.end.0, local.time(), local.weekday());
    let opens_on = |day: Weekday| {
        window.days.is_empty() || window.days.iter().any(|listed| listed.weekday() == day)
    };
    if start < end {
        opens_on(today) && (start..end).contains(&time)
    } else {
        (opens_on(today) && time >= start) || (opens_on(today.previous()) && time < end)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The moments in the four days from `from` at which the window opens or closes.
    fn edges(window: Value, from: &str) -> Vec<String> {
        let window = serde_json::from_value(window).unwrap();
        let from: Timestamp = from.parse().unwrap();
        let at = |minute: i64| Timestamp::from_second(from.as_second() + minute * 60).unwrap();
        assert!(!is_open(&window, from));
        (1..4 * 24 * 60)
            .filter(|&minute| is_open(&window, at(minute)) != is_open(&window, at(minute - 1)))
            .map(|minute| at(minute).strftime("%a %H:%M").to_string())
            .collect()
    }

    fn berlin(day: &str, start: &str, end: &str) -> Value {
        json!({"days": [day], "start": start, "end": end, "timeZone": "Europe/Berlin"})
    }

    const BEFORE_SPRING: &str = "2026-03-27T00:00:00Z";
    const BEFORE_AUTUMN: &str = "2026-10-23T00:00:00Z";

    #[test]
    fn a_window_across_midnight_belongs_to_the_day_that_it_opens_on() {
        let window = json!({"days": ["Sun"], "start": "22:00", "end": "02:00"});
        assert_eq!(edges(window, BEFORE_SPRING), ["Sun 22:00", "Mon 02:00"]);
    }

    #[test]
    fn equal_ends_make_a_whole_day() {
        let window = json!({"days": ["Saturday"], "start": "00:00", "end": "00:00"});
        assert_eq!(edges(window, BEFORE_SPRING), ["Sat 00:00", "Sun 00:00"]);
    }

    #[test]
    fn days_are_those_of_the_zone() {
        let window =
            json!({"days": ["Sun"], "start": "01:00", "end": "02:00", "timeZone": "Asia/Kolkata"});
        assert_eq!(edges(window, BEFORE_SPRING), ["Sat 19:30", "Sat 20:30"]);
    }

    #[test]
    fn a_night_is_an_hour_shorter_in_spring_and_longer_in_autumn() {
        let night = || berlin("Sat", "22:00", "04:00");
        assert_eq!(edges(night(), BEFORE_SPRING), ["Sat 21:00", "Sun 02:00"]);
        assert_eq!(edges(night(), BEFORE_AUTUMN), ["Sat 20:00", "Sun 03:00"]);
    }

    #[test]
    fn skipped_times_never_open_and_repeated_times_open_twice() {
        assert_eq!(
            edges(berlin("Sun", "02:30", "03:30"), BEFORE_SPRING),
            ["Sun 01:00", "Sun 01:30"]
        );
        assert_eq!(edges(berlin("Sun", "02:00", "02:30"), BEFORE_SPRING), [""; 0]);
        assert_eq!(
            edges(berlin("Sun", "02:00", "02:30"), BEFORE_AUTUMN),
            ["Sun 00:00", "Sun 00:30", "Sun 01:00", "Sun 01:30"]
        );
    }

    #[test]
    fn an_unknown_zone_never_opens() {
        let window = json!({"start": "00:00", "end": "00:00", "timeZone": "Mars/Olympus"});
        assert_eq!(edges(window, BEFORE_SPRING), [""; 0]);
    }

    #[test]
    fn a_freeze_covers_both_of_its_days_in_its_own_zone_or_else_that_of_the_windows() {
        let tokyo = json!([{"start": "00:00", "end": "00:00", "timeZone": "Asia/Tokyo"}]);
        for (windows, zone, first, end) in [
            (json!([]), None, "2027-12-20T00:00:00Z", "2028-01-04T00:00:00Z"),
            (tokyo.clone(), None, "2027-12-19T15:00:00Z", "2028-01-03T15:00:00Z"),
            (tokyo, Some("America/Lima"), "2027-12-20T05:00:00Z", "2028-01-04T05:00:00Z"),
        ] {
            let freeze = json!({"from": "2027-12-20", "until": "2028-01-03", "timeZone": zone});
            let spec = json!({"maintenanceWindows": windows, "freezes": [freeze]});
            let spec = serde_json::from_value(spec).unwrap();
            let [first, end] = [first, end].map(|it| it.parse::<Timestamp>().unwrap());
            let second = std::time::Duration::from_secs(1);
            let open = [first - second, first, end - second, end];
            assert_eq!(
                open.map(|time| allow(&spec, &Clock::new(time))),
                [true, false, false, true]
            );
            assert_eq!(next_opening(&spec, first), Some(end));
        }
    }

    #[test]
    fn a_freeze_until_the_last_day_of_the_calendar_has_no_end() {
        let spec = json!({"freezes": [{"from": "1970-01-01", "until": "9999-12-31"}]});
        let wait = describe_wait(&serde_json::from_value(spec).unwrap(), Timestamp::UNIX_EPOCH);
        assert_eq!(wait, "until spec.freezes has ended");
    }

    #[test]
    fn the_next_opening_is_the_first_time_at_which_a_change_is_allowed() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (month, from) = [("03", BEFORE_SPRING), ("10", BEFORE_AUTUMN)][rng.usize(..2)];
            let mut time = || format!("{:02}:{}0", rng.u8(..5), 3 * rng.u8(..2));
            let windows = [berlin("Sun", &time(), &time()), berlin("Sat", &time(), &time())];
            let mut freeze = || {
                let first = rng.u8(22..29);
                let day = |day: u8| format!("2026-{month}-{day}");
                json!({"from": day(first), "until": day(first + rng.u8(..3))})
            };
            let freezes = [freeze(), freeze()];
            let spec = json!({"maintenanceWindows": windows[..rng.usize(..3)], "freezes": freezes});
            let spec = serde_json::from_value(spec).unwrap();
            let start = from.parse::<Timestamp>().unwrap().as_second() + 1800 * rng.i64(0..150);
            let mut times = (0..).map(|step| Timestamp::from_second(start + 1800 * step).unwrap());
            let expected = times.clone().find(|time| allow(&spec, &Clock::new(*time)));
            assert_eq!(next_opening(&spec, times.next().unwrap()), expected, "seed {seed}");
        }
    }
}
