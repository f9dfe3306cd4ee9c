//! `nomadpaas source`.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use nomadpaas_shared::api::source::{
    Credential, NewSource, SourcePatch, SourceState, SourceView, SyncRequest,
};
use nomadpaas_shared::names::SourceName;
use serde_json::json;

use super::state;
use crate::args::{Confirm, TenantFlag, WaitFlags};
use crate::commands::Cli;
use crate::input;

#[derive(clap::Subcommand)]
pub enum Source {
    /// List sources, and the commit that each is at
    #[command(visible_alias = "ls")]
    List(OwnerFlags),
    /// Show whether each object of a source is in sync, and what is wrong with its files
    #[command(alias = "status")]
    Show(Target),
    /// Add a Git repository for the hub to deploy from
    ///
    /// The hub deploys the files in the repository, and then each new commit. The URL must start
    /// with one of the hub's gitops.allowedUrls. The webhook's secret is printed only once.
    #[command(after_long_help = "\
Examples:
  nomadpaas source add shop https://git.example/acme/shop.git --password-file token.txt
  nomadpaas source add shop git@git.example:acme/shop.git --ssh-key id --host-keys hosts")]
    #[command(alias = "create")]
    Add {
        #[command(flatten)]
        target: Target,
        /// The repository's URL, such as https://HOST/PATH or git@HOST:PATH
        url: String,
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Change a source's settings, and keep those that are not given
    Update {
        #[command(flatten)]
        target: Target,
        /// A new URL for the repository
        #[arg(long)]
        url: Option<String>,
        #[command(flatten)]
        settings: Settings,
        /// Remove the stored password or SSH key
        #[arg(long, conflicts_with_all = ["password_file", "ssh_key"])]
        no_credential: bool,
        /// Replace the webhook's secret, and print the new one
        #[arg(long)]
        rotate_webhook_secret: bool,
        /// Resume a source that was suspended because the API key that added it was revoked
        #[arg(long)]
        resume: bool,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Sync a source now
    Sync {
        #[command(flatten)]
        target: Target,
        /// Also undo changes that were made outside Git with --force
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Delete a source, and leave what it deployed running
    Delete {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        confirm: Confirm,
    },
}

#[derive(clap::Args)]
pub struct OwnerFlags {
    #[command(flatten)]
    owner: TenantFlag,
    /// Work on the fleet's sources, which declare tenants, cluster labels and platform services,
    /// instead of a tenant's
    #[arg(long, conflicts_with = "tenant")]
    fleet: bool,
}

impl OwnerFlags {
    fn route(&self, cli: &Cli) -> Result<String> {
        if self.fleet {
            return Ok("sources".into());
        }
        Ok(format!("tenants/{}/sources", self.owner.resolve(&cli.context)?))
    }
}

#[derive(clap::Args)]
pub struct Target {
    /// The source's name
    name: SourceName,
    #[command(flatten)]
    holder: OwnerFlags,
}

impl Target {
    fn route(&self, cli: &Cli) -> Result<String> {
        Ok(format!("{}/{}", self.holder.route(cli)?, self.name))
    }

    /// Shows the source as the hub `answered`, or once its sync has ended.
    async fn finish(&self, cli: &Cli, answered: SourceView, wait: &WaitFlags) -> Result<()> {
        let show = |view: &SourceView| cli.out.show(view, |it| state::draw(it, &cli.hub, view));
        let Some(deadline) = wait.deadline() else { return show(&answered) };
        let check = |seen: Option<SourceView>| {
            let seen = seen.context("the source was deleted meanwhile")?;
            let is_over = seen.state != SourceState::Syncing;
            Ok(if is_over { ControlFlow::Break(seen) } else { ControlFlow::Continue(Vec::new()) })
        };
        let (route, work) = (self.route(cli)?, format!("the sync of {}", self.name));
        // Only the first answer has the webhook's secret, so it is shown even if the wait fails.
        let view = match deadline.follow(&work, || cli.hub.get(&route), check).await {
            Ok(seen) => SourceView { webhook_secret: answered.webhook_secret, ..seen },
            Err(error) => return show(&answered).and(Err(error)),
        };
        show(&view)?;
        let has_failed = matches!(
            view.state,
            SourceState::Failed | SourceState::Unreachable | SourceState::Suspended
        );
        ensure!(!has_failed, "the source {} did not sync in full: {}", view.name, view.message);
        Ok(())
    }
}

impl Source {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let Cli { hub, out, .. } = cli;
        match self {
            Self::List(holder) => {
                let all = hub.get(holder.route(cli)?).list().await?;
                out.list(&all, "no source was found", state::HEADER, state::row)
            }
            Self::Show(target) => {
                let view = hub.get(target.route(cli)?).read().await?;
                out.show(&view, |report| state::draw(report, hub, &view))
            }
            Self::Add { target, url, settings, wait } => {
                let given = settings.read()?;
                let new = NewSource {
                    name: target.name.clone(),
                    url,
                    branch: given.branch,
                    path: given.path,
                    interval: given.interval,
                    prune: given.prune,
                    credential: given.credential,
                    host_keys: given.host_keys,
                    ca_cert: given.ca_cert,
                };
                let view = hub.post(target.holder.route(cli)?).json(&new).read().await?;
                target.finish(cli, view, &wait).await
            }
            Self::Update {
                target,
                url,
                settings,
                no_credential,
                rotate_webhook_secret,
                resume,
                wait,
            } => {
                let mut patch =
                    SourcePatch { url, rotate_webhook_secret, resume, ..settings.read()? };
                patch.credential = patch.credential.or(no_credential.then(Credential::default));
                let view = hub.patch(target.route(cli)?).json(&patch).read().await?;
                target.finish(cli, view, &wait).await
            }
            Self::Sync { target, force, wait } => {
                let call = hub.post(format!("{}/sync", target.route(cli)?));
                target.finish(cli, call.json(&SyncRequest { force }).read().await?, &wait).await
            }
            Self::Delete { target, confirm } => {
                let (route, name) = (target.route(cli)?, target.name);
                confirm.ask(format_args!("delete the source {name}, and leave what it made"))?;
                hub.delete(route).send().await?;
                out.done(&json!({"deleted": name}), format_args!("deleted the source {name}"))
            }
        }
    }
}

// The flags that `source add` and `source update` share.
#[derive(clap::Args)]
pub struct Settings {
    /// The branch to follow [default: the repository's default branch]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// The folder to read [default: the repository's root]
    #[arg(long, value_name = "FOLDER")]
    path: Option<String>,
    /// How often to look for a new commit [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    interval: Option<Duration>,
    /// Delete apps and claims that are removed from Git; --prune=false turns this off
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    prune: Option<bool>,
    /// For HTTPS, the name that goes with the password [default: git]
    #[arg(long, value_name = "NAME", requires = "password_file")]
    username: Option<String>,
    /// For HTTPS, a file with a password or an access token; - for standard input
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// For HTTPS, a PEM file of the CA that signed the server's certificate
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// For SSH, a file with a private key that has no passphrase
    #[arg(long, value_name = "FILE", conflicts_with = "password_file")]
    ssh_key: Option<PathBuf>,
    /// For SSH, a file with the server's public keys, as ssh-keyscan prints them
    #[arg(long, value_name = "FILE")]
    host_keys: Option<PathBuf>,
}

impl Settings {
    pub fn read(self) -> Result<SourcePatch> {
        let file = |path: Option<PathBuf>| path.as_deref().map(input::read_file).transpose();
        let (password, ssh_key) = (file(self.password_file)?, file(self.ssh_key)?);
        let credential = Credential { username: self.username, password, ssh_key };
        Ok(SourcePatch {
            branch: self.branch,
            path: self.path,
            interval: self.interval,
            prune: self.prune,
            credential: Some(credential).filter(|it| *it != Credential::default()),
            host_keys: file(self.host_keys)?,
            ca_cert: file(self.ca_cert)?,
            ..SourcePatch::default()
        })
    }
}
