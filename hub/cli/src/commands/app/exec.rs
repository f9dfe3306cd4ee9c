//! `nomadpaas exec`. As with ssh, the command's output is passed on byte for byte.

use std::convert::Infallible;
use std::future::pending;
use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail};
use console::Term;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use nomadpaas_shared::api::exec::{ExecInput, ExecOutput, ExecTarget};
use nomadpaas_shared::api::instances::InstanceId;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio_tungstenite::tungstenite::Message;

use super::instances::Selection;
use crate::commands::Cli;
use crate::exit::Exit;
use crate::hub::Socket;
use crate::terminal::{self, Tone, human};

pub const EXAMPLES: &str = "\
Examples:
  nomadpaas exec shop
  nomadpaas exec shop --component web --cluster aws -- env
  nomadpaas exec acme/prod/db -- psql <report.sql";

/// In base64 this is well within the hub's limit for a message.
const CHUNK_BYTES: usize = 16 * 1024;

#[derive(clap::Args)]
pub struct Exec {
    #[command(flatten)]
    selection: Selection,
    /// The instance to run the command in [default: any that is running]
    #[arg(short, long, value_name = "ID")]
    instance: Option<InstanceId>,
    /// The container to run the command in [default: the component's main one]
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// Do not give the command a terminal (TTY)
    #[arg(short = 'T', long)]
    no_tty: bool,
    /// The command and its arguments
    #[arg(last = true, default_value = "/bin/sh")]
    command: Vec<String>,
}

impl Exec {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let has_tty = !self.no_tty && io::stdin().is_terminal() && io::stdout().is_terminal();
        let call = self.selection.get(cli, "exec")?.query("tty", has_tty);
        let call = call.query("instance", self.instance).query("task", self.task);
        let socket = call.query("command", serde_json::to_string(&self.command)?).socket().await?;
        let (input, mut output) = socket.split();

        let ExecOutput::Started(target) = receive(&mut output).await? else {
            bail!("the hub did not say that the command has started")
        };
        if has_tty {
            let ExecTarget { cluster, component, instance, .. } = target;
            let place = format!("{component} {} on {cluster}", human::short_id(&instance));
            terminal::note(Tone::Dim.on(format_args!("connected to {place}")));
        }
        let mut terminated = signal(SignalKind::terminate())?;
        let _raw = has_tty.then(RawMode::enter).transpose()?;
        tokio::select! {
            ended = print(output) => ended,
            Err(error) = forward_input(input, has_tty) => Err(error),
            // Handles `TERM` here, so that dropping `_raw` restores the terminal.
            _ = terminated.recv() => Err(Exit::Remote(143).into()),
        }
    }
}

async fn receive(socket: &mut SplitStream<Socket>) -> Result<ExecOutput> {
    while let Some(Ok(message)) = socket.next().await {
        let Message::Text(json) = message else { continue };
        match serde_json::from_str(&json).context("cannot read the hub's message")? {
            ExecOutput::Failed { message } => bail!(message),
            output => return Ok(output),
        }
    }
    bail!("the connection to the hub broke off, so the command's outcome is unknown")
}

async fn print(mut socket: SplitStream<Socket>) -> Result<()> {
    loop {
        match receive(&mut socket).await? {
            ExecOutput::Stdout { data } => {
                io::stdout().write_all(&data.0)?;
                io::stdout().flush()?;
            }
            ExecOutput::Stderr { data } => io::stderr().write_all(&data.0)?,
            ExecOutput::Exited { code: 0 } => return Ok(()),
            ExecOutput::Exited { code } => {
                return Err(Exit::Remote(code.try_into().unwrap_or(u8::MAX)).into());
            }
            ExecOutput::Started(_) | ExecOutput::Failed { .. } => {}
        }
    }
}

/// Sends standard input and resizes. It returns only on an error: `print` reports the exit.
async fn forward_input(
    mut socket: SplitSink<Socket, Message>,
    has_tty: bool,
) -> Result<Infallible> {
    let size = || {
        let (rows, columns) = Term::stdout().size();
        ExecInput::Resize { columns, rows }
    };
    let mut resized = signal(SignalKind::window_change())?;
    let (mut stdin, mut buffer) = (tokio::io::stdin(), vec![0; CHUNK_BYTES]);
    let mut send = async |input: ExecInput| {
        let sent = socket.send(Message::text(serde_json::to_string(&input)?)).await;
        if sent.is_err() || input == ExecInput::Eof {
            pending::<()>().await;
        }
        anyhow::Ok(())
    };
    if has_tty {
        send(size()).await?;
    }
    loop {
        let input = tokio::select! {
            _ = resized.recv(), if has_tty => size(),
            read = stdin.read(&mut buffer) => match read.context("cannot read the input")? {
                0 => ExecInput::Eof,
                length => ExecInput::Stdin { data: buffer[..length].into() },
            },
        };
        send(input).await?;
    }
}

/// Until this is dropped, every key is passed on as it is typed, Ctrl-C included.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // This fails only if the terminal is gone.
        let _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}
