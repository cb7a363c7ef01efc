//! Waiting on conditions. It needs no lab, and is apart from `e2e` so that a bare `cargo test` tests it.

use std::{
    fmt::{Debug, Display},
    thread::sleep,
    time::{Duration, Instant},
};

const TIMEOUT: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// One look at a condition: a `bool`, an `Option`, or a `Result` whose error says what was seen.
pub trait Observation {
    type Value;
    fn into_result(self) -> Result<Self::Value, String>;
}

impl Observation for bool {
    type Value = ();
    fn into_result(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".to_owned())
    }
}

impl<T> Observation for Option<T> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(|| "None".to_owned())
    }
}

impl<T, E: Display> Observation for Result<T, E> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.map_err(|seen| seen.to_string())
    }
}

/// Polls until the condition holds. After two minutes, panics with the last observation.
#[track_caller]
pub fn eventually<O: Observation>(description: &str, observe: impl FnMut() -> O) -> O::Value {
    eventually_within(TIMEOUT, description, observe)
}

/// Polls until `observe` returns `expected`.
#[track_caller]
pub fn eventually_eq<T: PartialEq<E> + Debug, E: Debug>(
    description: &str,
    expected: E,
    mut observe: impl FnMut() -> T,
) {
    eventually(description, || match observe() {
        seen if seen == expected => Ok(()),
        seen => Err(format!("{seen:?}, not {expected:?}")),
    });
}

#[track_caller]
pub fn eventually_within<O: Observation>(
    timeout: Duration,
    description: &str,
    mut observe: impl FnMut() -> O,
) -> O::Value {
    let start = Instant::now();
    loop {
        match observe().into_result() {
            Ok(value) => return value,
            Err(seen) if start.elapsed() >= timeout => {
                panic!("waited {timeout:?} for: {description}\nlast seen: {seen}")
            }
            Err(_) => pause(start),
        }
    }
}

/// Panics unless the condition holds at every look, from now until `window` has passed.
#[track_caller]
pub fn consistently<O: Observation>(
    window: Duration,
    description: &str,
    mut observe: impl FnMut() -> O,
) {
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        if let Err(seen) = observe().into_result() {
            panic!("stopped holding after {elapsed:?}: {description}\nseen: {seen}");
        }
        if elapsed >= window {
            return;
        }
        pause(start);
    }
}

/// Polls less often as a wait goes on, to leave the CPU to what is awaited.
fn pause(start: Instant) {
    sleep((start.elapsed() / 4).clamp(FIRST_PAUSE, LONGEST_PAUSE));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eventually_returns_the_first_value() {
        let mut looks = [None, None, Some(7), Some(8)].into_iter();
        assert_eq!(eventually("a value", || looks.next().flatten()), 7);
    }

    #[test]
    #[should_panic(expected = "a green light\nlast seen: red")]
    fn a_timeout_shows_the_last_observation() {
        eventually_within(Duration::ZERO, "a green light", || Err::<(), _>("red"));
    }

    #[test]
    #[should_panic(expected = "stopped holding")]
    fn consistently_catches_a_lapse() {
        let mut looks = [true, false].into_iter();
        consistently(TIMEOUT, "it holds", || looks.next().unwrap_or(true));
    }
}
