//! Running `git` with one source's credential, and with nothing of the hub's own account.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use nomadpaas_shared::api::source::Credential;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};

use super::{GitError, Result};
use crate::model::git::Remote;

pub const WANTS_CREDENTIAL: &str = "the Git server wants a credential, and the source has none \
     that it accepts; set one with `nomadpaas source update --password-file`";

const FOLDER_PREFIX: &str = "git-fetch.";

/// The time allowed for all the commands of one poll.
const DEADLINE: Duration = Duration::from_mins(2);

/// The most disk that one fetched commit may take, compressed.
const MAX_DISK_BYTES: u64 = 128 << 20;

/// Enough to list some 150,000 files.
const MAX_OUTPUT_BYTES: usize = 16 << 20;

const MAX_COMPLAINT_BYTES: usize = 64 << 10;

/// Redirects are off because one could lead anywhere. Packs stay packed, so they take no more room
/// than they took to send. `safe.directory` is open because an admin has allowed any `file:` URL
/// that gets here, whoever owns the folder.
const CONFIG: &str = "\
[http]
followRedirects = false
lowSpeedLimit = 1
lowSpeedTime = 30
[transfer]
unpackLimit = 1
[core]
bigFileThreshold = 1m
[pack]
threads = 1
[safe]
directory = *
";

/// Git gives this to a shell, so no user's text is in it.
const SSH: &str = "cd \"$HOME\" && exec ssh -F /dev/null -i key -o IdentitiesOnly=yes \
    -o IdentityAgent=none -o PreferredAuthentications=publickey -o BatchMode=yes \
    -o StrictHostKeyChecking=yes -o HostKeyAlias=pinned -o UserKnownHostsFile=known_hosts \
    -o GlobalKnownHostsFile=/dev/null -o UpdateHostKeys=no -o CheckHostIP=no -o ConnectTimeout=30";

const INHERITED: [&str; 5] = ["PATH", "https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY"];

