//! `nomadpaas catalog`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use nomadpaas_shared::api::catalog::{CatalogEntry, CatalogKind, CatalogService, Dependency};
use nomadpaas_shared::model::status::Phase;
use nomadpaas_shared::names::{EnvName, TenantName};

use crate::args::{any_of, variant};
use crate::commands::Cli;
use crate::terminal::{self, Format, Text, cells, human};

const HEADER: [&str; 6] = ["NAME", "KIND", "PHASE", "CLUSTERS", "GIT", "DEPENDS ON"];

#[derive(clap::Args)]
pub struct Catalog {
    /// Show only names that contain this text
    name: Option<String>,
    /// Show only this tenant [default: all that you may see]
    #[arg(short, long, value_name = "NAME")]
    tenant: Option<TenantName>,
    /// Show only this environment [default: all]
    #[arg(short, long, value_name = "NAME")]
    env: Option<EnvName>,
    /// Show only entries that are in one of these phases in some environment, such as
    /// degraded,failed
    #[arg(long, value_name = "PHASE,...", value_delimiter = ',', value_parser = variant::<Phase>)]
    phase: Vec<Phase>,
    /// Print the whole catalog as Backstage entities, in YAML
    #[arg(long, conflicts_with_all = ["name", "tenant", "env", "phase"])]
    backstage: bool,
}

impl Catalog {
    pub async fn run(self, Cli { hub, out, .. }: &Cli) -> Result<()> {
        if self.backstage {
            ensure!(*out != Format::Json, "Backstage's entities are YAML; leave out -o json");
            let call = hub.get("catalog/backstage.yaml").query("hubUrl", &hub.address);
            return Format::verbatim(&call.text().await?);
        }
        let call = hub.get("catalog").query("name", self.name).query("phase", any_of(&self.phase));
        let call = call.query("tenant", self.tenant).query("env", self.env);
        let services: Vec<CatalogService> = call.list().await?;
        if out.is_text() && services.is_empty() {
            terminal::note("no app or resource was found");
            return Ok(());
        }
        let entries = services.iter().flat_map(|service| &service.environments);
        out.show(&services, |report| report.table(HEADER, entries.map(row)))
    }
}

fn row(CatalogEntry { node, phase, clusters, cluster_count, .. }: &CatalogEntry) -> [Text; 6] {
    let kind = match &node.kind {
        CatalogKind::App { .. } => "app",
        CatalogKind::Resource { class } => class.as_str(),
    };
    let needs: BTreeSet<_> = (node.components().iter().flat_map(|it| &it.depends_on))
        .map(|Dependency { tenant, env, name, .. }| (tenant, env, name))
        .filter(|other| *other != (&node.tenant, &node.env, &node.name))
        .collect();
    let needs = needs.into_iter().map(|(tenant, env, name)| {
        let is_near = (tenant, env) == (&node.tenant, &node.env);
        if is_near { name.to_string() } else { format!("{tenant}/{env}/{name}") }
    });
    cells![
        format!("{}/{}/{}", node.tenant, node.env, node.name),
        kind,
        human::phase(*phase),
        super::list::clusters(clusters, *cluster_count),
        human::or_empty(node.git.as_ref().map(|it| it.state)),
        human::list(needs)
    ]
}
