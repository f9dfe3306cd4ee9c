//! Reads the settings again on `HUP`, and when one of their files changes.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ffi::OsStr;
use std::io;
use std::path::{self, Path};
use std::sync::Arc;
use std::time::Duration;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::sources::Sources;
use crate::systemd;

/// How often to poll for changes that raise no event, such as behind a symlink.
const POLL_INTERVAL: Duration = Duration::from_secs(10);

/// Files must stay the same for this long, so that none is read between truncating and writing.
const DEBOUNCE: Duration = Duration::from_millis(500);

/// The settings that were changed in the file, but only take effect after a restart.
#[derive(Debug, Default)]
pub struct NeedsRestart(Vec<&'static str>);

impl NeedsRestart {
    /// Takes every setting that needs a restart, each with whether it has changed.
    pub fn among(keys: impl IntoIterator<Item = (&'static str, bool)>) -> Self {
        Self(keys.into_iter().filter_map(|(key, has_changed)| has_changed.then_some(key)).collect())
    }
}

/// Decides when to reload the settings, and tells systemd and the log how that went.
pub struct Reloader {
    hangup: Signal,
    /// Read the initial settings through this, so that their files are watched.
    pub sources: Sources,
}

impl Reloader {
    /// From this call on, `HUP` does not end the process.
    pub fn new() -> io::Result<Self> {
        Ok(Self { hangup: signal(SignalKind::hangup())?, sources: Sources::default() })
    }

    /// Calls `reload` on each `HUP` or file change. If that fails, it must leave the settings as
    /// they were. `status` is the text for `systemctl status`.
    pub async fn run(
        mut self,
        status: &str,
        mut reload: impl FnMut(&mut Sources) -> anyhow::Result<NeedsRestart>,
    ) -> Infallible {
        loop {
            let is_sighup = tokio::select! {
                _ = self.hangup.recv() => true,
                () = changed(&mut self.sources) => false,
            };
            systemd::reloading();
            self.sources.begin_reload(is_sighup);
            let warning = match reload(&mut self.sources) {
                Ok(NeedsRestart(keys)) if keys.is_empty() => {
                    tracing::info!("reloaded the settings");
                    systemd::ready(status);
                    continue;
                }
                Ok(NeedsRestart(keys)) => {
                    format!(
                        "reloaded the settings, but it takes a restart to change {}",
                        keys.join(", ")
                    )
                }
                Err(error) => format!("keeping the old settings: {error:#}"),
            };
            tracing::warn!("{warning}");
            systemd::ready(&format!("{status}; {warning}"));
        }
    }
}

async fn changed(sources: &mut Sources) {
    let file_event = Arc::new(Notify::new());
    let _watcher = watch(sources, Arc::clone(&file_event));
    while !sources.refresh() {
        let _ = timeout(POLL_INTERVAL, file_event.notified()).await;
    }
    sleep(DEBOUNCE).await;
    while sources.refresh() {
        sleep(DEBOUNCE).await;
    }
}

/// Watches the folders, since a watch on a file would end with the first rename.
fn watch(sources: &Sources, file_event: Arc<Notify>) -> Option<RecommendedWatcher> {
    let paths: Vec<_> = sources.paths().filter_map(|it| path::absolute(it).ok()).collect();
    let folders: BTreeSet<_> = paths.iter().filter_map(|it| it.parent()).collect();
    if folders.is_empty() {
        return None;
    }
    let names: BTreeSet<_> =
        paths.iter().filter_map(|it| it.file_name()).map(OsStr::to_owned).collect();
    let on_event = move |event: notify::Result<Event>| {
        let is_ours = |path: &Path| path.file_name().is_some_and(|name| names.contains(name));
        if event.map_or(true, |event| event.paths.iter().any(|path| is_ours(path))) {
            file_event.notify_one();
        }
    };
    let writes = Config::default().with_event_kinds(EventKindMask::CORE);
    let mut watcher = RecommendedWatcher::new(on_event, writes).ok()?;
    for folder in folders {
        // Polling covers a folder that is missing or unreadable.
        let _ = watcher.watch(folder, RecursiveMode::NonRecursive);
    }
    Some(watcher)
}