/// Removes the fetch folders that a killed hub left behind, since they hold SSH keys.
pub fn sweep(scratch: &Path) -> io::Result<()> {
    for entry in fs::read_dir(scratch)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX) {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

/// Runs `git` in a private folder, which is deleted when this is dropped.
pub struct Git {
    home: TempDir,
    /// Unlike its arguments, a process's environment is hidden from other users.
    env: Vec<(&'static str, OsString)>,
    deadline: Instant,
}

impl Git {
    pub fn new(scratch: &Path, remote: &Remote, credential: &Credential) -> io::Result<Self> {
        let mut folder = tempfile::Builder::new();
        folder.prefix(FOLDER_PREFIX).permissions(Permissions::from_mode(0o700));
        let home = folder.tempdir_in(scratch)?;
        let scheme = remote.url.scheme.to_string();
        let fixed = [
            ("GIT_ALLOW_PROTOCOL", scheme.as_str()),
            ("GIT_ALLOC_LIMIT", "256m"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_SSH_COMMAND", SSH),
            ("GIT_SSH_VARIANT", "ssh"),
            ("LC_ALL", "C"),
        ];
        let mut env: Vec<_> = fixed.map(|(name, value)| (name, OsString::from(value))).into();
        env.extend(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        env.push(("HOME", home.path().into()));
        // The data directory may be inside some repository, whose config is none of ours.
        env.push(("GIT_CEILING_DIRECTORIES", scratch.into()));
        if let Some(password) = &credential.password {
            let pair = format!("{}:{password}", credential.username.as_deref().unwrap_or("git"));
            let header = format!("Authorization: Basic {}", BASE64.encode(pair));
            env.push(("GIT_CONFIG_COUNT", "1".into()));
            env.push(("GIT_CONFIG_KEY_0", "http.extraHeader".into()));
            env.push(("GIT_CONFIG_VALUE_0", header.into()));
        }
        if !remote.ca_cert.is_empty() {
            env.push(("GIT_SSL_CAINFO", home.path().join("ca.pem").into()));
        }

        let git = Self { home, env, deadline: Instant::now() + DEADLINE };
        let pins: String = remote.host_keys.iter().flat_map(|key| ["pinned ", key, "\n"]).collect();
        git.write(".gitconfig", CONFIG)?;
        git.write("ca.pem", &remote.ca_cert)?;
        git.write("known_hosts", &pins)?;
        git.write("key", credential.ssh_key.as_deref().unwrap_or_default())?;
        Ok(git)
    }

    /// Runs `git` with `input` on its stdin, and returns its stdout.
    pub async fn run(&self, arguments: &[impl AsRef<OsStr>], input: &str) -> Result<Vec<u8>> {
        let input =
            self.write("input", input).and_then(|()| File::open(self.home.path().join("input")));
        let mut command = Command::new("git");
        command.args(arguments).current_dir(&self.home).env_clear().envs(self.env.iter().cloned());
        command.stdin(input.map_err(anyhow::Error::from)?);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut running = Running(command.spawn().context("the hub cannot run git")?);

        let (stdout, stderr) = (running.0.stdout.take(), running.0.stderr.take());
        let finish = async {
            let (output, complaint) = tokio::try_join!(
                drain(stdout, MAX_OUTPUT_BYTES),
                drain(stderr, MAX_COMPLAINT_BYTES)
            )?;
            let status = running.0.wait().await.map_err(anyhow::Error::from)?;
            if status.success() { Ok(output) } else { Err(anyhow!(explain(&complaint)).into()) }
        };
        tokio::select! {
            biased;
            finished = finish => finished,
            over_limit = self.over_limit() => Err(over_limit),
        }
    }

    async fn over_limit(&self) -> GitError {
        while Instant::now() < self.deadline {
            sleep(Duration::from_millis(100)).await;
            if size_of(self.home.path()) > MAX_DISK_BYTES {
                let limit = MAX_DISK_BYTES >> 20;
                return GitError::Terminal(format!("the commit is over {limit} MiB"));
            }
        }
        anyhow!("the fetch took over {} s", DEADLINE.as_secs()).into()
    }

    fn write(&self, name: &str, text: &str) -> io::Result<()> {
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(0o600);
        options.open(self.home.path().join(name))?.write_all(text.as_bytes())
    }
}

/// A running `git`. Dropping it kills its process group, and so its helper processes too.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // It has an id only until it is reaped, so the group is still its own.
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut pipe = pipe.context("git has no pipe")?.take(limit as u64 + 1);
    pipe.read_to_end(&mut bytes).await.map_err(anyhow::Error::from)?;
    if bytes.len() > limit {
        let why = format!("the repository is too large: git printed over {} KiB", limit >> 10);
        return Err(GitError::Terminal(why));
    }
    Ok(bytes)
}

fn size_of(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size_of(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |it| it.len()),
    }
}

/// Git's error output as one line, or a clearer message for a known failure.
fn explain(complaint: &[u8]) -> String {
    const KNOWN: [(&str, &str); 5] = [
        (
            "Host key verification failed",
            "the server's host key is not one of the source's; if it has really changed, run \
             `nomadpaas source update --host-keys`",
        ),
        ("could not read Username", WANTS_CREDENTIAL),
        ("Load key", "the private key cannot be read"),
        ("Permission denied (", "the server refused the key, or the key has a passphrase"),
        ("returned error: 30", "the server redirects, which is not followed; give the final URL"),
    ];
    let said = String::from_utf8_lossy(complaint);
    if let Some((_, meaning)) = KNOWN.into_iter().find(|(sign, _)| said.contains(sign)) {
        return meaning.to_owned();
    }
    let lines = said.lines().take_while(|line| !line.trim().is_empty()).take(3);
    let lines: Vec<_> =
        lines.map(|line| without_duration(line.trim_start_matches("fatal: "))).collect();
    format!("git failed: {:.400}", lines.join("; ").replace(char::is_control, " "))
}

/// Removes curl's "after 12 ms", which would make every repeat of a failure look like a new one.
fn without_duration(line: &str) -> String {
    let cut = line.split_once(" after ").and_then(|(before, rest)| {
        let after = rest.trim_start_matches(|it: char| it.is_ascii_digit());
        Some(before.to_owned() + after.strip_prefix(" ms").or(after.strip_prefix(" milliseconds"))?)
    });
    cut.unwrap_or_else(|| line.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_reads_the_same_however_long_it_took_and_keeps_its_other_numbers() {
        let said = explain(b"fatal: Failed to connect to git.test port 443 after 12 ms: refused\n");
        assert_eq!(said, "git failed: Failed to connect to git.test port 443: refused");
    }
}
