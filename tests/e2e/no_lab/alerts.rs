//! The shipped Prometheus alerts, checked by `promtool` against made-up series.

use anyhow::Result;
use nomadpaas_lab::programs::{Finished, find};
use tokio::process::Command;

use crate::monitoring::RULES;

#[tokio::test]
async fn each_alert_fires_for_its_fault_and_none_for_a_healthy_fleet() -> Result<()> {
    for args in [["check", "rules", "alerts.yml"], ["test", "rules", "alerts.test.yml"]] {
        let mut promtool = Command::new(find("promtool")?);
        Finished::run(promtool.args(args).current_dir(RULES)).await?.success()?;
    }
    Ok(())
}
