//! Agents of other releases than the hub's.

use anyhow::ensure;
use nomadpaas_lab::{self as lab, eventually};
use serde_json::json;

use crate::acme::items;
use crate::link::stand_in::StandIn;

#[test]
fn the_fleet_shows_which_agents_are_behind_the_hub_or_ahead_of_it() {
    lab::run(async |lab| {
        let (hub, own) = (lab.hub().await?, env!("CARGO_PKG_VERSION"));
        let mut connected = Vec::new();
        for (cluster, version) in [("aws", own), ("gcp", "0.0.1"), ("lab", "999.0.0")] {
            hub.cli(["cluster", "create", cluster]).await?.success()?;
            let token = hub.cli(["cluster", "join-token", cluster]).await?.success()?.parse()?;
            let mut agent = StandIn::join(&token, "one").await?;
            agent.version = version;
            connected.push((agent.connect().await?, agent));
        }
        eventually("each agent has its skew", async || {
            let fleet = hub.api.get("/fleet").await?;
            let skews: Vec<_> = items(&fleet["items"]).map(|it| &it["agents"][0]["skew"]).collect();
            ensure!(json!(skews) == json!(["none", "behind", "ahead"]), "{fleet}");
            Ok(())
        })
        .await?;

        let summary = hub.cli(["fleet"]).await?.success()?;
        for words in ["1 on 0.0.1", &format!("1 behind and 1 ahead of the hub, which is on {own}")]
        {
            ensure!(summary.contains(words), "{summary}");
        }
        let list = hub.cli(["cluster", "list", "--skew", "behind"]).await?.success()?;
        ensure!(list.contains("0.0.1 (behind)") && list.lines().count() == 2, "{list}");
        let shown = hub.cli(["cluster", "show", "lab"]).await?.success()?;
        ensure!(shown.contains("999.0.0 (ahead)"), "{shown}");
        Ok(())
    });
}
