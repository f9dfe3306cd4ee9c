//! Where the product's binaries and the installed tools are, and how to run one to its end.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

/// The folder that `tests/setup/install` fills.
pub fn tools_dir() -> PathBuf {
    cache_dir().join("tools")
}

pub(crate) fn cache_dir() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache = variable("XDG_CACHE_HOME")
        .unwrap_or_else(|| variable("HOME").unwrap_or_default().join(".cache"));
    variable("NOMADPAAS_CACHE").unwrap_or_else(|| user_cache.join("nomadpaas"))
}

/// Where cargo puts binaries: the running program's folder, or the one above a test's.
pub fn build_dir() -> PathBuf {
    let mut folder = env::current_exe().expect("/proc is mounted");
    folder.pop();
    if folder.ends_with("deps") {
        folder.pop();
    }
    folder
}

/// The folder of the hub, agent and CLI under test.
pub fn product_dir() -> PathBuf {
    env::var_os("NOMADPAAS_BINARIES").map_or_else(build_dir, PathBuf::from)
}

pub(crate) fn search_path() -> impl Iterator<Item = PathBuf> {
    let inherited: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let fallbacks = ["/usr/sbin".into(), "/sbin".into(), tools_dir().join("bin")];
    [product_dir(), build_dir()].into_iter().chain(inherited).chain(fallbacks)
}

/// The path of a program that the lab needs.
pub fn find(program: &str) -> Result<PathBuf> {
    search_path().map(|folder| folder.join(program)).find(|path| path.is_file()).with_context(
        || format!("{program} is missing: `make test` installs and builds what the lab needs"),
    )
}

/// A command that inherits nothing, so that no proxy, cluster address or token of the user's
/// reaches the lab.
pub fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", env::join_paths(search_path()).expect("no folder holds a colon"))
        .env("CHECKPOINT_DISABLE", "1")
        .envs(env::var_os("RUST_LOG").map(|filter| ("RUST_LOG", filter)))
        .stdin(Stdio::null());
    command
}

/// Runs a command that must succeed.
pub(crate) async fn run(command: &mut Command) -> Result<String> {
    Finished::run(command).await?.success()
}

/// What a program left behind when it ended.
#[derive(Debug)]
pub struct Finished {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Finished {
    pub async fn run(command: &mut Command) -> Result<Self> {
        let std = command.as_std();
        let words = [std.get_program()].into_iter().chain(std.get_args());
        let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let Output { status, stdout, stderr } =
            command.kill_on_drop(true).output().await.with_context(|| format!("run {line}"))?;
        Ok(Self {
            code: status.code(),
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
            command: line,
        })
    }

    /// The standard output, provided that the program succeeded.
    pub fn success(self) -> Result<String> {
        let Self { code, stdout, stderr, command } = self;
        ensure!(code == Some(0), "`{command}` ended with {code:?}:\n{stdout}{stderr}");
        Ok(stdout)
    }
}
