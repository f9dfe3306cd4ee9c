//! Runs the current program again in a sandbox: new PID, mount and network namespaces. When the
//! program ends, so does every process that it started.

use std::env;
use std::fs;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;

use super::cgroup::Cgroup;
use crate::programs;

const DIR_VARIABLE: &str = "NOMADPAAS_LAB_DIR";

/// The only variables that a lab inherits. The others may hold the user's proxy, the address or
/// token of a real cluster, or settings for the product.
const INHERITED: [&str; 12] = [
    "PATH",
    "TMPDIR",
    "RUST_BACKTRACE",
    "RUST_LOG",
    "NOMADPAAS_API_EXAMPLES",
    "NOMADPAAS_BINARIES",
    "NOMADPAAS_CORPUS",
    "NOMADPAAS_FIXTURES",
    "CHANGES",
    "CLUSTERS",
    "SCREENSHOTS",
    "SEED",
];

/// The lab's folder, if this process runs in a sandbox.
pub fn lab_dir() -> Option<PathBuf> {
    env::var_os(DIR_VARIABLE).map(PathBuf::from)
}

/// Returns once the process that started this sandbox asks it to stop, or dies. Either one closes
/// the pipe on standard input.
pub async fn parent_gone() {
    // A read error also means that the pipe is gone.
    let _ = spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())).await;
}

/// Says why this machine cannot run a sandboxed lab, if it cannot.
pub fn check_support() -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "the lab's namespaces need root");
    let trial = Command::new(programs::find("unshare")?)
        .args(["--pid", "--fork", "--mount-proc", "--net", "--cgroup", "true"])
        .output()?;
    ensure!(trial.status.success(), "{}", String::from_utf8_lossy(&trial.stderr).trim());
    for tool in ["dockerd", "containerd", "iptables", "ip", "busybox-static"] {
        programs::find(tool)?;
    }
    ensure!(programs::tools_dir().join("cni").exists(), "the CNI plugins are missing");
    Ok(())
}

/// The folders that `hide.sh` must leave visible, one on each line.
fn needed_folders(lab_dir: &Path) -> String {
    let (tools, checkout) = (programs::tools_dir(), concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    // The CNI plugins and the system's CAs may be links into a hidden folder.
    let fixed =
        [lab_dir.into(), checkout.into(), tools.join("cni"), "/etc/ssl/certs".into(), tools];
    let given =
        ["TMPDIR", "NOMADPAAS_CORPUS", "NOMADPAAS_FIXTURES", "SCREENSHOTS"].map(env::var_os);
    let given = given.into_iter().flatten().map(PathBuf::from);
    let all = fixed.into_iter().chain(given).chain(programs::search_path());
    all.filter_map(|path| Some(format!("{}\n", path.canonicalize().ok()?.display()))).collect()
}

/// A running sandbox, as seen by the process that started it.
pub struct Sandbox(Child);

impl Sandbox {
    pub fn spawn(args: &[&str]) -> Result<Self> {
        check_support()?;
        let dir = tempfile::Builder::new().prefix("nomadpaas-lab-").tempdir()?;
        let script = dir.path().join("launch.sh");
        fs::write(&script, include_str!("launch.sh"))?;
        fs::write(dir.path().join("hide.sh"), include_str!("hide.sh"))?;
        fs::write(dir.path().join("needed"), needed_folders(dir.path()))?;
        let home = dir.path().join("home");
        fs::create_dir(&home)?;
        let child = Command::new("bash")
            .arg(script)
            .arg(env::current_exe()?)
            .args(args)
            .env_clear()
            .envs(INHERITED.into_iter().filter_map(|name| Some((name, env::var_os(name)?))))
            .env("HOME", home)
            .env("LANG", "C.UTF-8")
            .env("NOMADPAAS_CACHE", programs::cache_dir())
            .env(DIR_VARIABLE, dir.path())
            .env("NOMADPAAS_LAB_CGROUPS", Cgroup::of_lab(dir.path())?.to_string())
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .context("start the sandboxed lab")?;
        let _removed_by_the_script = dir.keep();
        Ok(Self(child))
    }

    /// Waits until the sandbox has ended and its files are removed. If `stop` completes first, the
    /// sandbox is told to end.
    pub async fn wait(mut self, stop: impl Future<Output = ()>) -> Result<ExitStatus> {
        let lifeline = self.0.stdin.take();
        let mut ended = spawn_blocking(move || self.0.wait());
        tokio::select! {
            status = &mut ended => return Ok(status??),
            () = stop => drop(lifeline),
        }
        Ok(ended.await??)
    }
}
