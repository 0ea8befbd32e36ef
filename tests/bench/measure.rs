//! Timing, and printing one figure a line.

use std::{
    fs,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tenko_harness::memory_mib;

/// The servers that it starts inherit the limit.
pub fn allow_many_files() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
}

pub fn figure(name: &str, value: f64, unit: &str) {
    let decimals = if value >= 100.0 { 0 } else { 2 };
    println!("{name:<64} {value:>12.decimals$} {unit}");
}

pub fn print_time(name: &str, time: Duration) {
    figure(name, time.as_secs_f64() * 1000.0, "ms");
}

/// `things` is a plural, such as "events".
pub fn print_rate(name: &str, count: usize, things: &str, time: Duration) {
    figure(name, count as f64 / time.as_secs_f64(), &format!("{things}/s"));
}

pub async fn timed<T>(work: impl Future<Output = T>) -> (T, Duration) {
    let start = Instant::now();
    (work.await, start.elapsed())
}

/// How long a command takes to succeed. Its output is thrown away.
pub fn time_command(mut command: Command) -> Duration {
    let start = Instant::now();
    let output = command.stdout(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    start.elapsed()
}

/// Timings of one piece of work, in order of length.
pub struct Samples(Vec<Duration>);

impl FromIterator<Duration> for Samples {
    fn from_iter<I: IntoIterator<Item = Duration>>(times: I) -> Self {
        let mut times: Vec<_> = times.into_iter().collect();
        times.sort_unstable();
        Self(times)
    }
}

impl Samples {
    pub async fn take<T>(count: usize, mut work: impl AsyncFnMut() -> T) -> Self {
        let mut times = Vec::with_capacity(count);
        for _ in 0..count {
            times.push(timed(work()).await.1);
        }
        times.into_iter().collect()
    }

    /// By nearest rank.
    pub fn percentile(&self, per_cent: usize) -> Duration {
        self.0[(self.0.len() * per_cent).div_ceil(100).saturating_sub(1)]
    }

    /// Prints the median, and the 99th percentile if there are enough samples to have one.
    pub fn print(&self, name: &str) {
        print_time(&format!("{name}, median"), self.percentile(50));
        if self.0.len() >= 100 {
            print_time(&format!("{name}, p99"), self.percentile(99));
        }
    }
}

/// The CPU time that a process has used, in user and system mode.
pub fn cpu_time(id: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    // Linux reports these in hundredths of a second.
    Duration::from_millis(10 * fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
}

/// The most memory that a process has had resident.
pub fn peak_memory_mib(id: u32) -> f64 {
    memory_mib(id, "VmHWM:")
}

pub fn resident_memory_mib(id: u32) -> f64 {
    memory_mib(id, "VmRSS:")
}
