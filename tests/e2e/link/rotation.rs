//! Rotating the CA, and hubs that have lost track of it.

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, Hub, eventually};
use nomadpaas_shared::tls::Epoch;
use serde_json::{Value, json};

use super::stand_in::StandIn;
use super::{Backup, bare_hub, cli, token};
use crate::events::await_event;

#[test]
fn a_rotation_voids_old_keys_and_tokens_but_locks_out_no_agent_even_across_a_restore() {
    lab::run(async |lab| {
        let hub = bare_hub(lab).await?;
        let old_token = token(&hub, "aws").await?;
        let backup = Backup::take(&hub).await?;
        let mut here = StandIn::join(&old_token, "here").await?;
        let mut away = StandIn::join(&old_token, "away").await?;
        let mut away_copy = away.clone();
        let mut copy = here.clone();
        let at_copy = copy.connect().await?;

        cli(&hub, "authority rotate").await?;
        let session = here.connect().await?;
        assert_eq!(here.issued.anchor.epoch, Epoch::FIRST.next());
        assert!(at_copy.cut_off().await?.contains("another copy"));
        assert!(copy.refusal().await?.contains("another copy"));
        await_authority(&hub, json!([2, 1, 1, 1])).await?;

        cli(&hub, "authority retire").await?;
        let late = StandIn::join(&old_token, "late").await;
        assert!(late.is_err_and(|error| error.to_string().contains("retired")));
        assert!(session.is_open());
        drop((session, here.connect().await?));
        away.connect().await?;
        // On this connection the agent learns that the other agent's old key was replaced.
        here.connect().await?;
        await_event(
            &hub,
            "type=agent.return",
            "away came back with a certificate of the retired CA 1",
        )
        .await?;
        await_authority(&hub, json!([2, 2, 2, 0])).await?;

        // Neither agent, nor the rotation, is in the backup.
        backup.restore(&hub).await?;
        await_authority(&hub, json!([1, 1, 0, 0])).await?;
        here.connect().await?;
        assert!(copy.refusal().await?.contains("another copy"));
        assert!(away_copy.refusal().await?.contains("retired"));
        away.connect().await?;
        await_authority(&hub, json!([2, 2, 2, 0])).await?;
        StandIn::join(&token(&hub, "aws").await?, "new").await?.connect().await?;

        backup.keys_only().restore(&hub).await?;
        here.connect().await?;
        assert!(away_copy.refusal().await?.contains("retired"));
        away.connect().await?;
        await_authority(&hub, json!([2, 2, 2, 0])).await
    });
}

/// `expected` is the current CA, the oldest, and how many agents are current and behind.
async fn await_authority(hub: &Hub, expected: Value) -> Result<()> {
    eventually(&format!("the authority shows {expected}"), async || {
        let it = hub.api.get("/authority").await?;
        let figures = json!([it["epoch"], it["oldest"], it["agentsCurrent"], it["agentsBehind"]]);
        ensure!(figures == expected, "{it}");
        Ok(())
    })
    .await
}
