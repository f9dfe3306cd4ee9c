//! An agent is confined to its own cluster, and to the time until it is revoked.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Hub, eventually};
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::signed::Verified;
use nomadpaas_shared::model::status::{Condition, Health, Phase, Status, Subject};
use nomadpaas_shared::model::{Generation, Version};
use nomadpaas_shared::wire::{Command, JoinToken, Report};
use rcgen::KeyPair;
use serde_json::json;

use super::stand_in::{Session, StandIn};
use super::{Backup, bare_hub, cli, listed, token};
use crate::acme::{self, App};
use crate::events;

const SHOP: App = App::new("shop", &["aws"]);

#[test]
fn an_agent_can_neither_read_another_clusters_intents_nor_report_for_it() {
    lab::run(async |lab| {
        let hub = bare_hub(lab).await?;
        let mut aws = StandIn::join(&token(&hub, "aws").await?, "n1").await?;
        // The cluster that a token names is only a label: its secret decides.
        let relabelled = JoinToken { cluster: "aws".parse()?, ..token(&hub, "gcp").await? };
        let mut gcp = StandIn::join(&relabelled, "n1").await?;
        acme::create(&hub).await?;
        SHOP.submit(&hub).await?;
        hub.api.put("/tenants/acme/secrets/db", &json!({"data": {"password": "one"}})).await?;
        let backup = Backup::take(&hub).await?;
        SHOP.updated().submit(&hub).await?;

        let (mut at_aws, mut at_gcp) = (aws.connect().await?, gcp.connect().await?);
        let (for_aws, for_gcp) = (aws.intents(&mut at_aws).await?, gcp.intents(&mut at_gcp).await?);
        assert!(has_secret(&for_aws) && !has_secret(&for_gcp));
        let shop = apps(for_aws).next().context("aws lacks the app")?;
        assert_eq!(apps(for_gcp).count(), 0);

        claim(&at_gcp, shop.key(), shop.version).await?;
        hub.await_state("gcp", "online").await?;
        let app = hub.api.get(&SHOP.path()).await?;
        assert_ne!(app["phase"], "healthy", "{app}");
        assert_ne!(hub.fleet_member("aws").await?["state"], "online");

        a_certificate_is_no_use_changed_or_without_its_key(&aws, &gcp).await?;
        backup.restore(&hub).await?;
        handing_in_anothers_intent_gains_nothing(&hub, &mut gcp, &shop).await
    });
}

fn apps(intents: Vec<Verified>) -> impl Iterator<Item = Verified> {
    intents.into_iter().filter(|intent| matches!(intent.key(), ObjectKey::App(_)))
}

fn has_secret(intents: &[Verified]) -> bool {
    intents.iter().any(|intent| matches!(intent.key(), ObjectKey::Secret(_)))
}

/// Reports, as its cluster's writer, that the object is healthy.
async fn claim(session: &Session, key: ObjectKey, version: Version) -> Result<()> {
    let status = Status::new(version, Condition::new(Phase::Healthy, ""));
    let health = Some(Health { writer: true, ..Health::default() });
    session.report(Report { health, statuses: vec![(Subject::Object(key), Some(status))] }).await
}

async fn a_certificate_is_no_use_changed_or_without_its_key(
    aws: &StandIn,
    gcp: &StandIn,
) -> Result<()> {
    let mut borrowed = gcp.clone();
    borrowed.issued = aws.issued.clone();
    borrowed.refusal().await?;

    let mut changed = gcp.clone();
    let der = &mut changed.issued.certificate.0;
    let at = der.windows(5).position(|it| it == b"/gcp/").context("no cluster in it")?;
    der[at..at + 5].copy_from_slice(b"/aws/");
    let refusal = changed.refusal().await?;
    ensure!(refusal.contains("BadSignature"), "{refusal}");
    Ok(())
}

/// A restored hub recovers intents that it signed from any agent that has them, and keeps their
/// original placement.
async fn handing_in_anothers_intent_gains_nothing(
    hub: &Hub,
    gcp: &mut StandIn,
    shop: &Verified,
) -> Result<()> {
    let mut session = gcp.connect().await?;
    gcp.intents(&mut session).await?;
    claim(&session, shop.key(), Generation(u64::MAX).into()).await?;
    let command = session.sync.1.receive().await?;
    ensure!(matches!(command, Command::Fetch(_)), "{command:?}");
    session.sync.0.send(shop.envelope()).await?;

    let app = acme::await_app(hub, "shop", |app| app["revision"] == 2).await?;
    let clusters: Vec<_> = acme::items(&app["clusters"]).map(|it| &it["name"]).collect();
    ensure!(clusters == ["aws"] && app["phase"] != "healthy", "{app}");
    let mut session = gcp.connect().await?;
    let sent = gcp.intents(&mut session).await?;
    ensure!(!has_secret(&sent), "gcp was sent the secret");
    ensure!(apps(sent).count() == 0, "gcp was sent the app");
    Ok(())
}

#[test]
fn a_revoked_agent_is_cut_off_at_once_and_has_no_way_back() {
    lab::run(async |lab| {
        let hub = bare_hub(lab).await?;
        let (used, spare) = (token(&hub, "aws").await?, token(&hub, "aws").await?);
        let mut bad = StandIn::join(&used, "bad").await?;
        let mut good = StandIn::join(&used, "good").await?;
        let backup = Backup::take(&hub).await?;
        let (at_bad, at_good) = (bad.connect().await?, good.connect().await?);

        let said = cli(&hub, "agent revoke bad --cluster aws").await?;
        assert!(said.ends_with("of the node bad, and the join token that it used"), "{said}");
        assert!(at_bad.cut_off().await?.contains("it was revoked at"));
        let table = cli(&hub, "agent list --cluster aws").await?;
        assert!(table.contains(" revoked ") && table.contains(" connected "), "{table}");
        assert!(at_good.is_open());
        assert_eq!(events::await_event(&hub, "type=agent.revoke", "bad").await?["cluster"], "aws");

        assert!(bad.refusal().await?.contains("revoked"));
        let same_key = StandIn::join_with(&spare, "other", Arc::clone(&bad.key)).await;
        assert!(same_key.is_err_and(|error| error.to_string().contains("revoked")));
        let same_token = StandIn::join_with(&used, "other", Arc::new(KeyPair::generate()?)).await;
        assert!(same_token.is_err_and(|error| error.to_string().contains("not known")));

        // An agent with a certificate of a retired CA reconnects the same way as one whose
        // certificate has expired.
        cli(&hub, "authority rotate").await?;
        cli(&hub, "authority retire").await?;
        assert!(bad.refusal().await?.contains("revoked"));

        // A hub restored from before the revocation recovers it from the first agent that has it.
        drop((at_good, good.connect().await?));
        backup.restore(&hub).await?;
        let at_bad = bad.connect().await?;
        let at_good = good.connect().await?;
        assert!(at_bad.cut_off().await?.contains("revoked"));
        eventually("it is listed as gone", async || {
            let bad = listed(&hub, "bad").await?;
            ensure!(bad["revokedAt"].is_string() && bad["connected"] == false, "{bad}");
            Ok(())
        })
        .await?;

        cli(&hub, "cluster delete aws").await?;
        assert!(at_good.cut_off().await?.contains("no longer knows"));
        Ok(())
    });
}
