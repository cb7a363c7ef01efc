//! Runs the many cases of a seeded test.

use std::{
    env,
    panic::{AssertUnwindSafe, catch_unwind},
};

/// The names of the cases that have failed so far. A failed case doesn't stop the others.
#[derive(Default)]
pub struct Cases(Vec<String>);

impl Cases {
    /// Returns `None` if the case fails or is skipped. `CASE=NAME` skips all cases but the named one,
    /// and those whose names are the start of that name.
    pub fn play<T>(&mut self, name: String, case: impl FnOnce() -> T) -> Option<T> {
        if env::var("CASE")
            .is_ok_and(|wanted| !format!("{wanted},").starts_with(&format!("{name},")))
        {
            return None;
        }
        let result = catch_unwind(AssertUnwindSafe(case)).ok();
        if result.is_none() {
            eprintln!("the case that failed: {name}");
            self.0.push(name);
        }
        result
    }

    #[track_caller]
    pub fn assert_all_passed(self) {
        assert!(self.0.is_empty(), "{:#?}", self.0);
    }
}

/// Whether `CASE` has chosen one case.
pub fn is_replay() -> bool {
    env::var("CASE").is_ok()
}

/// `HISTORIES=N` plays N times as many cases.
pub fn times() -> u64 {
    env::var("HISTORIES").map_or(1, |times| times.parse().unwrap())
}

/// Up to `count` evenly spaced numbers from 1 to `effects`. The seed decides where they start. With
/// `CASE` set, this returns every number, so that a test can be asked for a kill at any effect.
pub fn spread(effects: u64, count: u64, seed: u64) -> impl Iterator<Item = u64> {
    let step = if is_replay() { 1 } else { effects.div_ceil(count).max(1) };
    (fastrand::Rng::with_seed(seed).u64(1..=step)..=effects).step_by(step as usize)
}
