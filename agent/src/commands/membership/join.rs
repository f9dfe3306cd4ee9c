//! `nomadpaas-agent join`. Nothing is saved until the tokens pass `doctor` and the agent enrols.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use nomadpaas_daemon::Sources;
use nomadpaas_shared::names::NodeName;
use nomadpaas_shared::text;
use nomadpaas_shared::wire::JoinToken;
use secrecy::{ExposeSecret, SecretString};
use tempfile::NamedTempFile;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;

use super::pending::{NodeEnv, PendingConfig, SERVERS, Server};
use super::{CONFIG, CREDENTIALS, Installed, credential, listeners, tokens, unit};
use crate::commands::config::Flags;
use crate::commands::diagnosis::Connections;
use crate::link;
use crate::node::firewall;
use crate::node::tokens::rights::Role;
use crate::store::data_dir;
use crate::store::identity::{Enrolment, Identity};

/// Allows several tries at each of the hub's addresses, without keeping the operator waiting.
const ENROL_TIMEOUT: Duration = Duration::from_secs(45);

/// Far more than a join token with dozens of hub addresses needs.
const MAX_TOKEN_BYTES: u64 = 64 << 10;

const EXAMPLES: &str = "\
Examples:
  # As root, with a token from `nomadpaas cluster join-token aws` and management tokens
  NOMAD_TOKEN=... CONSUL_HTTP_TOKEN=... nomadpaas-agent join TOKEN

  # Join as a reader, with the tokens that `nomadpaas-agent setup` wrote
  env $(cat reader.env) nomadpaas-agent join --role reader TOKEN";

#[derive(clap::Args)]
#[command(after_long_help = EXAMPLES)]
pub struct Join {
    /// The join token from `nomadpaas cluster join-token`, or - to read it from standard input
    ///
    /// Leave it out on a node that has already joined, for example to change its role or to get new
    /// Nomad and Consul tokens.
    #[arg(value_name = "TOKEN", env = "NOMADPAAS_JOIN_TOKEN", hide_env_values = true)]
    token: Option<SecretString>,
    /// Whether this agent may become the cluster's writer
    ///
    /// The default is the `writer` setting in the config file. Without that, the first three nodes
    /// that join with management tokens get the writer role, and later ones the reader role.
    #[arg(long)]
    role: Option<Role>,
    /// This agent's name in its cluster [default: the host name]
    #[arg(long, value_name = "NAME")]
    node_name: Option<NodeName>,
}

impl Join {
    pub async fn run(self) -> anyhow::Result<()> {
        let (token, mut out) = (self.token()?, io::stdout());
        let installed = Installed::read()?;
        // An identity that a machine image brought from another machine is replaced.
        let identity =
            Identity::read(&installed.data_dir)?.filter(|it| !it.is_from_another_machine());
        let enrolment = identity.map(|it| it.enrolment);
        let cluster = match (enrolment.as_ref().map(|it| &it.cluster), &token) {
            (Some(joined), Some(token)) if *joined != token.cluster => {
                bail!("this node is in the cluster {joined}; run `nomadpaas-agent leave` first")
            }
            (Some(cluster), _) | (None, Some(JoinToken { cluster, .. })) => cluster.clone(),
            (None, None) => bail!(
                "this node has not joined yet, so it needs a join token; get one with `nomadpaas \
                 cluster join-token CLUSTER`"
            ),
        };
        let configured =
            installed.writer.map(|is_writer| if is_writer { Role::Writer } else { Role::Reader });
        let asked = self.role.or(configured);

        let variable = |name: &str| std::env::var(name).ok().filter(|it| !it.trim().is_empty());
        let node = NodeEnv { variable: &variable, listener: &listeners::find };
        let config = read_config()?;
        let pending = PendingConfig::new(&config, asked.unwrap_or(Role::Writer), &node)?;
        let clients = tokens::connect(&pending)?;
        let issuer = tokens::TokenIssuer::find(&pending, &clients, &cluster).await;
        // Ignore these signals. Ctrl-C still ends the running child, and this process cleans up.
        let _ignored_signals =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
        let staged = stage(&pending).with_context(|| {
            format!("cannot write a temporary copy of {CONFIG} in its directory")
        })?;

        // Management tokens will be traded for this node's own, so check them as a writer's.
        let makes_both = issuer.nomad.is_some() && issuer.consul.is_some();
        let role = asked.filter(|_| !makes_both).unwrap_or(Role::Writer);
        let mut doctor = step("doctor", &pending, staged.path())?;
        doctor.args(["--cluster", &cluster.to_string(), "--role", &role.to_string()]);
        run_step(doctor.arg("--skip-firewall"))?;
        for gap in firewall::missing_requirements(&installed.firewall).await {
            writeln!(out, "Firewall\n  warning  {gap}")?;
        }

        let enrolled = || {
            Enrolment::read(&installed.data_dir)?.context(
                "the agent's identity is missing from its data directory; join again with a new \
                 join token",
            )
        };
        // The tokens are named after the agent, so it has to enrol first.
        let with_own_tokens = async || {
            let agent = enrolled()?.id;
            let role =
                if let Some(role) = asked { role } else { issuer.choose_role(agent).await? };
            let mut pending = PendingConfig::new(&config, role, &node)?;
            issuer.replace(&mut pending, agent, role).await?;
            anyhow::Ok(pending)
        };
        let with_own_tokens = async || {
            let made = with_own_tokens().await.context("cannot make this node's own tokens");
            made.map_err(|error| Connections::of(&clients).explain(error))
        };
        let is_used =
            |token: &JoinToken| enrolment.as_ref().is_some_and(|it| it.was_made_with(token));
        if let Some(token) = token.filter(|it| !is_used(it)) {
            let mut enrol = step("enrol", &pending, staged.path())?;
            enrol.env("NOMADPAAS_JOIN_TOKEN", token.expose());
            enrol.args(self.node_name.map(|name| format!("--node-name={name}")));
            let joined = async {
                run_step(&mut enrol)?;
                save(&with_own_tokens().await?)
            };
            unit::start_after(joined).await?;
        } else {
            let pending = with_own_tokens().await?;
            if is_saved(&pending)? {
                unit::start()?;
            } else {
                unit::start_after(async { save(&pending) }).await?;
            }
        }
        let Enrolment { cluster, node, .. } = enrolled()?;
        let role = Installed::read()?.role();
        Ok(writeln!(out, "\n{node} has joined {cluster} as a {role}, and its agent is running")?)
    }

