//! Maintenance windows follow the wall clock of their zone, through any change of daylight saving.

use hostconfig_crds::host_config::MaintenanceWindow;
use jiff::{Timestamp, civil::Weekday};

use super::clock::Clock;

pub fn allow(windows: &[MaintenanceWindow], clock: &Clock) -> bool {
    let open = windows.is_empty() || windows.iter().any(|window| is_open(window, clock.now));
    if !open && let Ok(minute) = Timestamp::from_second((clock.now.as_second() / 60 + 1) * 60) {
        clock.wake_at(minute);
    }
    open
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
}
