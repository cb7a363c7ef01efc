//! The cron schedule of rounds of patching.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

pub struct Schedule(Cron);

impl Schedule {
    pub fn parse(text: &str) -> Result<Self, String> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        let refuse = |why: &str| {
            format!(
                "{text:?} is not a schedule ({why}); write five cron fields, such as \"0 2 * * SAT\""
            )
        };
        let cron = parser
            .build()
            .parse(text)
            .map_err(|it| refuse(it.to_string().trim_end_matches('.')))?;
        let schedule = Self(cron);
        let comes = schedule.next_after(Timestamp::UNIX_EPOCH, &TimeZone::UTC).is_some();
        if comes { Ok(schedule) } else { Err(refuse("no date has that day")) }
    }

    /// Returns the next scheduled time. A time that daylight saving repeats is used only the first time. A time
    /// that daylight saving skips is moved later by the length of the gap.
    pub fn next_after(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let next = |wall: &DateTime| self.0.find_next_occurrence(wall, false).ok();
        let walls = std::iter::successors(
            next(&zone.to_datetime(time).with().subsec_nanosecond(0).build().ok()?),
            next,
        );
        walls.map_while(|wall| zone.to_timestamp(wall).ok()).find(|tick| *tick > time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticks(schedule: &str, from: &str) -> Vec<String> {
        let (schedule, zone) =
            (Schedule::parse(schedule).unwrap(), TimeZone::get("Europe/Berlin").unwrap());
        let next = |time: &Timestamp| schedule.next_after(*time, &zone);
        let all = std::iter::successors(next(&from.parse().unwrap()), next);
        all.take(3).map(|time| time.strftime("%d %H:%M").to_string()).collect()
    }

    #[test]
    fn a_time_that_daylight_saving_skips_or_repeats_comes_once() {
        assert_eq!(
            ticks("30 2 * * *", "2026-03-28T00:00:00Z"),
            ["28 01:30", "29 01:30", "30 00:30"]
        );
        assert_eq!(
            ticks("30 2 * * *", "2026-10-24T00:00:00Z"),
            ["24 00:30", "25 00:30", "26 01:30"]
        );
        // From 02:10 of the hour that is repeated.
        assert_eq!(ticks("30 2 * * *", "2026-10-25T01:10:00Z")[0], "26 01:30");
    }

    #[test]
    fn days_are_named_and_numbered_as_in_a_cron_job() {
        for saturday in ["0 2 * * SAT", "0 2 * * sat", "0 2 * * 6", " 0  2 * * 6\r\n"] {
            assert_eq!(
                ticks(saturday, "2026-01-01T00:00:00Z"),
                ["03 01:00", "10 01:00", "17 01:00"]
            );
        }
        assert_eq!(ticks("0 2 * * *", "2026-01-01T00:59:59.9Z")[0], "01 01:00");
    }

    #[test]
    fn what_is_malformed_or_never_comes_is_refused() {
        for bad in [
            "",
            "weekly",
            "0 2 * *",
            "0 0 2 * * SAT",
            "60 2 * * *",
            "0 2 30 2 *",
            "*/0 * * * *",
            "é é é é é",
        ] {
            assert!(Schedule::parse(bad).is_err(), "{bad}");
        }
    }
}
