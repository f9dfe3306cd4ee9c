//! The actions that an operator can take through any agent, such as a hold or a rollback.

use anyhow::{Context, bail, ensure};
use chrono::Utc;
use nomadpaas_shared::api::site::{Document, File, Note};
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::model::intent::{AppIntent, ObjectKey};
use nomadpaas_shared::names::{AppId, EnvId};
use nomadpaas_shared::oam::{self, SourceMap};

use crate::model::event_kind::EventKind;
use crate::model::intents::{ClaimApp, DesiredState, Intents};
use crate::model::local::admission::Admission;
use crate::model::local::{LocalDecisions, Override, Replacement};
use crate::model::settings::Policy;
use crate::store::Store;
use crate::store::cluster::local;
use crate::store::cluster::revisions::Revisions;

/// The reason is kept short, because it is repeated in every status that it affects.
const MAX_REASON_CHARS: usize = 200;

/// The app, hold, override or revert that an action names does not exist.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotFound(pub String);

/// Takes actions in one person's name. Each returns the message to show them.
pub struct Operator<'a> {
    store: &'a Store,
    note: Note,
}

impl<'a> Operator<'a> {
    pub fn new(store: &'a Store, by: String, why: &str) -> anyhow::Result<Self> {
        let why = why.split_whitespace().collect::<Vec<_>>().join(" ");
        ensure!(
            why.chars().count() <= MAX_REASON_CHARS,
            "the reason is longer than {MAX_REASON_CHARS} characters"
        );
        Ok(Self { store, note: Note { by, at: Utc::now(), why } })
    }

    pub async fn rebind(&self) -> anyhow::Result<String> {
        super::binding::rebind(self.store, &self.note.by).await
    }

    pub async fn hold(&self, app: Option<&AppId>) -> anyhow::Result<String> {
        if let Some(id) = app {
            let intents = self.store.intents();
            let runs = matches!(intents.desired_state(id), (_, DesiredState::Run(..)));
            ensure!(
                runs,
                NotFound(format!(
                    "this cluster runs no app {id}; `nomadpaas-agent status` lists its apps"
                ))
            );
        }
        local::update(self.store, app, |it| it.hold.replace(self.note.clone())).await?;
        let kind = if app.is_some() { EventKind::AppHold } else { EventKind::ClusterHold };
        Ok(self.record_event(kind, app, "is held").await)
    }

    pub async fn release(&self, app: Option<&AppId>) -> anyhow::Result<String> {
        let subject = subject(app);
        let no_hold = || NotFound(format!("{subject} has no hold of its own"));
        local::update(self.store, app, |it| it.hold.take()).await?.ok_or_else(no_hold)?;
        let kind = if app.is_some() { EventKind::AppRelease } else { EventKind::ClusterRelease };
        let released = self.record_event(kind, app, "is released").await;
        Ok(match self.store.intents().overlay.cluster_hold() {
            Some(hold) => format!("{released}\nthe cluster is still held {hold}"),
            None => released,
        })
    }

    pub async fn apply(&self, env: &EnvId, file: &[u8], policy: &Policy) -> anyhow::Result<String> {
        let [manifest] = <[_; 1]>::try_from(oam::parse(file)?)
            .ok()
            .context("the file holds several Applications; apply each on its own")?;
        let id = env.app(manifest.app.name.clone());
        let intents = self.store.intents();
        let components = self.admission(policy, &intents, &id)?.admit(&manifest)?;
        let document = self.store.data_key().encrypt(&id, &File(manifest.source().to_owned()));
        let app = AppIntent { id, revision: 0, components, source: Blob::default() };
        let done = self.set_override(&intents, app, Document::File(document), "a file").await?;

        let warnings =
            manifest.in_env(&env.env).warnings.iter().map(|warning| format!("warning: {warning}"));
        Ok(warnings.chain([done]).collect::<Vec<_>>().join("\n"))
    }

    pub async fn rollback(&self, id: &AppId, policy: &Policy) -> anyhow::Result<String> {
        let intents = self.store.intents();
        if let Some(Replacement::Revert(revert)) = intents.replacement(id) {
            bail!("{id} has already gone back to revision {}", revert.good.revision);
        }
        let (version, DesiredState::Run(..)) = intents.desired_state(id) else {
            bail!(NotFound(format!(
                "this cluster runs no app {id}; `nomadpaas-agent status` lists its apps"
            )));
        };
        let previous = Revisions::list(self.store, id).await?.before(version.content).await?;
        let mut app = previous.with_context(|| {
            format!("no earlier revision of {id} has been healthy on this cluster")
        })?;
        let what = format!("revision {}", app.revision);
        (self.admission(policy, &intents, id)?.check(&app.components, &SourceMap::default()))
            .with_context(|| format!("{what} can no longer run here"))?;
        let document = Document::Revision(std::mem::take(&mut app.source));
        self.set_override(&intents, app, document, &what).await
    }

