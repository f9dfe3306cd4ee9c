//! What a process has used, and the quantiles of times.

use std::fmt;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use nomadpaas_lab::Daemon;

/// The unit of CPU time in `/proc`, whatever the kernel's timer rate.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu: Duration,
    /// The most that has been resident since it started.
    pub peak_mib: f64,
}

impl Usage {
    pub fn of(daemon: &Daemon) -> Result<Self> {
        Self::of_process(daemon.pid()?.as_raw_pid().cast_unsigned())
    }

    pub fn of_process(pid: u32) -> Result<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
        let after_name = stat.rsplit_once(") ").context("no name in stat")?.1;
        let user_and_system = after_name.split(' ').skip(11).take(2).map(str::parse::<u32>);
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
        Ok(Self {
            cpu: TICK * user_and_system.sum::<Result<u32, _>>()?,
            peak_mib: peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0,
        })
    }

    pub fn since(self, earlier: Self) -> Self {
        Self { cpu: self.cpu.saturating_sub(earlier.cpu), ..self }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { cpu: self.cpu + other.cpu, peak_mib: self.peak_mib + other.peak_mib }
    }

    /// Formats this usage as a multiple of `smaller`.
    pub fn against(self, smaller: Self) -> String {
        let (cpu, memory) =
            (self.cpu.div_duration_f64(smaller.cpu), self.peak_mib / smaller.peak_mib);
        format!("{cpu:.1} times the CPU, {memory:.1} times the memory")
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} s of CPU, peak {:.0} MiB", self.cpu.as_secs_f64(), self.peak_mib)
    }
}

#[derive(Default)]
pub struct Times(pub Vec<Duration>);

impl Times {
    pub fn percentile(&self, percent: usize) -> Duration {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();
        sorted[(sorted.len() * percent).div_ceil(100) - 1]
    }
}

impl fmt::Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, p99, slowest] =
            [50, 99, 100].map(|it| self.percentile(it).as_secs_f64() * 1e3);
        write!(f, "median {median:.1} ms, p99 {p99:.1} ms, slowest {slowest:.1} ms")
    }
}

pub fn line(label: &str, figure: impl fmt::Display) {
    println!("  {label:<26}{figure}");
}
