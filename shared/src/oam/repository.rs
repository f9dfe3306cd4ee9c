//! A file of a Git repository, which may hold documents of several kinds, and other tools' too.

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::diagnostic::Report;
use super::field::{Field, FromField};
use super::object::Object;
use super::resource::{API_VERSION, ClaimFile};
use super::yaml::{self, Document, Node, Value};
use super::{Diagnostic, Diagnostics, Manifest, parse};
use crate::api::{NewCluster, NewTenant};

/// One document that is meant for the hub.
pub struct Declaration {
    pub declared: Declared,
    /// As it is written, with any inline secrets.
    pub text: String,
    pub lines_before: usize,
}

pub enum Declared {
    App(Box<Manifest>),
    Resource(Box<ClaimFile>),
    Tenant(NewTenant),
    Cluster(NewCluster),
}

impl Declared {
    pub fn warnings(&self) -> &[Diagnostic] {
        match self {
            Self::App(file) => &file.warnings,
            Self::Resource(file) => &file.warnings,
            Self::Tenant(_) | Self::Cluster(_) => &[],
        }
    }
}

/// Reads the documents that are meant for the hub, of which there may be none.
pub fn declarations(bytes: &[u8]) -> Result<Vec<Declaration>, Diagnostics> {
    let (mut all, mut errors) = (Vec::new(), Vec::new());
    for document in yaml::load(bytes)?.iter().filter(|it| is_ours(&it.root)) {
        let text = document.source.trim_start_matches('\n').to_owned();
        let lines_before = document.source.len() - text.len();
        match read(document) {
            Ok(declared) => all.push(Declaration { declared, text, lines_before }),
            Err(found) => errors.extend(found.errors),
        }
    }
    if errors.is_empty() { Ok(all) } else { Err(Diagnostics { errors, warnings: Vec::new() }) }
}

/// Whether a document is meant for the hub. One sign is enough, so that a typo in another gives an
/// error and does not prune the object. Backstage and Argo CD use the same kinds, with their own
/// `apiVersion`.
fn is_ours(root: &Node) -> bool {
    let has_our_kind = || matches!(kind(root), "Application" | "Resource" | "Tenant" | "Cluster");
    let version = root.get("apiVersion").and_then(Node::text);
    version.map_or_else(has_our_kind, |it| it.contains("oam.dev") || it.starts_with("nomadpaas"))
        || root.get("spec").is_some_and(|spec| spec.get("components").is_some())
}

fn kind(root: &Node) -> &str {
    root.get("kind").and_then(Node::text).unwrap_or_default()
}

fn read(document: &Document) -> Result<Declared, Diagnostics> {
    let report = Report::default();
    let root = Field::new(&document.root, &report);
    let declared = match kind(root.node) {
        "Tenant" => tenant(root).map(Declared::Tenant),
        "Cluster" => cluster(root).map(Declared::Cluster),
        "Resource" => {
            Some(Declared::Resource(ClaimFile::parse(document.source.as_bytes())?.into()))
        }
        _ => parse(document.source.as_bytes())?.pop().map(|it| Declared::App(it.into())),
    };
    let found = report.finish();
    declared.filter(|_| found.errors.is_empty()).ok_or(found)
}

/// Reads the document in which an admin declares a tenant.
fn tenant(root: Field<'_>) -> Option<NewTenant> {
    envelope(root, |name, spec| {
        let domain = spec.required("domain");
        Some(NewTenant {
            quotas: setting(spec, "quotas"),
            placement: setting(spec, "placement"),
            rate_limit: setting(spec, "rateLimit"),
            security_headers: setting(spec, "securityHeaders"),
            circuit_breaker: setting(spec, "circuitBreaker"),
            // These come last, so that the settings' errors are reported even if one is missing.
            name: name?,
            domain: domain?,
        })
    })
}