    fn token(&self) -> anyhow::Result<Option<JoinToken>> {
        Ok(match self.token.as_ref().map(ExposeSecret::expose_secret) {
            None => None,
            Some("-") => {
                let mut bytes = Vec::new();
                let unreadable = "cannot read the join token from standard input";
                io::stdin().take(MAX_TOKEN_BYTES).read_to_end(&mut bytes).context(unreadable)?;
                Some(text::decode(&bytes).context(unreadable)?.parse()?)
            }
            Some(token) => Some(token.parse()?),
        })
    }
}

fn read_config() -> anyhow::Result<String> {
    data_dir::read_text(CONFIG.as_ref())?
        .with_context(|| format!("{CONFIG} is missing; reinstall the package nomadpaas-agent"))
}

/// Writes the config to a temporary file beside the real one, with the same owner and mode.
fn stage(pending: &PendingConfig) -> io::Result<NamedTempFile> {
    let (old, folder) = (fs::metadata(CONFIG)?, Path::new(CONFIG).with_file_name(""));
    let mut staged = tempfile::Builder::new().prefix("agent.toml.").tempfile_in(folder)?;
    fchown(&staged, Some(old.uid()), Some(old.gid()))?;
    staged.as_file().set_permissions(old.permissions())?;
    staged.write_all(pending.config.to_string().as_bytes())?;
    staged.as_file().sync_all()?;
    Ok(staged)
}

/// Prepares a subcommand of this program, with the user and the settings that the unit will have.
fn step(name: &str, pending: &PendingConfig, config: &Path) -> anyhow::Result<Command> {
    let mut command = unit::as_its_user()?;
    command.args([name, "--config"]).arg(config).env("RUST_LOG", "warn");
    for server in &SERVERS {
        if let Some(token) = token_after(pending, server)? {
            command.env(format!("{}_TOKEN", server.prefix), token.trim());
        }
    }
    Ok(command)
}

/// The token that a server's credential will hold once `pending` is saved.
fn token_after(pending: &PendingConfig, server: &Server) -> anyhow::Result<Option<String>> {
    match pending.tokens.iter().find(|it| it.0.table == server.table) {
        Some((_, Some(new))) => Ok(Some(new.expose_secret().into())),
        Some((_, None)) => data_dir::read_text(&credential(server.table)),
        None => Ok(None),
    }
}

/// Runs a [`step`]. The child prints its own errors, so the one returned here gives no cause.
fn run_step(step: &mut Command) -> anyhow::Result<()> {
    let status = step.status().context("cannot run setpriv, which is part of util-linux")?;
    ensure!(
        status.success(),
        "join stopped at the error above, and left the config file and the saved tokens as they \
         were; fix the error and run it again"
    );
    Ok(())
}

fn is_saved(pending: &PendingConfig) -> anyhow::Result<bool> {
    for server in &SERVERS {
        if token_after(pending, server)? != data_dir::read_text(&credential(server.table))? {
            return Ok(false);
        }
    }
    Ok(read_config()? == pending.config.to_string())
}

fn save(pending: &PendingConfig) -> anyhow::Result<()> {
    let staged = stage(pending)
        .with_context(|| format!("cannot write a temporary copy of {CONFIG} in its directory"))?;
    data_dir::create(CREDENTIALS.as_ref())?;
    for server in &SERVERS {
        match token_after(pending, server)? {
            Some(token) => data_dir::write(&credential(server.table), token.as_bytes())?,
            None => data_dir::remove(&credential(server.table))?,
        }
    }
    staged.persist(CONFIG).with_context(|| format!("cannot write {CONFIG}"))?;
    Ok(File::open(Path::new(CONFIG).with_file_name(""))?.sync_all()?)
}

/// Trades the join token for a certificate, in the data directory of a stopped agent.
pub async fn enrol(flags: &Flags) -> anyhow::Result<()> {
    let config = flags.load(&mut Sources::default())?;
    let _data_dir = data_dir::lock(&config.data_dir)?;
    let enrolled = timeout(ENROL_TIMEOUT, link::join::enrol(&config)).await;
    enrolled.ok().context(
        "the hub does not answer; check that it is running, and that this node can reach the \
         addresses in the join token over UDP",
    )?
}
