//! This node's proxy configuration, rendered from the ledger and the catalog.

pub mod catalog;
mod file;
mod routes;
mod traefik;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nomadpaas_shared::model::status::{Condition, Phase, Status, Subject};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::Agent;

/// Covers a watch that could not be set, and retries a write that failed.
const RECHECK: Duration = Duration::from_secs(5);

struct Rendering {
    bytes: Vec<u8>,
    statuses: BTreeMap<Subject, Status>,
}

/// Keeps the route file current, and puts it back if someone changes or removes it.
pub async fn render(agent: &Agent) -> Infallible {
    let Some(path) = &agent.config.traefik_file else { return pending().await };
    let (mut intents, mut catalog) = (agent.ledger.intents.follow(), agent.catalog.follow());
    let (disturbed, mut watcher) = (Arc::new(Notify::new()), None);
    let mut rendering = rendering(agent).map(Arc::new);
    loop {
        if let Some(rendering) = &rendering {
            publish(agent, path, rendering).await;
            watcher = watcher.or_else(|| file::watch(path, Arc::clone(&disturbed)).ok());
        }
        tokio::select! {
            _ = intents.next() => {}
            _ = catalog.next() => {}
            _ = timeout(RECHECK, disturbed.notified()) => continue,
        }
        rendering = self::rendering(agent).map(Arc::new);
    }
}

/// `None` until both the intents and the catalog are known. Unknown is not empty: meanwhile the
/// file from the agent's last run keeps serving.
fn rendering(agent: &Agent) -> Option<Rendering> {
    let (intents, catalog) = (agent.ledger.intents.load(), agent.catalog.load());
    let catalog = catalog.as_ref().as_ref().filter(|_| intents.complete)?;
    let (mut all, mut statuses) = (Vec::new(), BTreeMap::new());
    for (version, app, _tenant) in intents.running() {
        let routes = routes::of_app(app, catalog);
        if !routes.is_empty() {
            statuses.insert(
                Subject::Routes(app.id.clone()),
                Status::new(version, routes::condition(&routes)),
            );
            all.extend(routes);
        }
    }
    Some(Rendering { bytes: traefik::render(&all), statuses })
}

async fn publish(agent: &Agent, path: &Path, rendering: &Arc<Rendering>) {
    let (target, content) = (path.to_owned(), Arc::clone(rendering));
    let written =
        async { spawn_blocking(move || file::replace(&target, &content.bytes)).await? }.await;
    let mut statuses = rendering.statuses.clone();
    if let Err(error) = &written {
        let condition = Condition::new(Phase::Degraded, format!("{error:#}"));
        for status in statuses.values_mut() {
            status.condition = condition.clone();
        }
    }
    agent.board.outcome("edge", written);
    agent.board.post_routes(statuses);
}
