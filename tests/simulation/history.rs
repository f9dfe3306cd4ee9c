//! What happened in one run, and the first rule that was broken.

use std::fmt::Display;
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use nomadpaas_shared::names::AppId;
use tokio::time::Instant;

/// A step's place in its script. A deploy has its own as its image's tag.
pub type Serial = usize;

/// Is told of each write to a cluster's Nomad.
pub trait Witness: Send + Sync {
    fn job_runs(&self, cluster: &'static str, app: &AppId, job: &str, serial: Serial);
    fn job_ends(&self, cluster: &'static str, app: &AppId, job: &str, serial: Serial);
    fn secret_is_written(&self, cluster: &'static str, serial: Serial);
    fn secret_is_withdrawn(&self, cluster: &'static str, serial: Serial);
    fn data_is_mounted(&self, _folder: &str, _serial: Serial) {}
    fn data_is_erased(&self, _folder: &str) {}
}

#[derive(Clone)]
pub struct History(Arc<Mutex<Pages>>);

struct Pages {
    start: Instant,
    lines: Vec<String>,
    breach: Option<String>,
}

impl History {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Pages { start: Instant::now(), lines: Vec::new(), breach: None })))
    }

    pub fn note(&self, line: impl Display) {
        let mut pages = self.0.lock().unwrap();
        let line = format!("{:7.3} {line}", pages.start.elapsed().as_secs_f64());
        tracing::info!("{line}");
        pages.lines.push(line);
    }

    pub fn fault(&self, breach: String) {
        self.note(format_args!("!!! {breach}"));
        self.0.lock().unwrap().breach.get_or_insert(breach);
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().lines.clone()
    }

    pub fn verdict(&self) -> Result<()> {
        self.0.lock().unwrap().breach.clone().map_or(Ok(()), |breach| Err(anyhow!(breach)))
    }
}
