//! `nomadpaas source`.

use std::ops::ControlFlow;

use anyhow::{Context as _, Result, ensure};
use nomadpaas_shared::api::source::{
    Credential, NewSource, SourcePatch, SourceState, SourceView, SyncRequest,
};
use nomadpaas_shared::names::SourceName;
use serde_json::json;

use super::settings::Settings;
use super::state;
use crate::args::{Consent, TenantFlag, Waiting};
use crate::commands::Cli;

#[derive(clap::Subcommand)]
pub enum Source {
    /// List sources, and the commit that each is at
    #[command(visible_alias = "ls")]
    List(Holder),
    /// Show whether each object of a source is in sync, and what is wrong with its files
    #[command(alias = "status")]
    Show(Target),
    /// Add a repository to sync from
    #[command(alias = "create")]
    Add {
        #[command(flatten)]
        target: Target,
        /// Such as https://HOST/PATH or git@HOST:PATH
        url: String,
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Change a source; what is not given stays
    Update {
        #[command(flatten)]
        target: Target,
        /// Another repository
        #[arg(long)]
        url: Option<String>,
        #[command(flatten)]
        settings: Settings,
        /// Forget the password or the key
        #[arg(long, conflicts_with_all = ["password_file", "ssh_key"])]
        no_credential: bool,
        /// Replace the webhook's secret, and print the new one
        #[arg(long)]
        rotate_webhook_secret: bool,
        /// Sync it again after it was suspended with the key that added it
        #[arg(long)]
        resume: bool,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Sync a source now
    Sync {
        #[command(flatten)]
        target: Target,
        /// Also undo the edits that were forced past Git
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Stop syncing; what the source made stays
    Delete {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(clap::Args)]
pub struct Holder {
    #[command(flatten)]
    owner: TenantFlag,
    /// An admin's source of tenants, cluster labels and platform services
    #[arg(long, conflicts_with = "tenant")]
    fleet: bool,
}

impl Holder {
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
    holder: Holder,
}

impl Target {
    fn route(&self, cli: &Cli) -> Result<String> {
        Ok(format!("{}/{}", self.holder.route(cli)?, self.name))
    }

    /// Shows the source as the hub `answered`, or once its sync has ended.
    async fn conclude(&self, cli: &Cli, answered: SourceView, waiting: &Waiting) -> Result<()> {
        let show = |view: &SourceView| cli.out.show(view, |it| state::draw(it, &cli.hub, view));
        let Some(deadline) = waiting.deadline() else { return show(&answered) };
        let judge = |seen: Option<SourceView>| {
            let seen = seen.context("the source was deleted meanwhile")?;
            let is_over = seen.state != SourceState::Syncing;
            Ok(if is_over { ControlFlow::Break(seen) } else { ControlFlow::Continue(Vec::new()) })
        };
        let (route, work) = (self.route(cli)?, format!("the sync of {}", self.name));
        // The webhook's secret is in no later answer, so it is shown however this ends.
        let view = match deadline.follow(&work, || cli.hub.get(&route), judge).await {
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
            Self::Add { target, url, settings, waiting } => {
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
                target.conclude(cli, view, &waiting).await
            }
            Self::Update {
                target,
                url,
                settings,
                no_credential,
                rotate_webhook_secret,
                resume,
                waiting,
            } => {
                let mut patch =
                    SourcePatch { url, rotate_webhook_secret, resume, ..settings.read()? };
                patch.credential = patch.credential.or(no_credential.then(Credential::default));
                let view = hub.patch(target.route(cli)?).json(&patch).read().await?;
                target.conclude(cli, view, &waiting).await
            }
            Self::Sync { target, force, waiting } => {
                let call = hub.post(format!("{}/sync", target.route(cli)?));
                target
                    .conclude(cli, call.json(&SyncRequest { force }).read().await?, &waiting)
                    .await
            }
            Self::Delete { target, consent } => {
                let (route, name) = (target.route(cli)?, target.name);
                consent.to(format_args!("delete the source {name}, and leave what it made"))?;
                hub.delete(route).send().await?;
                out.done(&json!({"deleted": name}), format_args!("deleted the source {name}"))
            }
        }
    }
}
