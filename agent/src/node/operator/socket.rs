//! The socket in the data directory, which only root and the agent's own user may use.

use std::convert::Infallible;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::{StreamExt, stream};
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::wire::{Reader, Writer};
use serde::{Deserialize, Serialize};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;

use crate::clients::backoff::Backoff;
use crate::model::settings::LiveSettings;
use crate::node::operator::LocalCommand;
use crate::store::cluster::operator::Operator;
use crate::store::{Store, data_dir};

const NAME: &str = "agent.sock";
const PART: &str = "socket";

/// A Unix socket's path must be shorter than this to be portable.
const MAX_PATH_BYTES: usize = 104;

/// How long a command may take. It makes a few calls to Consul, each of up to 10 s.
const TIMEOUT: Duration = Duration::from_mins(1);

/// People type these commands, so a few at once is plenty.
const PARALLEL_COMMANDS: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Call {
    /// The caller's `SUDO_USER` or `USER`. It is only recorded, and grants nothing.
    pub user: Option<String>,
    pub why: String,
    pub order: LocalCommand,
}

/// Serves commands. Failing to listen is reported as a problem, and stops nothing else.
pub async fn serve(store: &Store, settings: &Snapshot<LiveSettings>) -> Infallible {
    let (dir, mut backoff) = (&store.data_dir, Backoff::local());
    loop {
        let listener =
            listen(dir).with_context(|| format!("cannot listen on {}", dir.join(NAME).display()));
        if let Some(listener) = store.reporter.report(PART, listener) {
            let calls = stream::unfold((), async |()| Some((listener.accept().await.ok()?.0, ())));
            let each = async |call| {
                if let Ok(Err(error)) =
                    timeout(TIMEOUT, handle(store, &settings.load(), call)).await
                {
                    tracing::debug!("cannot answer on the socket: {error:#}");
                }
            };
            calls.for_each_concurrent(PARALLEL_COMMANDS, each).await;
        }
        backoff.pause().await;
    }
}

fn listen(dir: &Path) -> anyhow::Result<UnixListener> {
    // This agent has the directory's lock, so whoever made that socket is gone.
    data_dir::remove(&dir.join(NAME))?;
    let (_dir, path) = address(dir)?;
    let listener = UnixListener::bind(&path)?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

async fn handle(
    store: &Store,
    settings: &LiveSettings,
    mut stream: UnixStream,
) -> anyhow::Result<()> {
    let uid = stream.peer_cred()?.uid();
    let (receive, send) = stream.split();
    let outcome = async {
        // Check the caller too, since the socket's mode is set only a moment after it is bound.
        let is_trusted = uid == 0 || uid == rustix::process::geteuid().as_raw();
        ensure!(
            is_trusted,
            "only root and the agent's own user may send it commands; run this with sudo"
        );
        let Call { user, why, order } = Reader::new(receive).receive().await?;
        let user = user.unwrap_or_else(|| format!("user {uid}"));
        let by = format!("{user:.64} on {}", store.identity.enrolment.node);
        super::execute(store, &settings.policy, &Operator::new(store, by, &why)?, order).await
    };
    let outcome = outcome.await.map_err(|error| format!("{error:#}"));
    Ok(Writer::new(send).send(&outcome).await?)
}

/// Returns the agent's answer, or `None` if no agent is running.
pub async fn call(dir: &Path, call: &Call) -> anyhow::Result<Option<String>> {
    let connect = async {
        let (_dir, path) = address(dir)?;
        UnixStream::connect(path).await
    };
    let connected = connect.await;
    let mut stream = match connected.as_ref().map_err(io::Error::kind) {
        Err(ErrorKind::NotFound | ErrorKind::ConnectionRefused) => return Ok(None),
        Err(ErrorKind::PermissionDenied) => {
            bail!("cannot open {}: run this as root", dir.display())
        }
        _ => connected.with_context(|| format!("cannot open {}", dir.join(NAME).display()))?,
    };
    let (receive, send) = stream.split();
    let exchange = async {
        Writer::new(send).send(call).await?;
        Reader::new(receive).receive::<Result<String, String>>().await
    };
    let answer = timeout(TIMEOUT, exchange).await.context(
        "the agent did not answer in time; run `nomadpaas-agent status` to see whether the \
         command took effect",
    )?;
    answer.context("the agent did not answer")?.map(Some).map_err(|refusal| anyhow!(refusal))
}

/// The socket's path. A long one goes through `/proc`, and works while the returned file is open.
fn address(dir: &Path) -> io::Result<(File, PathBuf)> {
    let (open, mut path) = (File::open(dir)?, dir.join(NAME));
    if path.as_os_str().len() >= MAX_PATH_BYTES {
        path = format!("/proc/self/fd/{}/{NAME}", open.as_raw_fd()).into();
    }
    Ok((open, path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_socket_is_private_whatever_the_length_of_its_path_and_replaces_a_dead_one() {
        let root = tempfile::tempdir().unwrap();
        for name in ["short".to_owned(), "long".repeat(50)] {
            let dir = root.path().join(name);
            data_dir::create(&dir).unwrap();
            drop(listen(&dir).unwrap());
            let status = Call { user: None, why: String::new(), order: LocalCommand::Status };
            assert_eq!(call(&dir, &status).await.unwrap(), None);

            let _listener = listen(&dir).unwrap();
            assert_eq!(dir.join(NAME).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        }
    }
}
