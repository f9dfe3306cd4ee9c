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

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what this node knows; needs no hub, and no running agent
    Status(Node),
    /// Stop deploys, removals and repairs, of one app or of the whole cluster
    Hold {
        #[command(flatten)]
        scope: Scope,
        /// Why, for whoever finds the hold
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// End a hold
    Release(Scope),
    /// Run a file in place of the hub's revision, until an admin accepts or reverts that
    Apply {
        /// One OAM Application in YAML or JSON; - for standard input
        #[arg(short, long, value_name = "FILE")]
        file: PathBuf,
        #[command(flatten)]
        env: Environment,
        #[command(flatten)]
        reason: Reason,
    },
    /// Run the last healthy revision before the hub's, until an admin accepts or reverts that
    Rollback {
        #[command(flatten)]
        app: App,
        #[command(flatten)]
        reason: Reason,
    },
    /// End an apply or a rollback, and run what the hub asked for
    Withdraw(App),
    /// Try again a revision that failed and was reverted
    Retry(App),
    /// Make this node's Nomad and Consul the cluster's own, after both were rebuilt
    Rebind(Node),
}

#[derive(clap::Args)]
pub struct Node {
    /// The agent's data directory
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
    /// The app's name
    #[arg(required_unless_present = "cluster", requires = "tenant")]
    app: Option<AppName>,
    /// The app's tenant
    #[arg(long, value_name = "NAME")]
    tenant: Option<TenantName>,
    /// The app's environment
    #[arg(long, value_name = "NAME", default_value_t)]
    env: EnvName,
    /// The whole cluster
    #[arg(long, conflicts_with_all = ["app", "tenant", "env"])]
    cluster: bool,
    #[command(flatten)]
    node: Node,
}

#[derive(clap::Args)]
pub struct Reason {
    /// Why, for the admin who will accept or revert it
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
                "no agent is running on {}; start it, give --data-dir, or use another node",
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
