//! The commands that an operator runs on a node, such as `status`, `hold` and `rollback`. They go
//! to the running agent over its Unix socket, and need no hub.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::names::{AppId, AppName, EnvId, EnvName, TenantName};
use nomadpaas_shared::oam;

use crate::node::operator::socket::{self, Call};
use crate::node::operator::{LocalCommand, status};

const HOLD_EXAMPLES: &str = "\
Examples:
  # Hold one app, to edit its Nomad job by hand
  sudo nomadpaas-agent hold shop --tenant acme --reason 'debugging INC-42'

  # Hold every app in the cluster
  sudo nomadpaas-agent hold --cluster --reason 'upgrading Consul'";

const APPLY_EXAMPLES: &str = "\
Examples:
  # Deploy a fix while the hub is down
  sudo nomadpaas-agent apply -f shop.yaml --tenant acme --reason 'INC-42: bad image'";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show this node's agent, its problems, and the apps in its cluster
    ///
    /// It works without the hub. If the agent is stopped, it shows what the agent last saved on
    /// disk. Only the writer shows the state of each app's Nomad jobs.
    Status(Node),
    /// Stop deploys, removals and repairs of one app or of the whole cluster
    ///
    /// The apps keep running, and the writer leaves their Nomad jobs alone, so you can edit them by
    /// hand. Changes from the hub wait until you run `nomadpaas-agent release`. The hold applies on
    /// every node of the cluster, and works without the hub.
    #[command(after_long_help = HOLD_EXAMPLES)]
    Hold {
        #[command(flatten)]
        scope: Scope,
        /// Why you are placing the hold; it appears in statuses and events
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// End the hold on one app or on the whole cluster
    ///
    /// The writer then applies the changes that were waiting, and undoes any edits that were made
    /// to the jobs by hand. Releasing the cluster does not end the holds on single apps.
    Release(Scope),
    /// Deploy an app file to this cluster in an emergency, without the hub
    ///
    /// This makes an override, which runs in place of whatever the hub sends for the app. The app
    /// is degraded until an admin runs `nomadpaas override accept` or `nomadpaas override revert`,
    /// or you run `nomadpaas-agent withdraw`. The file cannot change a secret, and the app must not
    /// be on hold.
    #[command(after_long_help = APPLY_EXAMPLES)]
    Apply {
        /// The app file, with one Application in YAML or JSON, or - to read standard input
        #[arg(short, long, value_name = "FILE")]
        file: PathBuf,
        #[command(flatten)]
        env: Environment,
        #[command(flatten)]
        reason: Reason,
    },
    /// Take an app on this cluster back to an earlier revision, without the hub
    ///
    /// It runs the last revision that was healthy here before the hub's current one. Like `apply`,
    /// this makes an override, which lasts until an admin accepts or reverts it, or you run
    /// `nomadpaas-agent withdraw`.
    Rollback {
        #[command(flatten)]
        app: App,
        #[command(flatten)]
        reason: Reason,
    },
    /// End an app's override, and run the hub's revision again
    ///
    /// This undoes `apply` or `rollback`. An app that the hub never sent to this cluster is
    /// removed.
    Withdraw(App),
    /// Try again a revision that failed here and was rolled back
    ///
    /// A cluster does not retry such a revision by itself. Use this once you have fixed a cause
    /// outside the app file, such as a missing image. It works without the hub.
    Retry(App),
    /// Adopt this node's Nomad and Consul as the cluster's servers, after you rebuilt both
    ///
    /// Agents mark Nomad and Consul with their cluster's id, and change nothing on servers that
    /// have both lost the mark or have another cluster's. This writes the mark again, and the
    /// writer then creates the cluster's tenants and apps there. Run it on a node with the writer
    /// role.
    Rebind(Node),
}

#[derive(clap::Args)]
pub struct Node {
    /// The data directory of this node's agent
    #[arg(
        long,
        value_name = "DIR",
        env = "NOMADPAAS_DATA_DIR",
        default_value = "/var/lib/nomadpaas-agent"
    )]
    data_dir: PathBuf,
}

