//! An agent that is slow, or that sends too much, delays no other agent.

use std::cell::Cell;
use std::convert::Infallible;

use anyhow::{Result, bail, ensure};
use nomadpaas_lab::{self as lab, Hub, eventually};
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::model::intent::Body;
use nomadpaas_shared::model::status::{Condition, Phase, Status, Subject};
use nomadpaas_shared::wire::{Command, Receipt, Report};
use serde_json::json;
use tokio::time::Instant;

use super::stand_in::{Session, StandIn};
use super::{bare_hub, token};
use crate::acme;

const REVISIONS: u32 = 10;

/// The size of each report.
const KILOBYTES: u64 = 500;

#[test]
fn a_stalled_agent_gets_no_backlog_a_flooding_one_is_slowed_and_another_gets_every_deploy() {
    lab::run(async |lab| {
        let hub = bare_hub(lab).await?;
        acme::create(&hub).await?;
        let (prompt, mut at_prompt) = connect(&hub, "aws", "prompt").await?;
        let (stalled, mut at_stalled) = connect(&hub, "gcp", "stalled").await?;
        let (_, at_loud) = connect(&hub, "gcp", "loud").await?;

        let (start, sent) = (Instant::now(), Cell::new(0));
        let deploys = async {
            let is_past_its_burst = async || {
                ensure!(sent.get() > 15_000, "only {} kB were sent", sent.get());
                Ok(())
            };
            eventually("the flood is under way", is_past_its_burst).await?;
            for revision in 1..=REVISIONS {
                let properties = json!({"image": format!("web:{revision}")});
                let web = json!({
                    "name": "web",
                    "type": "worker",
                    "properties": properties,
                    "targetClusters": ["aws", "gcp"],
                });
                acme::deploy(&hub, "shop", json!([web])).await?;
                assert_eq!(next_revision(&prompt, &mut at_prompt).await?, revision);
            }
            anyhow::Ok(())
        };
        tokio::select! {
            done = deploys => done?,
            Err(error) = flood(&at_loud, &sent) => return Err(error),
        }

        // The hub's limit: an initial burst, the reports in flight, and then a megabyte a second.
        let allowed = 10_000 + 6 * KILOBYTES + 1000 * (start.elapsed().as_secs() + 1);
        assert!(sent.get() <= allowed, "the hub took {} kB in {:?}", sent.get(), start.elapsed());
        assert_eq!(next_revision(&stalled, &mut at_stalled).await?, 1);
        assert_eq!(next_revision(&stalled, &mut at_stalled).await?, REVISIONS);
        Ok(())
    });
}

async fn connect(hub: &Hub, cluster: &str, node: &str) -> Result<(StandIn, Session)> {
    let mut agent = StandIn::join(&token(hub, cluster).await?, node).await?;
    let mut session = agent.connect().await?;
    agent.intents(&mut session).await?;
    Ok((agent, session))
}

/// Reports as fast as the hub reads, and counts the kilobytes.
async fn flood(session: &Session, sent: &Cell<u64>) -> Result<Infallible> {
    let message = "x".repeat(usize::try_from(KILOBYTES)? * 1000);
    let status = Status::new(Generation(1).into(), Condition { phase: Phase::Failed, message });
    let statuses = vec![(Subject::Routes("acme/default/other".parse()?), Some(status))];
    loop {
        session.report(Report { health: None, statuses: statuses.clone() }).await?;
        sent.update(|sent| sent + KILOBYTES);
    }
}

/// Takes the next batch, which must be one app.
async fn next_revision(agent: &StandIn, session: &mut Session) -> Result<u32> {
    let (replies, commands) = &mut session.sync;
    let Command::Store(mut batch) = commands.receive().await? else { bail!("it is no batch") };
    ensure!(batch.len() == 1, "{batch:?}");
    let intent = agent.credentials.intent_key.verify(batch.remove(0))?;
    replies.send(&[Receipt::Stored(intent.version)]).await?;
    let Body::App(app) = &intent.body else { bail!("{intent:?}") };
    Ok(app.revision)
}
