//! An agent's events, on their way to the hub's log.

use std::fs;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use nomadpaas_lab::{self as lab, ClusterSpec, Hub, eventually};
use nomadpaas_shared::wire::journal::{Entry, MAX_BATCH, Position, Positions};
use uuid::Uuid;

use super::stand_in::{Session, StandIn};
use super::{Backup, bare_hub, token};
use crate::acme::{self, App};
use crate::events::{self, await_event};

#[test]
fn an_event_from_an_outage_outlives_a_crash_and_is_delivered_once_to_each_hub() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let agent = &aws.node().agent;
        acme::create(&hub).await?;
        acme::await_provisioned(&hub).await?;
        let backup = Backup::take(&hub).await?;

        let repair_with_hub_down = async |repairs: usize| {
            hub.kill().await?;
            agent.stop().await?;
            aws.nomad().delete(&format!("/namespace/{}", acme::NAMESPACE)).await?;
            agent.start()?;
            eventually("the repair is in the journal", async || {
                let journal = fs::read_to_string(agent.data_dir.join("journal.jsonl"))?;
                ensure!(journal.matches("tenant.drift").count() == repairs, "{journal}");
                Ok(())
            })
            .await?;
            agent.kill().await?;
            agent.start()?;
            anyhow::Ok(Utc::now())
        };
        let before = repair_with_hub_down(1).await?;
        hub.start().await?;
        let first = await_repairs(&hub, 1).await?;
        assert!(first[0] < before, "dated {first:?}, after the outage");

        // Once the second event arrives, the hub has fetched all of them. A duplicate of the first
        // would show by then.
        repair_with_hub_down(2).await?;
        hub.start().await?;
        let both = await_repairs(&hub, 2).await?;
        assert!(both[0] > before && both[1] == first[0], "{both:?}");

        backup.restore(&hub).await?;
        assert_eq!(await_repairs(&hub, 2).await?, both);
        Ok(())
    });
}

/// Their times, newest first.
async fn await_repairs(hub: &Hub, count: usize) -> Result<Vec<DateTime<Utc>>> {
    eventually(&format!("the log has {count} repairs"), async || {
        let repairs = events::list(hub, "type=tenant.drift&tenant=acme&cluster=aws").await?;
        ensure!(repairs.len() == count, "{repairs:?}");
        Ok(serde_json::from_value(repairs.iter().map(|it| it["time"].clone()).collect())?)
    })
    .await
}

#[test]
fn events_arrive_once_whatever_is_lost_and_never_pass_for_anothers() {
    lab::run(async |lab| {
        let hub = bare_hub(lab).await?;
        let mut agent = StandIn::join(&token(&hub, "aws").await?, "n1").await?;
        acme::create(&hub).await?;
        App::new("shop", &["aws"]).submit(&hub).await?;
        App::new("blog", &["gcp"]).submit(&hub).await?;
        let backup = Backup::take(&hub).await?;

        // Two connections were both asked for the same events, and both answer.
        let (mut first, mut second) = (agent.connect().await?, agent.connect().await?);
        let _asked = (marks(&mut first).await?, marks(&mut second).await?);
        second.journal.0.send(&drift(1..=3)).await?;
        marks(&mut second).await?;
        // The hub may have dropped the first by now.
        let _ = first.journal.0.send(&drift(1..=3)).await;
        await_drift(&hub, &[1, 2, 3]).await?;

        // The hub dies before the agent hears that it has them.
        second.journal.0.send(&drift(4..=4)).await?;
        await_drift(&hub, &[1, 2, 3, 4]).await?;
        hub.kill().await?;
        hub.start().await?;
        let mut session = agent.connect().await?;
        assert!(marks(&mut session).await?.cover(position(4)));
        session.journal.0.send(&drift(3..=5)).await?;
        await_drift(&hub, &[1, 2, 3, 4, 5]).await?;

        backup.restore(&hub).await?;
        let mut session = agent.connect().await?;
        assert!(!marks(&mut session).await?.cover(position(1)));
        session.journal.0.send(&drift(3..=5)).await?;
        await_drift(&hub, &[3, 4, 5]).await?;
        await_event(&hub, "type=node.eventsDropped", "n1 dropped 2 of its events").await?;

        a_forgery_is_shown_for_what_it_is(&hub, &mut session).await?;
        session.journal.0.send(&drift(7..=u64::from(MAX_BATCH) + 7)).await?;
        while marks(&mut session).await.is_ok() {}
        await_drift(&hub, &[3, 4, 5]).await
    });
}

fn position(number: u64) -> Position {
    Position { run: Uuid::nil(), number }
}

fn drift(numbers: RangeInclusive<u64>) -> Vec<Entry> {
    let entry = |number| Entry {
        position: position(number),
        time: DateTime::UNIX_EPOCH,
        kind: "app.drift".into(),
        about: "app/acme/default/shop".parse().ok(),
        message: format!("drift {number}"),
    };
    numbers.map(entry).collect()
}

async fn marks(session: &mut Session) -> Result<Positions> {
    Ok(session.journal.1.receive().await?)
}

/// Waits for the last of `numbers`, and checks that the log then has just those.
async fn await_drift(hub: &Hub, numbers: &[u64]) -> Result<()> {
    let query = "type=app.drift&cluster=aws&tenant=acme&app=shop";
    let expected: Vec<_> = numbers.iter().rev().map(|number| format!("drift {number}")).collect();
    let last = await_event(hub, query, &expected[0]).await?;
    ensure!(last["time"] == "1970-01-01T00:00:00Z" && last["actor"] == "agent:aws/n1", "{last}");
    let logged = events::list(hub, query).await?;
    let logged: Vec<_> = logged.iter().filter_map(|event| event["message"].as_str()).collect();
    ensure!(logged == expected, "{logged:?}");
    Ok(())
}

async fn a_forgery_is_shown_for_what_it_is(hub: &Hub, session: &mut Session) -> Result<()> {
    let forged = Entry {
        position: position(6),
        time: "9999-01-01T00:00:00Z".parse()?,
        kind: "app.delete".into(),
        about: Some("app/acme/default/blog".parse()?),
        message: "deleted\n".repeat(10_000),
    };
    session.journal.0.send(&[forged]).await?;
    let event = await_event(hub, "type=node.app.delete", "blog: deleted deleted").await?;
    let time: DateTime<Utc> = serde_json::from_value(event["time"].clone())?;
    ensure!(event["cluster"] == "aws" && event["tenant"].is_null(), "{event}");
    ensure!(time <= Utc::now() && event.to_string().len() < 2000, "{event}");
    Ok(())
}
