//! The load generator: a `nomadpaas-swarm` for each core.

use std::path::Path;
use std::process::Stdio;
use std::thread::available_parallelism;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::programs;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::{Instant, sleep};

use super::figures::Usage;

/// How often the agents are polled. They record the times themselves, so this adds nothing to a
/// measurement.
const POLL: Duration = Duration::from_millis(50);

const DEADLINE: Duration = Duration::from_mins(5);

pub struct Swarm(Vec<Part>);

struct Part {
    child: Child,
    orders: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
}

/// What the agents have seen.
#[derive(Default)]
pub struct Seen {
    /// Connections on which the hub said that the agent is in sync.
    pub syncs: usize,
    /// Intents that the agent had already cached.
    pub repeats: usize,
    /// When each new intent for an app was acknowledged.
    pub receipts: Vec<SystemTime>,
}

impl Swarm {
    pub fn start(keys: &Path) -> Result<Self> {
        let start = |_| {
            let mut command = Command::new(programs::find("nomadpaas-swarm")?);
            command.arg(keys).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
            let mut child = command.spawn()?;
            let (orders, answers) =
                child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
            Ok(Part { child, orders, answers: BufReader::new(answers).lines() })
        };
        (0..available_parallelism()?.get()).map(start).collect::<Result<_>>().map(Self)
    }

    /// Adds an agent for each token.
    pub async fn join(&mut self, tokens: &[String]) -> Result<()> {
        let share = tokens.len().div_ceil(self.0.len());
        for (part, tokens) in self.0.iter_mut().zip(tokens.chunks(share)) {
            part.orders.write_all((tokens.join("\n") + "\n").as_bytes()).await?;
        }
        Ok(())
    }

    /// Gathers what the agents have seen since the last call, until it is enough.
    pub async fn until(&mut self, is_enough: impl Fn(&Seen) -> bool) -> Result<Seen> {
        let (mut seen, start) = (Seen::default(), Instant::now());
        loop {
            for part in &mut self.0 {
                part.orders.write_all(b"\n").await?;
                seen.add(&part.answers.next_line().await?.context("the swarm has ended")?)?;
            }
            if is_enough(&seen) {
                return Ok(seen);
            }
            let (syncs, receipts) = (seen.syncs, seen.receipts.len());
            ensure!(start.elapsed() < DEADLINE, "stuck at {syncs} syncs and {receipts} receipts");
            sleep(POLL).await;
        }
    }

    pub fn usage(&self) -> Result<Usage> {
        self.0.iter().try_fold(Usage::default(), |sum, part| {
            Ok(sum.plus(Usage::of_process(part.child.id().context("the swarm has ended")?)?))
        })
    }
}

impl Seen {
    fn add(&mut self, report: &str) -> Result<()> {
        let mut report: Value = serde_json::from_str(report)?;
        self.syncs += serde_json::from_value::<usize>(report["syncs"].take())?;
        self.repeats += serde_json::from_value::<usize>(report["repeats"].take())?;
        let receipts: Vec<f64> = serde_json::from_value(report["receipts"].take())?;
        self.receipts
            .extend(receipts.into_iter().map(|at| UNIX_EPOCH + Duration::from_secs_f64(at)));
        Ok(())
    }
}
