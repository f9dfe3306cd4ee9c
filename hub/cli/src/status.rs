//! `nomadpaas status`.

use std::time::Duration;

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::{AppView, ClusterView};
use nomadpaas_shared::names::{AppName, EnvName};
use reqwest::Method;

use crate::deploy::Scope;
use crate::hub::Hub;
use crate::output;

#[derive(clap::Args)]
pub struct Status {
    #[arg(requires = "tenant")]
    app: Option<AppName>,
    /// Without a tenant, shows the fleet
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    #[arg(long, value_name = "NAME", default_value_t, requires = "tenant")]
    env: EnvName,
}

impl Status {
    pub async fn run(self, hub: &Hub) -> anyhow::Result<()> {
        let Self { app, tenant, env } = self;
        match (tenant, app) {
            (None, _) => fleet(hub).await,
            (Some(tenant), None) => Ok(show_apps(
                hub.list(&["tenants", &tenant, "apps"], &[("env", env.as_str())]).await?,
            )?),
            (Some(tenant), Some(app)) => {
                Ok(show_app(&hub.json(Scope { tenant, env }.app(hub, Method::GET, &app)).await?)?)
            }
        }
    }
}

pub async fn fleet(hub: &Hub) -> anyhow::Result<()> {
    let rows = hub.list::<ClusterView>(&["fleet"], &[]).await?.into_iter().map(|cluster| {
        let writer = cluster.agents.iter().find(|agent| agent.writer);
        [
            cluster.name.to_string(),
            cluster.state.to_string(),
            cluster.agents.len().to_string(),
            writer.map_or_else(|| "-".to_owned(), |agent| agent.node.to_string()),
            age(cluster.last_seen),
            cluster.message,
        ]
    });
    Ok(output::table(["CLUSTER", "STATE", "AGENTS", "WRITER", "SEEN", "MESSAGE"], rows)?)
}

fn show_apps(apps: Vec<AppView>) -> std::io::Result<()> {
    let rows = apps.into_iter().map(|app| {
        let clusters: Vec<_> = app.clusters.iter().map(|cluster| cluster.name.as_str()).collect();
        let (revision, phase) = (app.revision.to_string(), app.phase.to_string());
        [app.name.to_string(), revision, phase, clusters.join(","), app.urls.join(" ")]
    });
    output::table(["APP", "REVISION", "PHASE", "CLUSTERS", "URLS"], rows)
}

fn show_app(app: &AppView) -> std::io::Result<()> {
    output::line(format_args!(
        "{}/{}/{} revision {} is {}",
        app.tenant, app.env, app.name, app.revision, app.phase
    ))?;
    app.urls.iter().try_for_each(output::line)?;

    output::line("")?;
    let rows = app.clusters.iter().map(|it| {
        let revision = it.revision.map_or_else(|| "-".to_owned(), |revision| revision.to_string());
        [
            it.name.to_string(),
            revision,
            it.phase.to_string(),
            age(it.observed_at),
            it.message.clone(),
        ]
    });
    output::table(["CLUSTER", "REVISION", "PHASE", "SEEN", "MESSAGE"], rows)?;

    let endpoints = app
        .clusters
        .iter()
        .flat_map(|cluster| cluster.endpoints.iter().map(move |it| (cluster, it)));
    let rows: Vec<_> = endpoints
        .map(|(cluster, it)| {
            [
                cluster.name.to_string(),
                it.component.to_string(),
                it.name.clone(),
                it.address.clone(),
            ]
        })
        .collect();
    if rows.is_empty() {
        return Ok(());
    }
    output::line("")?;
    output::table(["CLUSTER", "COMPONENT", "PORT", "ENDPOINT"], rows)
}

fn age(time: Option<DateTime<Utc>>) -> String {
    let Some(time) = time else { return "-".to_owned() };
    let seconds = (Utc::now() - time).to_std().unwrap_or_default().as_secs();
    let age = humantime::format_duration(Duration::from_secs(seconds)).to_string();
    format!("{} ago", age.split(' ').next().unwrap_or_default())
}
