//! A long-running process that can be stopped, killed and started again.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use crate::sandbox::{Host, processes};
use crate::wait::eventually;
use crate::{logs, programs};

pub struct Daemon {
    name: String,
    host: Host,
    /// The program's name, to look up in the search path, or its full path.
    program: Mutex<String>,
    args: Vec<OsString>,
    env: Vec<(&'static str, String)>,
    log: PathBuf,
    run: Mutex<Option<Run>>,
}

struct Run {
    child: Child,
    /// The [boot](Host::boot) of the host in which the process started. After another boot, the
    /// process is gone.
    boot: u32,
}

impl Daemon {
    /// Describes a daemon without starting it. `role` tells it from the others on its host.
    pub(crate) fn new(host: &Host, role: &str, program: &'static str) -> Self {
        let name = format!("{}.{role}", host.name);
        Self {
            log: host.logs.join(format!("{name}.log")),
            name,
            host: host.clone(),
            program: Mutex::new(program.to_owned()),
            args: Vec::new(),
            env: Vec::new(),
            run: Mutex::default(),
        }
    }

    pub(crate) fn arg(mut self, arg: impl Into<OsString>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub(crate) fn option(self, name: &str, value: impl Into<OsString>) -> Self {
        self.arg(name).arg(value)
    }

    pub(crate) fn env(mut self, name: &'static str, value: String) -> Self {
        self.env.push((name, value));
        self
    }

    pub(crate) fn host(&self) -> &Host {
        &self.host
    }

    pub(crate) fn command(&self) -> Result<Command> {
        let mut command = self.host.command(&self.program())?;
        command.args(&self.args).envs(self.env.iter().cloned());
        Ok(command)
    }

    pub fn start(&self) -> Result<()> {
        self.start_with(&[])
    }

    pub fn start_with(&self, extra_args: &[&str]) -> Result<()> {
        let (mut run, boot) = (self.run(), self.host.boot());
        ensure!(
            run.as_ref().is_none_or(|run| run.boot != boot),
            "{} has not been stopped",
            self.name
        );
        let log = File::options().create(true).append(true).open(&self.log)?;
        let mut command = self.command()?;
        // In a group of its own, so that Ctrl-C reaches only whoever owns the lab.
        command.args(extra_args).stdout(log.try_clone()?).stderr(log).process_group(0);
        let child = command.spawn().with_context(|| format!("start {}", self.name))?;
        *run = Some(Run { child, boot });
        Ok(())
    }

    /// Sends `TERM` and waits for the exit.
    pub async fn stop(&self) -> Result<ExitStatus> {
        self.end(Signal::TERM).await
    }

    /// Sends `KILL` and waits for the exit.
    pub async fn kill(&self) -> Result<()> {
        self.end(Signal::KILL).await.map(drop)
    }

    /// Kills a daemon whose descendants die with it, and waits until they have gone too.
    pub(crate) async fn kill_with_descendants(&self) -> Result<()> {
        let all = processes::descendants(self.pid()?)?;
        self.kill().await?;
        eventually(&format!("nothing is left of {}", self.name), async || {
            ensure!(!all.iter().any(processes::Process::exists), "{all:?}");
            Ok(())
        })
        .await
    }

    /// Sends `HUP`.
    pub fn hang_up(&self) -> Result<()> {
        Ok(kill_process(self.pid()?, Signal::HUP)?)
    }

    /// Sends `STOP`.
    pub fn pause(&self) -> Result<()> {
        Ok(kill_process(self.pid()?, Signal::STOP)?)
    }

    /// Sends `CONT`.
    pub fn resume(&self) -> Result<()> {
        Ok(kill_process(self.pid()?, Signal::CONT)?)
    }

    pub async fn restart(&self) -> Result<()> {
        self.stop().await?;
        self.start()
    }

    /// Restarts it as cargo built it, in place of the program in `NOMADPAAS_BINARIES`.
    pub async fn upgrade(&self) -> Result<()> {
        let built = programs::build_dir().join(&*self.program());
        *self.program() = built.display().to_string();
        self.restart().await
    }

    fn program(&self) -> MutexGuard<'_, String> {
        self.program.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails if the daemon was never started, was stopped or has exited by itself.
    pub fn ensure_running(&self) -> Result<()> {
        self.pid().map(drop)
    }

    /// The most memory that it has had resident since it last started.
    pub fn peak_resident_kib(&self) -> Result<u32> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid()?.as_raw_pid()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        Ok(line.context("no VmHWM")?.trim_end_matches("kB").trim().parse()?)
    }

    /// All that it has written, across restarts.
    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.log)?).into_owned())
    }

    /// [`eventually`], but gives up at once if the daemon exits.
    pub(crate) async fn ready<T>(&self, mut probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        eventually(&format!("{} is ready", self.name), async || match self.ensure_running() {
            Ok(()) => probe().await.map(Ok),
            Err(exited) => Ok(Err(exited)),
        })
        .await?
    }

    async fn end(&self, signal: Signal) -> Result<ExitStatus> {
        kill_process(self.pid()?, signal)?;
        let status = eventually(&format!("{} exits", self.name), async || {
            let mut run = self.run();
            run.as_mut().context("already stopped")?.child.try_wait()?.context("still running")
        })
        .await?;
        *self.run() = None;
        Ok(status)
    }

    pub fn pid(&self) -> Result<Pid> {
        let mut run = self.run();
        let Run { child, .. } =
            run.as_mut().with_context(|| format!("{} is stopped", self.name))?;
        if let Some(status) = child.try_wait()? {
            bail!("{} ended by itself ({status}):\n{}", self.name, logs::last_words(&self.log()?));
        }
        child.id().and_then(|id| Pid::from_raw(id.cast_signed())).context("a child has a PID")
    }

    fn run(&self) -> MutexGuard<'_, Option<Run>> {
        self.run.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
