//! A relay between Nomad and Docker, which delays Nomad's query for the state of an `exec` command.
//!
//! Nomad asks as soon as it is attached. On a busy machine Docker may not have started the command
//! by then, and Nomad takes "not running" for an exit with 0.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tokio::io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::sandbox::Host;

const HEAD_START: Duration = Duration::from_millis(500);

/// It relays until it is dropped.
pub struct ExecRelay {
    _listener: JoinSet<()>,
}

impl ExecRelay {
    pub fn socket(host: &Host) -> PathBuf {
        host.dir.join("relay.sock")
    }

    pub fn start(host: &Host) -> Result<Self> {
        let (nomad, docker) =
            (UnixListener::bind(Self::socket(host))?, host.dir.join("docker.sock"));
        let mut listener = JoinSet::new();
        listener.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((nomad, _)) = nomad.accept().await {
                let docker = docker.clone();
                connections.spawn(async move { carry(nomad, &docker).await });
            }
        });
        Ok(Self { _listener: listener })
    }
}

/// Each direction is closed separately, since a command's input ends before its output.
async fn carry(nomad: UnixStream, docker: &Path) -> io::Result<()> {
    let (from_nomad, mut to_nomad) = nomad.into_split();
    let (mut from_docker, mut to_docker) = UnixStream::connect(docker).await?.into_split();
    let requests = async move {
        let mut from_nomad = BufReader::new(from_nomad);
        loop {
            let chunk = from_nomad.fill_buf().await?;
            if chunk.is_empty() {
                return io::Result::Ok(());
            }
            if chunk.starts_with(b"GET ") && chunk.windows(6).any(|it| it == b"/exec/") {
                sleep(HEAD_START).await;
            }
            to_docker.write_all(chunk).await?;
            let length = chunk.len();
            from_nomad.consume(length);
        }
    };
    let answers = async move { io::copy(&mut from_docker, &mut to_nomad).await };
    let (requests, answers) = tokio::join!(requests, answers);
    requests.and(answers.map(drop))
}
