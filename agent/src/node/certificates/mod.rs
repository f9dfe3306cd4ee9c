//! The certificates that this node's proxies serve.
//!
//! Uploaded ones arrive as intents. For the other hosts that have [`needs`], the writer places
//! [`orders`] with the [`issuers`] and puts what it gets on the cluster's [`shelf`]. Every agent
//! copies that to its own [`cache`], makes its [`choice`] from the cache and the uploads, and
//! answers ACME's challenges with its [`responder`].

pub mod cache;
mod choice;
mod provided;
mod responder;

use crate::model::certificates::needs;
use crate::store::cluster::certificates::{self, Shelf};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::model::certificates::needs::Needs;
use cache::Cache;
use chrono::Utc;
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::certificate::Bundle;
use nomadpaas_shared::model::intent::AppIntent;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::HostPattern;
use nomadpaas_shared::seal::SealingKey;
use responder::Responder;
use secrecy::SecretString;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::Agent;

/// Nothing announces that a certificate has expired, or that a full disk has room again.
const RECHECK: Duration = Duration::from_secs(10);

#[derive(Debug, Default, PartialEq)]
pub struct Certificates {
    /// `None` until they are known, which takes only this node's disk.
    pub served: Option<Vec<Arc<Certificate>>>,
    /// The server on loopback that answers `/.well-known/acme-challenge/`.
    pub responder: Option<SocketAddr>,
    /// How each host that needs a certificate stands.
    pub conditions: BTreeMap<HostPattern, Condition>,
}

/// A proxy reads the hosts from the chain.
#[derive(Debug)]
pub struct Certificate {
    /// PEM, the host's own certificate first.
    pub chain: String,
    /// PEM.
    pub key: SecretString,
}

/// The chain settles the rest.
impl PartialEq for Certificate {
    fn eq(&self, other: &Self) -> bool {
        self.chain == other.chain
    }
}

impl From<&Bundle> for Certificate {
    fn from(Bundle { chain, key, .. }: &Bundle) -> Self {
        Self { chain: chain.clone(), key: key.expose().into() }
    }
}

impl Certificates {
    /// How the app's hosts stand; `None` if none needs a certificate.
    pub fn condition(&self, app: &AppIntent) -> Option<Condition> {
        Condition::worst(needs::hosts_of(app).into_iter().map(|host| {
            let unseen = || Condition::new(Phase::Progressing, "looking for a certificate");
            let condition = self.conditions.get(&host).cloned().unwrap_or_else(unseen);
            (host, condition)
        }))
    }

    /// An app whose jobs are healthy is only as healthy as its certificates.
    pub fn qualify(&self, app: &AppIntent, jobs: Condition) -> Condition {
        match self.condition(app) {
            Some(Condition { phase, message }) if jobs.phase == Phase::Healthy => {
                Condition::new(phase, format!("{}; {message}", jobs.message))
            }
            _ => jobs,
        }
    }
}

/// Keeps [`Agent::certificates`] current.
pub async fn maintain(agent: &Agent) -> Infallible {
    let start = |has_acme| maintain_with(agent, has_acme);
    agent.config.live.drive_on(|live| live.issuers.acme.is_some(), start).await
}

async fn maintain_with(agent: &Agent, has_acme: bool) -> Infallible {
    let responder = if has_acme {
        agent.board.outcome("challenges", Responder::bind(agent).await)
    } else {
        agent.board.clear("challenges");
        None
    };
    let address = responder.as_ref().map(|responder| responder.address);
    let respond = async {
        if let Some(responder) = responder {
            agent.board.outcome("challenges", responder.serve(agent).await);
        }
        pending().await
    };
    tokio::select! {
        never = respond => never,
        never = watchdog::watch("shelf", certificates::follow(agent)) => never,
        never = watchdog::watch("certificates", publish(agent, address)) => never,
    }
}

async fn publish(agent: &Agent, responder: Option<SocketAddr>) -> Infallible {
    let (mut new_intents, mut new_shelf) = (agent.ledger.intents.follow(), agent.shelf.follow());
    let (mut cache, mut held) = Cache::open(&agent.config.data_dir, data_key(agent));
    loop {
        let needs = Needs::new(&agent.ledger.intents.load(), data_key(agent));
        let provided = provided_hosts(agent, &needs).await;
        let (shelf, unread) = (agent.shelf.load(), Shelf::default());
        let (shelf, now) = (shelf.as_ref().as_ref().unwrap_or(&unread), Utc::now());
        choice::restock(&mut held, shelf, &needs);

        let served = choice::served(&needs, &held, now);
        let certificates = Certificates {
            served: Some(served.into_iter().map(|bundle| Arc::new(bundle.into())).collect()),
            responder,
            conditions: choice::conditions(
                &agent.config.live.load().issuers,
                &needs,
                &held,
                shelf,
                &provided,
                now,
            ),
        };
        if certificates != *agent.certificates.load() {
            agent.certificates.store(certificates);
        }
        agent.board.outcome("certificates", cache.save(&held).await);
        tokio::select! {
            _ = new_intents.next() => {}
            _ = new_shelf.next() => {}
            () = watchdog::waiting(sleep(RECHECK)) => {}
        }
    }
}

/// The hosts for which Traefik has a certificate from its operator.
async fn provided_hosts(agent: &Agent, needs: &Needs) -> Vec<HostPattern> {
    let route_file = agent.config.traefik_file.clone().filter(|_| !needs.hosts.is_empty());
    let Some(route_file) = route_file else { return Vec::new() };
    spawn_blocking(move || provided::hosts(&route_file, Utc::now())).await.unwrap_or_default()
}

pub fn data_key(agent: &Agent) -> &SealingKey {
    agent.data_key()
}
