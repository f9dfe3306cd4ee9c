//! A jump of the hub's clock deletes nothing by age.

use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, Hub, Reply, programs, throughout};
use reqwest::Method;
use serde_json::json;

use super::mint;
use crate::acme::{self, items};

#[test]
fn a_clock_that_is_400_days_ahead_for_a_while_costs_no_event_key_or_receipt() {
    lab::run(async |lab| {
        let hub = lab.hub().await?;
        acme::create(&hub).await?;
        let key = mint(&hub.api, "/keys", "ci", "viewer").await?;
        create_cluster_once(&hub).await?;
        hub.stop().await?;

        // Only the hub's process sees this clock, on which a minute takes a second.
        let clock = hub.write("clock", "+400d x60")?;
        let library = programs::tools_dir().join("libfaketime.so");
        let hub = hub
            .with_env("LD_PRELOAD", library.display().to_string())
            .with_env("FAKETIME_TIMESTAMP_FILE", clock.display().to_string());
        hub.start().await?;
        ensure!(key.status("/whoami").await? == 401, "the clock is not ahead");
        mint(&hub.api, "/keys", "later", "viewer").await?;
        throughout(Duration::from_secs(15), "the audit log is kept", async || {
            // The hub's time limits are 60 times as short too, and may cut a call off.
            let Ok(events) = hub.api.get("/events?type=tenant.create").await else { return Ok(()) };
            ensure!(items(&events["items"]).count() == 1, "{events}");
            Ok(())
        })
        .await?;
        lab::eventually("the hub has looked for old records", async || {
            ensure!(
                hub.log()?.contains("days ahead of the time that this hub has measured itself")
            );
            Ok(())
        })
        .await?;
        hub.stop().await?;

        hub.write("clock", "+0")?;
        hub.start().await?;
        assert_eq!(items(&hub.api.get("/events?type=tenant.create").await?["items"]).count(), 1);
        assert_eq!(key.status("/whoami").await?, 200);
        assert_eq!(create_cluster_once(&hub).await?.header("idempotent-replayed"), "true");
        Ok(())
    });
}

async fn create_cluster_once(hub: &Hub) -> Result<Reply> {
    let request = hub.api.request(Method::POST, "/clusters").header("idempotency-key", "once");
    Reply::to(request.json(&json!({"name": "aws"}))).await?.success()
}
