//! Timing, and reading processes.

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
    time_until(Duration::from_secs(120), done).expect("the work was not done");
}

pub fn time_until(limit: Duration, done: impl Fn() -> bool) -> Option<Duration> {
    let start = Instant::now();
    while !done() {
        limit.checked_sub(start.elapsed())?;
        sleep(Duration::from_micros(20));
    }
    Some(start.elapsed())
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// Each gives its own time. They take turns, so that a slow spell of the machine falls on all alike.
pub fn interleave<const N: usize>(
    rounds: usize,
    mut works: [&mut dyn FnMut(usize) -> Duration; N],
) -> [Vec<Duration>; N] {
    let mut times = [const { Vec::new() }; N];
    for round in 0..rounds {
        works.iter_mut().zip(&mut times).for_each(|(work, times)| times.push(work(round)));
    }
    times
}

pub fn median(times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times: Vec<Duration> = times.into_iter().collect();
    times.sort();
    times[times.len() / 2]
}

/// Of all of its threads, so far.
pub fn processor_time(process: u32) -> Duration {
    let of_thread = |thread: fs::DirEntry| {
        let fields = fs::read_to_string(thread.path().join("schedstat")).unwrap();
        Duration::from_nanos(fields.split(' ').next().unwrap().parse().unwrap())
    };
    fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten().map(of_thread).sum()
}
