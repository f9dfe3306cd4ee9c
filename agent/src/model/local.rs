//! What a cluster has decided for itself, on top of the hub's intents: holds, overrides, reverts,
//! scales and restarts.

mod adjustments;
pub mod admission;

use std::borrow::Cow;
use std::sync::Arc;

pub use adjustments::Adjustments;
use imbl::OrdMap;
use nomadpaas_shared::api::site::{Document, Note, OverrideView};
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::model::intent::{AppIntent, Body, Intent};
use nomadpaas_shared::model::{Generation, Hash, Version};
use nomadpaas_shared::names::AppId;
use serde::{Deserialize, Serialize};

/// The [`LocalDecisions`] for the cluster and for each app.
#[derive(Debug, Clone, Default)]
pub struct Overlay {
    cluster: Option<Arc<LocalDecisions>>,
    apps: OrdMap<AppId, Arc<LocalDecisions>>,
}

/// Everything that is decided locally about one app, or about the whole cluster.
///
/// Ending a hold or an override writes an empty value and keeps the key. A listing from Consul can
/// be incomplete, so a missing key must not mean "ended".
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LocalDecisions {
    /// `None` for the cluster.
    pub app: Option<AppId>,
    /// Rises with each change. Of two copies, the one with the higher serial wins.
    pub serial: u64,
    /// While this is set, the writer does not deploy, remove or repair.
    pub hold: Option<Note>,
    pub r#override: Option<Box<Override>>,
    pub revert: Option<Box<Revert>>,
    /// An override was withdrawn from an app that the hub has no intent for, so its jobs must go.
    pub abandoned: bool,
    pub adjustments: Adjustments,
}

impl Stored for LocalDecisions {}

/// An app that an operator runs in place of the hub's revision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Override {
    pub note: Note,
    pub app: AppIntent,
    pub document: Document,
    /// The app's version when the override was made. Deleting the tenant after that version also
    /// ends the override.
    pub base: Version,
    /// The version that the hub gave it when an admin accepted it. Each node keeps the override
    /// until it has that version.
    pub accepted: Option<Version>,
}

/// The last good revision, in place of one that failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Revert {
    /// The generation of the content that failed.
    pub failed: Generation,
    pub reason: String,
    pub good: AppIntent,
}

/// What runs in place of the hub's intent.
#[derive(Debug, Clone, Copy)]
pub enum Replacement<'a> {
    Override(&'a Override),
    Revert(&'a Revert),
}

impl Overlay {
    pub fn get(&self, app: Option<&AppId>) -> Option<&LocalDecisions> {
        app.map_or(self.cluster.as_ref(), |app| self.apps.get(app)).map(AsRef::as_ref)
    }

    /// 0 where nothing has been decided.
    pub fn serial(&self, app: Option<&AppId>) -> u64 {
        self.get(app).map_or(0, |decisions| decisions.serial)
    }

    /// Stores `decisions`, unless their serial is no higher than that of those already there.
    pub fn insert(&mut self, decisions: LocalDecisions) {
        if decisions.serial > self.serial(decisions.app.as_ref()) {
            match decisions.app.clone() {
                Some(app) => drop(self.apps.insert(app, Arc::new(decisions))),
                None => self.cluster = Some(Arc::new(decisions)),
            }
        }
    }

    pub fn decisions(&self) -> impl Iterator<Item = &LocalDecisions> {
        self.cluster.iter().chain(self.apps.values()).map(AsRef::as_ref)
    }

    pub fn apps(&self) -> impl Iterator<Item = &AppId> {
        self.apps.keys()
    }

    /// The app's `components` after its scales and restarts.
    pub fn adjusted<'a>(&self, app: &AppId, components: &'a [Component]) -> Cow<'a, [Component]> {
        self.apps.get(app).map_or(components.into(), |it| it.adjustments.applied_to(components))
    }

    /// The hold on the whole cluster. While there is one, the writer changes nothing.
    pub fn cluster_hold(&self) -> Option<&Note> {
        self.cluster.as_ref()?.hold.as_ref()
    }

    /// The app's own hold, or the cluster's.
    pub fn hold_on(&self, app: &AppId) -> Option<&Note> {
        self.apps.get(app).and_then(|decisions| decisions.hold.as_ref()).or(self.cluster_hold())
    }
}

impl LocalDecisions {
    /// The name of the decisions in Consul and on disk. It is a hash, because the key outlasts a
    /// deleted tenant and must not reveal its name.
    pub fn name(app: Option<&AppId>) -> String {
        app.map_or_else(|| "cluster".to_owned(), |app| format!("{:.32}", Hash::of(app)))
    }

    /// What runs in place of `intent`, which is the one in effect for the app.
    pub fn replacement(&self, intent: Option<&Intent>) -> Option<Replacement<'_>> {
        let version = intent.map(|intent| intent.version);
        let is_active = |it: &&Override| it.accepted.is_none() || version < it.accepted;
        let content =
            intent.filter(|it| matches!(it.body, Body::App(_))).map(|it| it.version.content);
        let revert = self.revert.as_deref().filter(|it| Some(it.failed) == content);
        let active = self.r#override.as_deref().filter(is_active);
        active.map(Replacement::Override).or(revert.map(Replacement::Revert))
    }

    /// These decisions without the parts that `intent` has made obsolete, or `None` if none is.
    pub fn pruned_for(&self, intent: &Intent) -> Option<Self> {
        let version = intent.version;
        let mut rest = self.clone();
        rest.r#override.take_if(|it| it.accepted.is_some_and(|accepted| accepted <= version));
        let is_removal = matches!(intent.body, Body::Removal(_));
        rest.revert.take_if(|it| {
            it.failed < version.content || is_removal && it.failed == version.content
        });
        rest.abandoned = false;
        if rest.replacement(Some(intent)).is_none() {
            rest.adjustments.retain_for(match &intent.body {
                Body::App(app) => &app.components,
                _ => &[],
            });
        }
        (rest != *self).then_some(rest)
    }
}

impl Override {
    pub fn id(&self) -> Hash {
        Hash::of(&self.document)
    }

    pub fn view(&self) -> OverrideView {
        let AppId { tenant, env, name } = self.app.id.clone();
        let tasks = self.app.components.iter().flat_map(|component| &component.tasks);
        OverrideView {
            tenant,
            env,
            app: name,
            note: self.note.clone(),
            rollback_to: matches!(self.document, Document::Revision(_))
                .then_some(self.app.revision),
            images: tasks.filter_map(|it| Some(it.runtime.image()?.name.to_string())).collect(),
        }
    }
}
