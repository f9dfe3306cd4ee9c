//! What `--wait` does.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::anyhow;
use nomadpaas_shared::api::AppView;
use nomadpaas_shared::names::AppName;
use reqwest::{Method, StatusCode};
use tokio::time::{Instant, sleep};

use crate::deploy::Scope;
use crate::hub::{Hub, Refused};
use crate::output;

/// The hub answers from memory, so asking often costs little.
const POLL: Duration = Duration::from_millis(300);

/// Follows one app, and prints what changes on each of its clusters.
pub struct Watch<'a> {
    hub: &'a Hub,
    scope: &'a Scope,
    app: &'a AppName,
    started: Instant,
    timeout: Duration,
    printed: BTreeMap<String, String>,
}

impl<'a> Watch<'a> {
    pub fn new(
        hub: &'a Hub,
        scope: &'a Scope,
        app: &'a AppName,
        started: Instant,
        timeout: Duration,
    ) -> Self {
        Self { hub, scope, app, started, timeout, printed: BTreeMap::new() }
    }

    /// `None` once the app is gone. The clusters carry on without the hub, so this waits out a restart of it.
    pub async fn next(&mut self) -> anyhow::Result<Option<AppView>> {
        loop {
            if !self.printed.is_empty() && self.started.elapsed() >= self.timeout {
                let last: Vec<_> =
                    self.printed.iter().map(|(of, text)| format!("{of}: {text}")).collect();
                let waited = humantime::format_duration(self.timeout);
                return Err(anyhow!("gave up on {} after {waited}. {}", self.app, last.join("; ")));
            }
            sleep(POLL).await;
            match self.hub.json::<AppView>(self.scope.app(self.hub, Method::GET, self.app)).await {
                Ok(app) => {
                    self.printed.remove("hub");
                    for cluster in &app.clusters {
                        self.print(
                            cluster.name.as_str(),
                            format!("{}: {}", cluster.phase, cluster.message),
                        );
                    }
                    if app.clusters.is_empty() {
                        self.print(app.name.as_str(), app.message.clone());
                    }
                    return Ok(Some(app));
                }
                Err(error) => match error.downcast_ref().map(|Refused(problem)| problem.status) {
                    Some(status) if status == StatusCode::NOT_FOUND => return Ok(None),
                    Some(..500) => return Err(error),
                    _ => self.print("hub", error.to_string()),
                },
            }
        }
    }

    fn print(&mut self, of: &str, text: String) {
        if self.printed.get(of) != Some(&text) {
            output::note(format_args!("  {of}: {text}"));
            self.printed.insert(of.to_owned(), text);
        }
    }
}
