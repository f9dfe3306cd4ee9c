//! The command line, as people use it in a terminal and as scripts use it in a pipe.

mod delivery;
mod newcomer;
mod routes;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::programs::{self, Finished};
use nomadpaas_lab::{Lab, eventually};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

/// Someone with a home folder, in which they work, and with nothing in their environment.
struct User {
    home: PathBuf,
}

impl User {
    fn new(lab: &Lab) -> Result<Self> {
        let home = lab.dir().join("state/home");
        fs::create_dir_all(&home)?;
        Ok(Self { home })
    }

    async fn signed_in(lab: &Lab, address: &str, key: &str) -> Result<Self> {
        let user = Self::new(lab)?;
        user.write("key", key)?;
        user.says(&format!("nomadpaas login {address} <key"), "signed in").await?;
        Ok(user)
    }

    fn write(&self, name: &str, content: &str) -> Result<()> {
        Ok(fs::write(self.home.join(name), content)?)
    }

    fn command(&self, program: &str) -> Result<Command> {
        let mut command = Command::new(programs::find(program)?);
        let path = format!("{}:/usr/bin:/bin", programs::build_dir().display());
        command.env_clear().env("HOME", &self.home).env("PATH", path).env("TERM", "xterm");
        command.current_dir(&self.home).stdin(Stdio::null()).kill_on_drop(true);
        Ok(command)
    }

    /// Runs a line of shell with no terminal.
    async fn run(&self, line: &str) -> Result<Finished> {
        Finished::run(self.command("sh")?.args(["-c", line])).await
    }

    async fn says(&self, line: &str, text: &str) -> Result<String> {
        let output = self.run(line).await?.success()?;
        ensure!(output.contains(text), "`{line}` did not say {text:?}:\n{output}");
        Ok(output)
    }

    async fn fails(&self, line: &str, code: i32, text: &str) -> Result<()> {
        let ended = self.run(line).await?;
        ensure!(ended.code == Some(code) && ended.stderr.contains(text), "not {text:?}: {ended:?}");
        Ok(())
    }

    async fn json(&self, line: &str) -> Result<Value> {
        let output = self.run(&format!("{line} -o json")).await?.success()?;
        serde_json::from_str(&output).with_context(|| format!("`{line}` printed {output}"))
    }

    /// Starts a line of shell on a pseudo-terminal of 31 rows and 117 columns.
    fn open(&self, line: &str) -> Result<Terminal> {
        let screen = tempfile::NamedTempFile::new_in(&self.home)?;
        let child = self
            .command("script")?
            .args(["-qefc", &format!("stty rows 31 cols 117; {line}"), "/dev/null"])
            .stdin(Stdio::piped())
            .stdout(File::create(&screen)?)
            .spawn()?;
        Ok(Terminal { child, screen })
    }
}

struct Terminal {
    child: Child,
    /// Every byte that has reached it.
    screen: tempfile::NamedTempFile,
}

impl Terminal {
    async fn shows(&self, text: &str) -> Result<String> {
        eventually(&format!("the terminal shows {text:?}"), async || {
            let screen = String::from_utf8_lossy(&fs::read(&self.screen)?).into_owned();
            ensure!(screen.contains(text), "{screen:?}");
            Ok(screen)
        })
        .await
    }

    async fn type_in(&mut self, keys: &str) -> Result<()> {
        let keyboard = self.child.stdin.as_mut().context("it has a keyboard")?;
        Ok(keyboard.write_all(keys.as_bytes()).await?)
    }

    /// Returns all that it has shown.
    async fn ends(mut self, code: i32, text: &str) -> Result<String> {
        self.shows(text).await?;
        let status =
            eventually("the command ends", async || self.child.try_wait()?.context("it runs"));
        let (status, screen) = (status.await?, self.shows(text).await?);
        ensure!(status.code() == Some(code), "it ended with {status}: {screen:?}");
        Ok(screen)
    }
}