/// Reads the document in which an admin declares a cluster's labels.
fn cluster(root: Field<'_>) -> Option<NewCluster> {
    envelope(root, |name, spec| {
        let labels = spec.required("labels");
        Some(NewCluster { name: name?, labels: labels? })
    })
}

/// Reads the top of a tenant or a cluster. An unknown key is an error, since a misspelled setting
/// would be reset.
fn envelope<'a, Name: FromField, T>(
    root: Field<'a>,
    read: impl FnOnce(Option<Name>, &mut Object<'a>) -> Option<T>,
) -> Option<T> {
    root.object(|root| {
        root.deny_unknown_keys();
        root.skip(&["kind"]);
        let version = root.require("apiVersion");
        if let Some(other) = version.filter(|it| it.node.text() != Some(API_VERSION)) {
            other.expected::<()>(API_VERSION);
        }
        let name = root.nested("metadata", |metadata| {
            metadata.deny_unknown_keys();
            metadata.required("name")
        });
        root.nested("spec", |spec| {
            spec.deny_unknown_keys();
            read(name, spec)
        })
    })
}

/// Reads a value as the API reads the field of the same name.
fn setting<T: DeserializeOwned>(spec: &mut Object, key: &'static str) -> Option<T> {
    let field = spec.get(key)?;
    serde_json::from_value(json(field.node)).map_err(|error| field.error(error)).ok()
}

/// Converts a setting to JSON. List items stay text, and other scalars get the type they look like.
fn json(node: &Node) -> Json {
    match &node.value {
        Value::Null => Json::Null,
        Value::Scalar(text) => text.parse().unwrap_or_else(|_| Json::from(&**text)),
        Value::List(items) => items.iter().map(|item| Json::from(item.text())).collect(),
        Value::Map(entries) => entries.iter().map(|(key, node)| (&**key, json(node))).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TENANT: &str = "\
apiVersion: nomadpaas/v1
kind: Tenant
metadata: {name: '7'}
spec:
  domain: acme.example
  quotas: {apps: 3}
  placement: {clusters: [1, aws]}
  securityHeaders: {contentTypeNosniff: false, frameOptions: null}
";

    #[test]
    fn other_tools_documents_are_skipped_and_a_typo_in_ours_is_an_error() {
        let app = include_str!("../../../examples/worker.yaml");
        for (file, expected) in [
            ("apiVersion: backstage.io/v1alpha1\nkind: Resource".to_owned(), Some(0)),
            ("apiVersion: argoproj.io/v1alpha1\nkind: Application".to_owned(), Some(0)),
            (r#"{"name": "package"}"#.to_owned(), Some(0)),
            (format!("{app}\n---\nservices: {{}}\n---\n{TENANT}"), Some(2)),
            (app.replace("kind: Application", "kind: Aplication"), None),
            (app.replace("core.oam.dev", "core.aom.dev"), None),
            (TENANT.replace("kind: Tenant", "kind: Tennant"), None),
        ] {
            assert_eq!(declarations(file.as_bytes()).ok().map(|it| it.len()), expected, "{file}");
        }
    }

    #[test]
    fn a_tenant_has_the_settings_of_the_api_and_its_errors_have_lines() {
        let read = declarations(TENANT.as_bytes()).unwrap().remove(0);
        let Declared::Tenant(tenant) = read.declared else { panic!("it is no tenant") };
        assert_eq!((tenant.name.as_str(), tenant.quotas.unwrap().apps), ("7", Some(3)));
        assert_eq!(tenant.placement.unwrap().clusters.unwrap().len(), 2);
        assert_eq!(tenant.security_headers.unwrap().frame_options, None);
        for (slip, said) in [
            ("quota: {apps: 3}", "line 6: spec.quota: `quota` is not a known key"),
            ("quotas: {aps: 3}", "line 6: spec.quotas: unknown field `aps`"),
        ] {
            let file = TENANT.replace("quotas: {apps: 3}", slip);
            let error = declarations(file.as_bytes()).err().unwrap().to_string();
            assert!(error.starts_with(said), "{error}");
        }
    }
}
