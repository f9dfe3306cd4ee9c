//! The program behind `make demo`, used the way its own output and the tutorials say.

mod tutorial;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nomadpaas_lab::programs::{self, Finished};
use nomadpaas_lab::sandbox::{self, processes};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

/// Each continues from the one before.
const TUTORIALS: [&str; 3] = ["first-app.md", "staged-rollout.md", "hub-outage.md"];

const NOBODY: u32 = 65534;

/// Ten times what the demo takes to start.
const LIMIT: Duration = Duration::from_mins(3);

#[tokio::test]
async fn as_root_the_tutorials_work_with_containers_and_ctrl_c_leaves_nothing() -> Result<()> {
    sandbox::check_support()?;
    let demo = Command::new(env!("CARGO_BIN_EXE_nomadpaas-demo"));
    try_out(demo, &["dockerd", "httpd"]).await
}

#[tokio::test]
async fn without_root_the_tutorials_work_with_processes_and_ctrl_c_leaves_nothing() -> Result<()> {
    // Root's cache and build folder may be closed to other users.
    let home = TempDir::new()?;
    fs::set_permissions(home.path(), Permissions::from_mode(0o755))?;
    let product = ["nomadpaas", "nomadpaas-agent", "nomadpaas-demo", "nomadpaas-hub"];
    for program in product.into_iter().chain(["nomad", "consul", "traefik"]) {
        let (from, to) = (programs::find(program)?.canonicalize()?, home.path().join(program));
        fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))?;
    }
    let mut demo = Command::new(home.path().join("nomadpaas-demo"));
    demo.uid(NOBODY).gid(NOBODY).env_clear().env("PATH", "/usr/bin:/bin").current_dir(&home);
    try_out(demo, &["nomadpaas-demo"]).await
}

/// `workload` names the processes that show how the app is being run.
async fn try_out(mut command: Command, workload: &[&str]) -> Result<()> {
    let mut demo = Demo::start(&mut command)?;
    let guide = timeout(LIMIT, demo.read_guide()).await??;
    let lines =
        |start| guide.iter().map(|line| line.trim()).filter(move |it| it.starts_with(start));

    assert_eq!(lines("curl ").count(), 2, "{guide:#?}");
    for curl in lines("curl ") {
        assert_eq!(attempt(curl).await?.success()?, "Hello from NomadPaaS\n");
    }
    let enter = lines(". /").next().context("no line that sets up a shell")?;
    for page in TUTORIALS {
        tutorial::follow(&format!("docs/tutorials/{page}"), enter).await?;
    }

    let mut started = processes::descendants(demo.pid)?;
    for name in ["nomad", "consul", "traefik", "nomadpaas-hub"].iter().chain(workload) {
        assert!(started.iter().any(|process| process.name == *name), "no {name} in {started:?}");
    }
    let logs = lines("Logs are in ").next().and_then(|line| line.rsplit(' ').next());
    let logs = PathBuf::from(logs.context("no log folder")?.trim_end_matches('.'));
    let folder = logs.parent().context("the logs are in the lab's folder")?;
    assert!(folder.exists());

    kill_process_group(demo.pid, Signal::INT)?;
    assert!(timeout(LIMIT, demo.child.wait()).await??.success());
    started.retain(processes::Process::exists);
    assert!(started.is_empty(), "left behind: {started:?}");
    assert!(!folder.exists());
    assert_eq!(cgroups_named_like(folder).await?, "");
    Ok(())
}

/// The demo in a process group of its own, as a terminal would run it.
struct Demo {
    child: Child,
    pid: Pid,
}

impl Demo {
    fn start(command: &mut Command) -> Result<Self> {
        let child = command.process_group(0).stdout(Stdio::piped()).spawn()?;
        let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).context("no PID")?;
        Ok(Self { child, pid })
    }

    async fn read_guide(&mut self) -> Result<Vec<String>> {
        let mut lines = BufReader::new(self.child.stdout.as_mut().context("piped")?).lines();
        let mut guide = Vec::new();
        while let Some(line) = lines.next_line().await? {
            if line.contains("Ctrl-C") {
                return Ok(guide);
            }
            guide.push(line);
        }
        bail!("the demo ended after printing {guide:#?}")
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        // Only a test that has failed gets here with the demo running, and it has said why.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(self.pid, Signal::TERM);
        }
    }
}

async fn attempt(script: &str) -> Result<Finished> {
    // The CLI and curl read settings from the home folder.
    let (mut shell, home) = (programs::command(&programs::find("sh")?), TempDir::new()?);
    Finished::run(shell.args(["-c", script]).env("HOME", home.path())).await
}

async fn cgroups_named_like(folder: &Path) -> Result<String> {
    let mut find = Command::new("find");
    find.args(["/sys/fs/cgroup", "-name"]).args(folder.file_name());
    // Its status is of no use: it complains whenever another lab's cgroups vanish under it.
    Ok(Finished::run(&mut find).await?.stdout)
}
