//! The rows that are printed.

use std::time::Duration;

use crate::measure::median;

#[derive(Clone, Copy)]
pub enum Target {
    None,
    AsFast(f64),
    AsLong(f64),
}

/// The times are by round. The ratio is the median of the rounds' own, and its spread their middle half.
pub fn compare(work: &str, ours: &[Duration], other: &str, theirs: &[Duration], target: Target) {
    let [our_time, their_time] = [ours, theirs].map(|times| median(times.iter().copied()));
    let is_faster = match target {
        Target::None => our_time <= their_time,
        other => matches!(other, Target::AsFast(_)),
    };
    let (longer, shorter, words) =
        if is_faster { (theirs, ours, "as fast") } else { (ours, theirs, "as long") };
    let mut ratios =
        Vec::from_iter(longer.iter().zip(shorter).map(|(a, b)| a.div_duration_f64(*b)));
    ratios.sort_by(f64::total_cmp);
    let [low, ratio, high] = [1, 2, 3].map(|quarters| ratios[ratios.len() * quarters / 4]);
    let digits = if ratio < 10.0 { 2 } else { usize::from(ratio < 100.0) };
    let spread = match ratios.len() {
        1 => "timed once".to_owned(),
        rounds => format!("{low:.digits$} to {high:.digits$}; {rounds} rounds"),
    };
    let verdict = match target {
        Target::None => String::new(),
        Target::AsFast(least) => verdict(&format!("{least}×"), ratio >= least),
        Target::AsLong(most) => verdict(&format!("{most}×"), ratio <= most),
    };
    println!(
        "| {work} | {our_time:.2?} | {other}: {their_time:.2?} | {ratio:.digits$}× {words} ({spread}) | {verdict} |"
    );
}

pub fn memory(work: &str, mebibytes: f64, most: f64) {
    let verdict = verdict(&format!("{most} MiB"), mebibytes <= most);
    println!("| {work} | {mebibytes:.1} MiB | | | {verdict} |");
}

pub fn row(work: &str, figures: &str) {
    println!("| {work} | {figures} | | | |");
}

pub fn verdict(target: &str, is_met: bool) -> String {
    format!("{target}: {}", if is_met { "met" } else { "**missed**" })
}

pub fn size(object: serde_json::Value) -> String {
    format!("{} kB", object.to_string().len().div_ceil(1000))
}
