//! `nomadpaas hub`.

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::{Value, json};

use crate::commands::Cli;

#[derive(clap::Subcommand)]
pub enum Hub {
    /// Check that the hub is running and can reach its store
    Health,
    /// Print the hub's Prometheus metrics
    Metrics,
    /// Print the OpenAPI document of the hub's API
    Openapi,
}

impl Hub {
    pub async fn run(self, Cli { hub, out, .. }: &Cli) -> Result<()> {
        match self {
            Self::Health => {
                hub.at_root(Method::GET, "healthz").send().await?;
                hub.at_root(Method::GET, "readyz").send().await.context("the hub is not ready")?;
                let state = json!({"address": hub.address, "ready": true});
                out.done(&state, format_args!("the hub at {} is ready", hub.address))
            }
            Self::Metrics => {
                let metrics = hub.at_root(Method::GET, "metrics").text().await?;
                out.show(&metrics, |report| metrics.lines().for_each(|line| report.line(line)))
            }
            Self::Openapi => out.data(&hub.get("openapi.json").read::<Value>().await?),
        }
    }
}