    async fn set_override(
        &self,
        intents: &Intents,
        app: AppIntent,
        document: Document,
        what: &str,
    ) -> anyhow::Result<String> {
        let (id, note) = (app.id.clone(), self.note.clone());
        // A resource cannot be overridden. An older OpenTofu module could destroy what a newer one
        // made, and an app in its place would displace its data.
        let is_claim = |app: &AppIntent| ClaimApp::of(app).is_some();
        ensure!(
            !is_claim(&app)
                && !matches!(intents.desired_state(&id), (_, DesiredState::Run(now, _)) if is_claim(now)),
            "{id} is a resource, which only the hub can change; to change it by hand, first run \
             `nomadpaas-agent hold`"
        );
        // If the tenant was deleted and created again, the app's version may be older than the
        // tenant.
        let since = intents.tenant(&id.tenant).and_then(|tenant| tenant.since);
        let base = since.into_iter().fold(intents.desired_state(&id).0, Ord::max);
        let new = Box::new(Override { note, app, document, base, accepted: None });
        self.update_unless_on_hold(&id, |decisions| {
            (decisions.r#override, decisions.abandoned) = (Some(new.clone()), false);
            Ok(())
        })
        .await?;
        let outcome = format!("is overridden with {what}");
        Ok(self.record_event(EventKind::AppOverride, Some(&id), &outcome).await)
    }

    pub async fn withdraw(&self, id: &AppId) -> anyhow::Result<String> {
        let intents = self.store.intents();
        let absent = || NotFound(format!("{id} is not overridden"));
        self.update_unless_on_hold(id, |decisions| {
            decisions.r#override.take().ok_or_else(absent)?;
            decisions.abandoned = intents.app(id).is_none();
            Ok(())
        })
        .await?;
        Ok(self.record_event(EventKind::AppWithdraw, Some(id), "is handed back to the hub").await)
    }

    pub async fn retry(&self, id: &AppId) -> anyhow::Result<String> {
        let absent = || {
            NotFound(format!(
                "{id} has not gone back from a failed revision, so there is nothing to retry"
            ))
        };
        self.update_unless_on_hold(id, |decisions| {
            Ok(decisions.revert.take().map(drop).ok_or_else(absent)?)
        })
        .await?;
        Ok(self.record_event(EventKind::AppRetry, Some(id), "is tried again").await)
    }

    /// Changes the app's decisions, unless it is on hold. Under a hold, every node would change the
    /// routes while the writer left the jobs as they are.
    async fn update_unless_on_hold(
        &self,
        id: &AppId,
        change: impl Fn(&mut LocalDecisions) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        local::refresh(self.store, id).await?;
        if let Some(hold) = self.store.intents().overlay.hold_on(id) {
            bail!(
                "{id} is held {hold}; release it first, with `nomadpaas-agent release` on a node"
            );
        }
        local::update(self.store, Some(id), change).await?
    }

    fn admission<'b>(
        &'b self,
        policy: &'b Policy,
        intents: &'b Intents,
        app: &'b AppId,
    ) -> anyhow::Result<Admission<'b>> {
        ensure!(
            intents.complete,
            "this node has not yet received all of the cluster's apps; wait, or try another node"
        );
        let tenant = intents.tenants().find(|tenant| tenant.name == app.tenant);
        Ok(Admission {
            cluster: self.store.cluster(),
            policy,
            key: self.store.data_key(),
            intents,
            tenant: tenant.with_context(|| format!("this cluster has no tenant {}", app.tenant))?,
            app,
        })
    }

    async fn record_event(&self, kind: EventKind, app: Option<&AppId>, outcome: &str) -> String {
        let message = format!("{} {outcome} {}", subject(app), self.note);
        self.store.journal.record(kind, app.cloned().map(ObjectKey::App).as_ref(), &message).await;
        message
    }
}

fn subject(app: Option<&AppId>) -> String {
    app.map_or_else(|| "the cluster".to_owned(), ToString::to_string)
}
