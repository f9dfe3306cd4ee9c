//! The envelope of a document, and the rules that span its components.

use std::collections::BTreeSet;

use super::component::{self, Draft};
use super::field::{Field, quoted};
use super::graph::{self, Waiter};
use super::object::Object;
use super::yaml::Node;
use super::{InlineSecrets, MAX_DOCUMENT_BYTES, Origins};
use crate::model::app::{Application, Delivery, Metadata};
use crate::names::AppName;

/// Each is a job in every cluster of the app, and status lists them all.
pub(super) const MAX_COMPONENTS: usize = 64;

const API_VERSION: &str = "core.oam.dev/v1beta1";

pub(super) struct Parsed {
    pub app: Application,
    pub origins: Origins,
    pub secrets: InlineSecrets,
}

/// The kind of a document that is plainly not meant as an Application.
pub(super) fn other_kind(root: &Node) -> Option<String> {
    let kind = root.get("kind")?.text()?;
    let has_components = root.get("spec").is_some_and(|spec| spec.get("components").is_some());
    (kind != "Application" && !has_components).then(|| quoted(kind))
}

pub(super) fn read(root: Field<'_>) -> Option<Parsed> {
    if !root.is_map() {
        return root.expected("an OAM Application: a map with apiVersion, kind, metadata and spec");
    }
    if let Some(kind) = other_kind(root.node) {
        let remedy = "give each OAM Application as a document of its own";
        return root.at("kind").refuse(format_args!("{kind} is not an Application; {remedy}"));
    }
    let parsed = root.object(|root| {
        for (key, expected) in [("apiVersion", API_VERSION), ("kind", "Application")] {
            if let Some(field) = root.require(key).filter(|it| it.node.text() != Some(expected)) {
                field.expected::<()>(expected);
            }
        }
        root.skip(&["status"]);
        let metadata = root.require("metadata").and_then(|field| field.object(metadata));
        let (drafts, delivery, origins) = root.require("spec")?.object(spec)?;
        let (name, metadata) = metadata?;
        let components = drafts.into_iter().map(|draft| draft.component).collect();
        let app = Application { name, metadata, components, delivery };
        Some(Parsed { app, origins, secrets: InlineSecrets::new() })
    })?;

    if !serde_json::to_vec(&parsed.app).is_ok_and(|json| json.len() <= MAX_DOCUMENT_BYTES) {
        let limit = MAX_DOCUMENT_BYTES / 1024;
        root.error(format_args!(
            "with its aliases and overrides expanded, the app is over {limit} KiB; split it"
        ));
    }
    Some(parsed)
}

fn metadata(metadata: &mut Object) -> Option<(AppName, Metadata)> {
    let name = metadata.required("name");
    let mut given = Metadata {
        labels: metadata.or_default("labels"),
        annotations: metadata.or_default("annotations"),
    };
    // This is a copy of the whole file, inline secrets included.
    given.annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    metadata.ignore(&["namespace"], "the tenant and the environment decide the namespace");
    metadata.skip(&["creationTimestamp", "finalizers", "generation", "managedFields"]);
    metadata.skip(&["ownerReferences", "resourceVersion", "selfLink", "uid"]);
    Some((name?, given))
}

fn spec<'a>(spec: &mut Object<'a>) -> Option<(Vec<Draft<'a>>, Delivery, Origins)> {
    let fields = spec.at_most("components", MAX_COMPONENTS);
    if spec.field.node.get("components").is_none_or(Node::is_empty) {
        spec.field.at("components").error("there are no components; list one under `components`");
    }
    let drafts = components(&fields);
    let mut origins = Origins::default();
    for draft in &drafts {
        draft.locate(&mut origins);
    }
    for field in ["policies", "workflow"].into_iter().filter_map(|key| spec.get(key)) {
        field.error("this is not supported yet; use `targetClusters`");
    }
    Some((drafts, Delivery::default(), origins))
}

/// Reads components that will run side by side.
pub(super) fn components<'a>(fields: &[Field<'a>]) -> Vec<Draft<'a>> {
    let drafts: Vec<_> = fields.iter().copied().filter_map(component::read).collect();
    let mut names = BTreeSet::new();
    let mut routes = BTreeSet::new();
    for Draft { component, field, hosts, .. } in &drafts {
        if !names.insert(&component.name) {
            let name = &component.name;
            field.at("name").error(format_args!("two components are named \"{name}\"; rename one"));
        }
        for (ingress, host) in component.ingresses.iter().zip(hosts) {
            if !routes.insert((&ingress.host, &ingress.path)) {
                let path = ingress.path.path();
                host.error(format_args!("{path} on this host is routed twice; change one of them"));
            }
        }
    }
    // A component that could not be read would look like an unknown name.
    if drafts.len() == fields.len() {
        check_dependencies(&drafts);
    }
    drafts
}

fn check_dependencies(drafts: &[Draft]) {
    let waiters = drafts.iter().map(|Draft { component, field, .. }| Waiter {
        name: component.name.clone(),
        awaited: component.depends_on.clone(),
        field: field.at("dependsOn"),
    });
    graph::depths(&waiters.collect::<Vec<_>>());
}
