//! `nomadpaas apps` and `nomadpaas components`.

use anyhow::Result;
use nomadpaas_shared::api::components::ComponentView;
use nomadpaas_shared::api::{AppOnCluster, AppView};
use nomadpaas_shared::model::status::Phase;
use nomadpaas_shared::names::{ClusterName, EnvName, TenantName};
use reqwest::Method;

use crate::args::{App, AppArgs, Scope, any_of, variant};
use crate::commands::Cli;
use crate::terminal::{Text, Tone, cells, human};

const HEADER: [&str; 6] = ["APP", "REVISION", "PHASE", "CLUSTERS", "UPDATED", "URLS"];

#[derive(clap::Args)]
pub struct Apps {
    /// Show only names that contain this text
    name: Option<String>,
    /// Show only this tenant [default: all that you may see]
    #[arg(short, long, value_name = "NAME")]
    tenant: Option<TenantName>,
    /// Show only this environment [default: all]
    #[arg(short, long, value_name = "NAME")]
    env: Option<EnvName>,
    /// Show only apps on this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// Show only apps in these phases, such as degraded,failed
    #[arg(long, value_name = "PHASE,...", value_delimiter = ',', value_parser = variant::<Phase>)]
    phase: Vec<Phase>,
}

impl Apps {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let call = cli.hub.get("apps").query("name", self.name).query("phase", any_of(&self.phase));
        let call = call.query("tenant", self.tenant).query("env", self.env);
        let apps = call.query("cluster", self.cluster).list().await?;
        cli.out.list(&apps, "no app was found", HEADER, |app| row(App::from(app).into(), app))
    }
}

pub async fn in_scope(cli: &Cli, scope: &Scope) -> Result<()> {
    let apps = scope.call(&cli.hub, Method::GET, "apps").list().await?;
    let if_none = format!("{scope} has no apps; `nomadpaas init` starts one");
    cli.out.list(&apps, if_none, HEADER, |app: &AppView| row((&app.name).into(), app))
}

fn row(name: Text, app: &AppView) -> [Text; 6] {
    let clusters = clusters(&app.clusters, app.cluster_count);
    let urls = Text::join(app.urls.iter().map(|it| Tone::Link.on(it)), " ");
    cells![name, app.revision, human::phase(app.phase), clusters, human::age(app.updated_at), urls]
}

/// The clusters' names if there are few, or else their number.
pub fn clusters(listed: &[AppOnCluster], count: usize) -> String {
    match count {
        ..4 => listed.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(","),
        many => many.to_string(),
    }
}

pub async fn components(cli: &Cli, app: &AppArgs) -> Result<()> {
    let components = app.resolve(&cli.context)?.get(&cli.hub, "components").list().await?;
    let header = ["COMPONENT", "TYPE", "REVISION", "REPLICAS", "IMAGES", "ROUTES"];
    cli.out.list(&components, "the app has no components", header, |it: &ComponentView| {
        let routes = it.routes.iter().map(|route| {
            let scheme = if route.tls { "https" } else { "http" };
            Tone::Link.on(format_args!("{scheme}://{}{}", route.host, route.path))
        });
        cells![
            &it.name,
            &it.r#type,
            it.revision,
            it.replicas,
            it.images.join(","),
            Text::join(routes, " ")
        ]
    })
}
