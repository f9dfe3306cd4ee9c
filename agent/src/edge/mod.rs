//! This node's proxy configuration, rendered from the ledger and the catalog.

pub mod catalog;
pub mod certificates;
mod file;
mod table;
mod traefik;

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use nomadpaas_shared::model::status::{Condition, Phase};
use table::Table;
use tokio::sync::Notify;
use tokio::time::timeout;
use traefik::Traefik;

use crate::Agent;

/// Covers a watch that could not be set, and retries what failed.
const RECHECK: Duration = Duration::from_secs(2);

/// Keeps the proxy's configuration current, and puts it back if it is lost.
pub async fn render(agent: &Agent) -> Infallible {
    let Some(path) = &agent.config.traefik_file else { return pending().await };
    let (mut intents, mut catalog) = (agent.ledger.intents.follow(), agent.catalog.follow());
    let disturbed = Arc::new(Notify::new());
    let mut traefik = Traefik::new(path, Arc::clone(&disturbed));
    loop {
        let table = table(agent);
        if let Some(table) = &table {
            traefik.render(table);
        }
        loop {
            if let Some(table) = &table {
                report(agent, table, traefik.enforce().await);
            }
            tokio::select! {
                _ = intents.next() => break,
                _ = catalog.next() => break,
                _ = timeout(RECHECK, disturbed.notified()) => {}
            }
        }
    }
}

/// `None` until both the intents and the catalog are known. Unknown is not empty: meanwhile the
/// proxy keeps serving what it had.
fn table(agent: &Agent) -> Option<Table> {
    let (intents, catalog) = (agent.ledger.intents.load(), agent.catalog.load());
    let catalog = catalog.as_ref().as_ref().filter(|_| intents.complete)?;
    Some(Table::new(&intents, catalog))
}

fn report(agent: &Agent, table: &Table, applied: anyhow::Result<()>) {
    let mut statuses = table.statuses.clone();
    if let Err(error) = &applied {
        let condition = Condition::new(Phase::Degraded, format!("{error:#}"));
        for status in statuses.values_mut() {
            status.condition = condition.clone();
        }
    }
    agent.board.outcome("edge", applied);
    agent.board.post_routes(statuses);
}
