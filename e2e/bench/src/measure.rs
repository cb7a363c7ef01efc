//! Timing, reading processes, and printing.

use std::{
    fs,
    process::{Child, Command},
    thread::sleep,
    time::{Duration, Instant},
};

/// Killed on drop.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    /// A field of `/proc/PID/FILE`, in MiB. Nothing once the process has ended.
    pub fn memory(&self, file: &str, field: &str) -> Option<f64> {
        mebibytes(&fs::read_to_string(format!("/proc/{}/{file}", self.0.id())).ok()?, field)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// The sum of the lines such as `Pss: 12 kB`.
pub fn mebibytes(text: &str, field: &str) -> Option<f64> {
    let values = text.lines().filter_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    let kibibytes = values.map(|value| value.trim_matches([' ', '\t', 'k', 'B']).parse::<f64>());
    kibibytes.map(|value| value.unwrap() / 1024.0).reduce(|sum, value| sum + value)
}

pub fn sh(script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

pub fn spin(done: impl Fn() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(120), "the work was not done");
        sleep(Duration::from_micros(20));
    }
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

pub fn median(times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times: Vec<Duration> = times.into_iter().collect();
    times.sort();
    times[times.len() / 2]
}

/// Says how many times as long the slower of the two took.
pub fn compare(work: &str, ours: Duration, other: &str, theirs: Duration) {
    let ratio = match theirs.div_duration_f64(ours) {
        ratio if ratio >= 1.0 => format!("{ratio:.1}× as fast"),
        ratio => format!("{:.2}× as long", 1.0 / ratio),
    };
    row(work, &format!("{ours:.2?}"), &format!("{other}: {theirs:.2?}"), &ratio);
}

pub fn row(work: &str, ours: &str, beside: &str, ratio: &str) {
    println!("| {work} | {ours} | {beside} | {ratio} |");
}

pub fn size(object: serde_json::Value) -> String {
    format!("{} kB", object.to_string().len().div_ceil(1000))
}
