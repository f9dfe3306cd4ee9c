//! Listens where systemd would, and keeps what a `Type=notify` service says.

use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use anyhow::{Result, ensure};

use crate::{Lab, eventually};

pub struct Supervisor {
    socket: PathBuf,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Lab {
    pub fn supervisor(&self, name: &str) -> Result<Supervisor> {
        let socket = self.dir().join(format!("{name}.notify"));
        let (listener, lines) = (UnixDatagram::bind(&socket)?, Arc::<Mutex<Vec<_>>>::default());
        let heard = Arc::clone(&lines);
        // A sender blocks once a few messages are unread.
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length) = listener.recv(&mut buffer) {
                let message = String::from_utf8_lossy(&buffer[..length]);
                let mut heard = heard.lock().unwrap_or_else(PoisonError::into_inner);
                heard.extend(message.lines().map(str::to_owned));
            }
        });
        Ok(Supervisor { socket, lines })
    }
}

impl Supervisor {
    /// What systemd gives a service with `WatchdogSec=3`.
    pub fn env(&self) -> [(&'static str, String); 2] {
        [("NOTIFY_SOCKET", self.socket.display().to_string()), ("WATCHDOG_USEC", "3000000".into())]
    }

    /// Every notification, such as `READY=1`, since the last call.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.lines.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Waits until each of `words` has come, in this order, and forgets all up to the last.
    pub async fn expect(&self, words: &[&str]) -> Result<()> {
        eventually(&format!("systemd is told {words:?}"), async || {
            let mut lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
            let mut rest = lines.iter();
            ensure!(words.iter().all(|it| rest.any(|line| line.contains(it))), "{lines:?}");
            *lines = rest.cloned().collect();
            Ok(())
        })
        .await
    }
}