#[derive(clap::Args)]
pub struct Environment {
    /// The app's tenant
    #[arg(long, value_name = "NAME")]
    tenant: TenantName,
    /// The app's environment
    #[arg(long, value_name = "NAME", default_value_t)]
    env: EnvName,
    #[command(flatten)]
    node: Node,
}

#[derive(clap::Args)]
pub struct App {
    /// The app's name
    #[arg(value_name = "APP")]
    name: AppName,
    #[command(flatten)]
    env: Environment,
}

#[derive(clap::Args)]
pub struct Scope {
    /// The app's name, which needs --tenant; leave it out with --cluster
    #[arg(required_unless_present = "cluster", requires = "tenant")]
    app: Option<AppName>,
    /// The app's tenant
    #[arg(long, value_name = "NAME")]
    tenant: Option<TenantName>,
    /// The app's environment
    #[arg(long, value_name = "NAME", default_value_t)]
    env: EnvName,
    /// Act on the whole cluster, instead of one app
    #[arg(long, conflicts_with_all = ["app", "tenant", "env"])]
    cluster: bool,
    #[command(flatten)]
    node: Node,
}

#[derive(clap::Args)]
pub struct Reason {
    /// Why you are overriding the app, for the admin who will accept or revert the override
    #[arg(long = "reason", value_name = "TEXT")]
    text: Option<String>,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let (Node { data_dir }, order, why) = match self {
            Self::Status(node) => (node, LocalCommand::Status, None),
            Self::Hold { scope, reason } => scope.order(LocalCommand::Hold, Some(reason)),
            Self::Release(scope) => scope.order(LocalCommand::Release, None),
            Self::Apply { file, env: Environment { tenant, env, node }, reason } => {
                let bytes =
                    read(&file).with_context(|| format!("cannot read {}", file.display()))?;
                (node, LocalCommand::Apply(EnvId { tenant, env }, bytes), reason.text)
            }
            Self::Rollback { app, reason } => app.order(LocalCommand::Rollback, reason.text),
            Self::Withdraw(app) => app.order(LocalCommand::Withdraw, None),
            Self::Retry(app) => app.order(LocalCommand::Retry, None),
            Self::Rebind(node) => (node, LocalCommand::Rebind, None),
        };
        let user = ["SUDO_USER", "USER"].into_iter().find_map(|name| std::env::var(name).ok());
        let call = Call { user, why: why.unwrap_or_default(), order };
        let answer = match socket::call(&data_dir, &call).await? {
            Some(answer) => answer,
            None if matches!(call.order, LocalCommand::Status) => status::of_disk(&data_dir)?,
            None => bail!(
                "no agent is running with the data directory {}; run `systemctl start \
                 nomadpaas-agent`, name the right directory with --data-dir, or use another node",
                data_dir.display()
            ),
        };
        // Statuses quote text from containers, which could hold terminal escape sequences.
        let answer = answer.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
        match writeln!(io::stdout(), "{answer}") {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }
}

/// The node to call, the order to give it, and the operator's reason.
type Plan = (Node, LocalCommand, Option<String>);

impl App {
    fn order(self, order: fn(AppId) -> LocalCommand, why: Option<String>) -> Plan {
        let Self { name, env: Environment { tenant, env, node } } = self;
        (node, order(AppId { tenant, env, name }), why)
    }
}

impl Scope {
    fn order(self, order: fn(Option<AppId>) -> LocalCommand, why: Option<String>) -> Plan {
        let Self { app, tenant, env, node, .. } = self;
        (node, order(app.zip(tenant).map(|(name, tenant)| AppId { tenant, env, name })), why)
    }
}

/// Reads at most one byte past the size limit, which is enough for the agent to refuse the file.
fn read(path: &Path) -> io::Result<Blob> {
    let input: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    input.take(oam::MAX_DOCUMENT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(Blob(bytes))
}
