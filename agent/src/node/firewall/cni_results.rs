//! Reads the files in which CNI caches its results. Only root can read them, so an unprivileged
//! agent gets them over a socket from `nomadpaas-cni.service`.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};

const FOLDER: &str = "/var/lib/cni/results";

/// Where `nomadpaas-cni.socket` listens.
const SOCKET: &str = "/run/nomadpaas-cni.sock";

/// Generous, since the first call waits for systemd to start the socket's service.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The text of each file, or why they cannot be read.
type Reply = Result<Vec<String>, String>;

pub fn read() -> anyhow::Result<Vec<String>> {
    match read_folder(FOLDER.as_ref()) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => ask(SOCKET.as_ref())
            .with_context(|| {
                format!(
                    "cannot read {FOLDER}; start nomadpaas-cni.socket, or run the agent as root \
                     or with CAP_DAC_READ_SEARCH"
                )
            }),
        results => results.with_context(|| format!("cannot read {FOLDER}")),
    }
}

/// Sends the results to each caller of the listening socket that is standard input.
pub fn share() -> anyhow::Result<()> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    loop {
        let accepted = listener.set_nonblocking(false).and_then(|()| listener.accept());
        let (caller, _) = accepted.context("cannot take calls on standard input")?;
        if let Err(error) = answer(caller, FOLDER.as_ref()) {
            tracing::warn!("cannot send CNI's results: {error}");
        }
    }
}

fn answer(mut caller: UnixStream, folder: &Path) -> io::Result<()> {
    let answer: Reply = read_folder(folder).map_err(|error| error.to_string());
    caller.set_write_timeout(Some(TIMEOUT))?;
    caller.write_all(&serde_json::to_vec(&answer)?)
}

fn ask(socket: &Path) -> anyhow::Result<Vec<String>> {
    let stream = UnixStream::connect(socket)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    let answer: Reply = serde_json::from_str(&io::read_to_string(stream)?)?;
    answer.map_err(|reason| anyhow!(reason))
}

fn read_folder(folder: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut results = Vec::new();
    for entry in entries {
        match fs::read(entry?.path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            bytes => results.push(String::from_utf8_lossy(&bytes?).into_owned()),
        }
    }
    Ok(results)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_cannot_be_read_is_not_passed_on_as_an_empty_one() {
        let dir = tempfile::tempdir().unwrap();
        let (socket, folder) = (dir.path().join("socket"), dir.path().join("results"));
        let listener = UnixListener::bind(&socket).unwrap();
        let relayed = || {
            std::thread::scope(|scope| {
                scope.spawn(|| answer(listener.accept().unwrap().0, &folder).unwrap());
                ask(&socket)
            })
        };

        assert!(relayed().unwrap().is_empty());
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("one"), "{\"half").unwrap();
        assert_eq!(relayed().unwrap(), ["{\"half"]);
        fs::create_dir(folder.join("folder")).unwrap();
        assert!(relayed().unwrap_err().to_string().contains("Is a directory"));
    }
}
