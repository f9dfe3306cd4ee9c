//! This node's proxy configuration, rendered from the ledger and the catalog.

mod caddy;
pub mod catalog;
pub mod certificates;
mod file;
mod table;
mod traefik;
pub mod unmanaged;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use caddy::Caddy;
use futures_util::future::OptionFuture;
use nomadpaas_shared::model::status::{Condition, Phase, Status, Subject};
use table::Table;
use tokio::sync::Notify;
use tokio::time::timeout;
use traefik::Traefik;
use unmanaged::{Routing, Tenants, Unmanaged};

use crate::Agent;

/// Finds a Caddy that restarted, covers a watch that could not be set, and retries what failed.
const RECHECK: Duration = Duration::from_secs(2);

/// Keeps each proxy's configuration current, and puts it back if it is lost.
pub async fn render(agent: &Agent) -> Infallible {
    if !agent.config.has_edge() {
        return pending().await;
    }
    let (mut intents, mut catalog) = (agent.ledger.intents.follow(), agent.catalog.follow());
    let mut certificates = agent.certificates.follow();
    let disturbed = Arc::new(Notify::new());
    let (config, node) = (&agent.config, &agent.identity.enrolment.node);
    let mut traefik =
        config.traefik_file.as_ref().map(|it| Traefik::new(it, Arc::clone(&disturbed)));
    let mut caddy = config.caddy.as_ref().map(|admin| Caddy::new(admin, node));
    let mut unmanaged = Unmanaged::new(config.traefik_version);
    loop {
        // Only the statuses are kept: a table is as large as the file made from it.
        let statuses =
            table(agent, &mut unmanaged).map(|(table, Routing { dynamic, mut refusals, .. })| {
                if let Some(traefik) = &mut traefik {
                    traefik.render(&table, dynamic);
                }
                if let Some(caddy) = &mut caddy {
                    let portable = unmanaged.portable();
                    caddy.render(&table, &portable.routes);
                    if traefik.is_none() {
                        portable.refuse_the_rest(&mut refusals);
                    }
                }
                agent.board.post_refusals(refusals);
                table.statuses
            });
        loop {
            if let Some(statuses) = &statuses {
                let applied = tokio::join!(
                    OptionFuture::from(traefik.as_mut().map(Traefik::enforce)),
                    OptionFuture::from(caddy.as_ref().map(Caddy::enforce)),
                );
                report(agent, statuses.clone(), applied.0.into_iter().chain(applied.1).collect());
            }
            tokio::select! {
                _ = intents.next() => break,
                _ = catalog.next() => break,
                _ = certificates.next() => break,
                _ = timeout(RECHECK, disturbed.notified()) => {}
            }
        }
    }
}

/// `None` until the intents, the catalog and the certificates are known. Unknown is not empty:
/// meanwhile the proxy keeps serving what it had.
fn table(agent: &Agent, unmanaged: &mut Unmanaged) -> Option<(Table, Routing)> {
    let (intents, catalog) = (agent.ledger.intents.load(), agent.catalog.load());
    let catalog = Option::as_ref(&catalog).filter(|_| intents.complete)?;
    let certificates = agent.certificates.load();
    let mut table = Table::new(&intents, catalog);
    table.certificates = certificates.served.clone()?;
    if let Some(responder) = certificates.responder {
        table.answer_challenges(responder);
    }
    let tenants = Tenants::new(intents.tenants().map(|it| &it.name), &table.domains);
    let mut routing = unmanaged.update(catalog, tenants);
    table.routes.append(&mut routing.routes);
    Some((table, routing))
}

fn report(agent: &Agent, mut statuses: BTreeMap<Subject, Status>, applied: anyhow::Result<()>) {
    if let Err(error) = &applied {
        let condition = Condition::new(Phase::Degraded, format!("{error:#}"));
        for status in statuses.values_mut() {
            status.condition = condition.clone();
        }
    }
    agent.board.outcome("edge", applied);
    agent.board.post_routes(statuses);
}
