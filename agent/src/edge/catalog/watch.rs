//! Follows Consul's catalog on three connections, however many services there are.
//!
//! The checks say which instance came, went or changed health. The list of services says whose tags
//! changed, and the list of nodes whose address did. Only those services are read again. A new port
//! or new meta moves the index of services and says no more, so it takes a sweep to find.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep_until};

use super::guard::Guard;
use super::model::{Model, slim};
use super::sweeps::Sweeps;
use crate::Agent;
use crate::clients::ApiError;
use crate::clients::consul::{CheckState, Cursor, Node};
use crate::retry::Retry;

/// An isolated change is read at once. A burst, or an index that never rests, is read this often.
const MIN_INTERVAL: Duration = Duration::from_millis(50);

/// Reads under way at once. Consul allows an address 200 connections, and Nomad shares them.
const PARALLEL_READS: usize = 4;

const PART: &str = "catalog";

enum Answer {
    Checks(Vec<CheckState>),
    Services(BTreeMap<String, u64>),
    Nodes(Vec<Node>),
}

/// Publishes a new catalog after each change. While Consul fails, the last one stands.
pub async fn watch(agent: &Agent) -> Infallible {
    let (mut guard, mut retry) = (Guard::default(), Retry::local());
    loop {
        let watcher = Watcher {
            agent,
            model: Model::default(),
            sweeps: Sweeps::default(),
            is_filtered: false,
        };
        agent.board.outcome(PART, watcher.run(&mut guard, &mut retry).await);
        retry.pause().await;
    }
}

struct Watcher<'a> {
    agent: &'a Agent,
    model: Model,
    sweeps: Sweeps,
    /// Some answer said that it left out what the token may not read.
    is_filtered: bool,
}

impl Watcher<'_> {
    /// Returns `Ok` to be started afresh.
    async fn run(mut self, guard: &mut Guard, retry: &mut Retry) -> anyhow::Result<()> {
        let consul = &self.agent.consul;
        let mut answers = stream::select_all([
            follow(async |at| consul.watch_checks(at).await.map(Answer::Checks)).boxed_local(),
            follow(async |at| consul.watch_services(at).await.map(Answer::Services)).boxed_local(),
            follow(async |at| consul.watch_nodes(at).await.map(Answer::Nodes)).boxed_local(),
        ]);
        for query in &mut answers {
            self.take(query.next().await.expect("a query ends only after an error")?);
        }
        self.sweep().await?;
        while self.publish(guard).await? {
            retry.reset();
            let due = self.sweeps.due(Instant::now());
            tokio::select! {
                biased;
                Some(answer) = answers.next() => match self.take(answer?) {
                    stale if stale.len() > self.model.nodes().len().max(PARALLEL_READS) => self.sweep().await?,
                    stale => self.read(stale).await?,
                },
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => self.sweep().await?,
            }
        }
        Ok(())
    }

    /// Returns the services to read again.
    fn take(&mut self, (answer, cursor): (Answer, Cursor)) -> BTreeSet<String> {
        self.is_filtered |= cursor.is_filtered;
        match answer {
            Answer::Checks(checks) => self.model.set_checks(checks),
            Answer::Services(services) => {
                self.sweeps.listed(cursor.index);
                self.model.set_listing(services)
            }
            Answer::Nodes(nodes) => {
                self.model.set_nodes(nodes);
                BTreeSet::new()
            }
        }
    }

    async fn read(&mut self, services: BTreeSet<String>) -> Result<(), ApiError> {
        let consul = &self.agent.consul;
        let reads =
            stream::iter(services).map(async |name| Ok((consul.registrations(&name).await?, name)));
        let mut reads = reads.buffer_unordered(PARALLEL_READS);
        while let Some(((instances, cursor), name)) = reads.try_next().await? {
            self.model.set_service(&name, slim(instances));
            self.sweeps.explained(cursor.index);
            self.is_filtered |= cursor.is_filtered;
        }
        Ok(())
    }

    /// Reads every service, by node where that takes fewer requests.
    async fn sweep(&mut self) -> Result<(), ApiError> {
        let (consul, started) = (&self.agent.consul, Instant::now());
        if self.model.nodes().len() > self.model.services().len() {
            let routed = self.model.catalog().services.keys().map(ToString::to_string);
            self.read(self.model.services().cloned().chain(routed).collect()).await?;
        } else {
            let reads = stream::iter(self.model.nodes()).map(|node| consul.registrations_on(node));
            let reads = reads.buffer_unordered(PARALLEL_READS).map_ok(|(instances, cursor)| {
                self.is_filtered |= cursor.is_filtered;
                slim(instances)
            });
            let instances = reads.try_concat().await?;
            self.model.set_all(instances);
        }
        self.sweeps.swept(started.elapsed());
        Ok(())
    }

    /// Returns false if the catalog has to be read afresh before it can be believed.
    async fn publish(&mut self, guard: &mut Guard) -> anyhow::Result<bool> {
        self.model.settle();
        let (published, catalog) = (self.agent.catalog.load(), self.model.catalog());
        let published = Option::as_ref(&published);
        if !guard.admits(&self.agent.consul, published, catalog, self.is_filtered).await? {
            return Ok(false);
        }
        if published != Some(catalog) {
            self.agent.catalog.store(Some(catalog.clone()));
        }
        self.agent.board.outcome(PART, anyhow::Ok(()));
        Ok(true)
    }
}

/// The answers of one blocking query, each with the cursor that it left.
fn follow(
    query: impl AsyncFn(&mut Cursor) -> Result<Answer, ApiError> + Copy,
) -> impl Stream<Item = Result<(Answer, Cursor), ApiError>> {
    stream::try_unfold(
        (Cursor::default(), Instant::now()),
        move |(mut cursor, earliest)| async move {
            sleep_until(earliest).await;
            let earliest = Instant::now() + MIN_INTERVAL;
            let answer = query(&mut cursor).await?;
            Ok(Some(((answer, cursor), (cursor, earliest))))
        },
    )
}
