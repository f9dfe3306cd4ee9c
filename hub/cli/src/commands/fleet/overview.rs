//! How the fleet, and one cluster, are shown.

use std::collections::BTreeMap;

use anyhow::Result;
use nomadpaas_shared::api::fleet::{ClusterTally, FleetSummary};
use nomadpaas_shared::api::{ClusterState, ClusterView, Occupant, Skew};
use nomadpaas_shared::model::capacity::Compute;

use super::drain;
use crate::args::{any_of, variant};
use crate::commands::Cli;
use crate::hub::Call;
use crate::terminal::{Report, Text, Tone, cells, human, text};

#[derive(clap::Args)]
pub struct Filter {
    /// Show only clusters whose name contains this text
    name: Option<String>,
    /// Show only clusters whose labels match all of these: KEY=VALUE, KEY!=VALUE, KEY or !KEY
    #[arg(short, long = "label", value_name = "TERM,...")]
    labels: Vec<String>,
    /// Show only clusters in these states: pending, online, degraded or offline
    #[arg(long, value_name = "STATE,...", value_delimiter = ',', value_parser = variant::<ClusterState>)]
    state: Vec<ClusterState>,
    /// Show only clusters with an agent of this version
    #[arg(long, value_name = "VERSION")]
    agent_version: Option<String>,
    /// Show only clusters with an agent whose release compares with the hub's in one of these ways:
    /// behind, ahead, none or unknown
    #[arg(long, value_name = "SKEW,...", value_delimiter = ',', value_parser = variant::<Skew>)]
    skew: Vec<Skew>,
}

impl Filter {
    pub fn narrow<'a>(&self, call: Call<'a>) -> Call<'a> {
        call.query("name", &self.name)
            .query("label", any_of(&self.labels))
            .query("state", any_of(&self.state))
            .query("version", &self.agent_version)
            .query("skew", any_of(&self.skew))
    }
}

pub async fn table(cli: &Cli, clusters: Call<'_>) -> Result<()> {
    let header = ["CLUSTER", "STATE", "AGENTS", "VERSIONS", "WRITER", "SEEN", "LABELS", "MESSAGE"];
    cli.out.list(&clusters.list().await?, "no cluster was found", header, |it: &ClusterView| {
        let writer = it.agents.iter().find(|agent| agent.writer).map(|agent| &agent.node);
        let (writer, seen) =
            (human::or_empty(writer), human::or_empty(it.last_seen.map(human::age)));
        let cordon = it.cordon.as_ref().map(|it| text![",", Tone::Warning.on(it.stage)]);
        let state = state(it.state).and(human::or_empty(cordon));
        let versions: BTreeMap<_, _> = it.agents.iter().map(|it| (&it.version, it.skew)).collect();
        let versions = Text::join(versions.into_iter().map(|(it, skew)| version(it, skew)), ",");
        cells![&it.name, state, it.agents.len(), versions, writer, seen, labels(it), &it.message]
    })
}

pub async fn summary(cli: &Cli, filter: &Filter) -> Result<()> {
    let fleet: FleetSummary = filter.narrow(cli.hub.get("fleet/summary")).read().await?;
    cli.out.show(&fleet, |report| {
        let total = &fleet.total;
        report.line(Tone::Bold.on(human::count(total.clusters, "cluster")));
        let versions =
            fleet.versions.iter().map(|(version, count)| format!("{count} on {version}"));
        report.fields([
            ("State", states(total)),
            ("Nodes", text![total.nodes, " with ", total.capacity]),
            ("Agents", human::list(versions).into()),
            ("Skew", skew(&fleet)),
        ]);
        let rows = fleet.regions.iter().map(|it| {
            let [cloud, region] =
                [&it.cloud, &it.region].map(|label| human::or_empty(label.as_ref()));
            let ClusterTally { nodes, capacity, .. } = it.total;
            cells![cloud, region, nodes, capacity.cpu_mhz, capacity.memory_mb, states(&it.total)]
        });
        report.section(["CLOUD", "REGION", "NODES", "CPU MHZ", "MEMORY MIB", "CLUSTERS"], rows);
    })
}

