//! The top level of an Application: `apiVersion`, `kind`, `metadata` and `spec`.

use std::collections::BTreeSet;

use super::component::{self, MAX_COMPONENTS};
use super::field::{Field, quoted};
use super::inline::InlineSecrets;
use super::object::Object;
use super::yaml::Node;
use super::{MAX_DOCUMENT_BYTES, SourceMap, delivery, protection};
use crate::model::app::{Application, Metadata};
use crate::names::{AppName, EnvName};

const API_VERSION: &str = "core.oam.dev/v1beta1";

pub(super) struct Parsed {
    pub app: Application,
    pub origins: SourceMap,
    pub secrets: InlineSecrets,
    /// The environments that some policy names.
    pub environments: BTreeSet<EnvName>,
}

/// The kind of a document that is plainly not meant as an Application.
pub(super) fn other_kind(root: &Node) -> Option<String> {
    let kind = root.get("kind")?.text()?;
    let has_components = root.get("spec").is_some_and(|spec| spec.get("components").is_some());
    (kind != "Application" && !has_components).then(|| quoted(kind))
}

/// Reads the app as it is in `env`. `None` stands for any environment that no policy names.
pub(super) fn read(root: Field<'_>, env: Option<&EnvName>) -> Option<Parsed> {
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
        root.require("spec")?.object(|object| spec(object, metadata, env))
    })?;

    // Writing to a buffer of the limit's size stops there, however large the app has grown.
    if serde_json::to_writer(vec![0; MAX_DOCUMENT_BYTES].as_mut_slice(), &parsed.app).is_err() {
        let limit = MAX_DOCUMENT_BYTES / 1024;
        root.error(format_args!(
            "with its aliases and overrides expanded, the app is over {limit} KiB; split it"
        ));
    }
    Some(parsed)
}

pub(super) fn metadata(metadata: &mut Object) -> Option<(AppName, Metadata)> {
    let name = metadata.required("name");
    let mut given = Metadata {
        labels: metadata.or_default("labels"),
        annotations: metadata.or_default("annotations"),
    };
    let maps = ["labels", "annotations"].into_iter().filter_map(|key| metadata.find(key));
    for (key, field) in maps.filter(|map| map.is_map()).flat_map(Field::entries) {
        protection::check_label(key, field);
    }
    // This is a copy of the whole file, inline secrets included.
    given.annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    metadata.ignore(&["namespace"], "the tenant and the environment decide the namespace");
    metadata.skip(&["creationTimestamp", "finalizers", "generation", "managedFields"]);
    metadata.skip(&["ownerReferences", "resourceVersion", "selfLink", "uid"]);
    Some((name?, given))
}

fn spec(
    spec: &mut Object,
    metadata: Option<(AppName, Metadata)>,
    env: Option<&EnvName>,
) -> Option<Parsed> {
    let (mut origins, mut secrets) = (SourceMap::default(), InlineSecrets::new());
    let fields = spec.required_list("components", MAX_COMPONENTS);
    let drafts = component::read_all(&fields);
    for draft in &drafts {
        draft.record_origins(&mut origins);
    }
    let (delivery, environments) = delivery::read(spec, &fields, env, &mut origins, &mut secrets);
    // If every deploy step uses the same overrides, no cluster gets the components as written, so
    // their inline secrets are dropped.
    let mut unused = InlineSecrets::new();
    let written = if delivery.common_variant().is_some() { &mut unused } else { &mut secrets };
    let components = drafts.into_iter().map(|draft| draft.finish(written)).collect();
    let (name, metadata) = metadata?;
    let inline_secrets = secrets.keys().cloned().collect();
    let app = Application { name, metadata, components, delivery, inline_secrets };
    delivery::check_failover(&app, spec.field.at("policies"));
    Some(Parsed { app, origins, secrets, environments })
}