fn skew(fleet: &FleetSummary) -> Text {
    let FleetSummary { agents_behind: behind, agents_ahead: ahead, hub_version: hub, .. } = fleet;
    if behind + ahead == 0 {
        return text!["none; the hub is on ", hub];
    }
    Tone::Warning.on(format!("{behind} behind and {ahead} ahead of the hub, which is on {hub}"))
}

fn version(version: &str, skew: Skew) -> Text {
    match skew {
        Skew::None | Skew::Unknown => text![version],
        Skew::Behind | Skew::Ahead => Tone::Warning.on(format!("{version} ({skew})")),
    }
}

fn states(tally: &ClusterTally) -> Text {
    let counts = [
        (tally.online, ClusterState::Online),
        (tally.degraded, ClusterState::Degraded),
        (tally.offline, ClusterState::Offline),
        (tally.pending, ClusterState::Pending),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    Text::join(counts.map(|(count, it)| text![count, " ", state(it)]), ", ")
}

pub fn draw(report: &mut Report, cluster: &ClusterView) {
    report.line(text![Tone::Bold.on(&cluster.name), " is ", state(cluster.state)]);
    let cordon = cluster.cordon.as_ref().map(|it| {
        let left = it.remaining.map(|count| format!(", with {} left", human::count(count, "app")));
        text![
            Tone::Warning.on(it.stage),
            " since ",
            human::date_time(it.since),
            human::or_empty(left)
        ]
    });
    let nodes = cluster.capacity.map(|it| text![it.nodes, " with ", it.total]);
    let unmanaged = cluster.capacity.map(|it| it.unmanaged).filter(|it| *it != Compute::default());
    report.fields([
        ("Reason", text![&cluster.message]),
        ("Cordon", human::or_empty(cordon)),
        ("Labels", labels(cluster).into()),
        ("Seen", human::or_empty(cluster.last_seen.map(human::age))),
        ("Nodes", human::or_empty(nodes)),
        ("Unmanaged", human::or_empty(unmanaged)),
    ]);

    let agents = cluster.agents.iter().map(|it| {
        let (role, seen) =
            (human::or_empty(it.writer.then_some("writer")), human::age(it.last_seen));
        let version = version(&it.version, it.skew);
        cells![&it.node, role, version, seen, Tone::Warning.on(it.problems.join("; "))]
    });
    report.section(["AGENT", "ROLE", "VERSION", "SEEN", "PROBLEMS"], agents);
    let refused = cluster.agents.iter().flat_map(|agent| {
        agent.refused_services.iter().map(|it| cells![&it.service, &agent.node, &it.reason])
    });
    report.section(["REFUSED SERVICE", "AGENT", "REASON"], refused);
    draw_leaving(report, cluster.cordon.as_ref().map_or(&[][..], |it| &it.apps));
    draw_leaving(report, &cluster.leaving);
}

/// Draws a table of the apps that are leaving a cluster, if there are any.
pub fn draw_leaving(report: &mut Report, apps: &[Occupant]) {
    let rows = apps.iter().map(|it| cells![&it.app, drain::departure(it.state), &it.message]);
    report.section(["APP", "STATE", "MESSAGE"], rows);
}

pub fn labels(cluster: &ClusterView) -> String {
    let labels = cluster.labels.iter().map(|(key, value)| format!("{key}={value}"));
    labels.collect::<Vec<_>>().join(",")
}

fn state(state: ClusterState) -> Text {
    let tone = match state {
        ClusterState::Pending => Tone::Busy,
        ClusterState::Online => Tone::Good,
        ClusterState::Degraded => Tone::Warning,
        ClusterState::Offline => Tone::Bad,
    };
    tone.on(state)
}
