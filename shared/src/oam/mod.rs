//! Reads OAM Applications, in KubeVela's dialect or the native one, into the model's `Application`.
//!
//! Start at [`parse`]. Bytes become a tree that keeps its line numbers (`yaml`). Readers walk the
//! tree with a cursor that collects every problem (`field`, `object`), so one run reports all that
//! is wrong with a file. They go from `application` to `component`, and from there to `kind` and
//! `traits`. This module uses `model`, `names`, `text` and some bodies from `api`.

mod application;
mod component;
mod container;
mod delivery;
mod diagnostic;
mod draft;
mod field;
mod files;
mod graph;
mod inline;
mod kind;
mod manifest;
mod mounts;
mod object;
mod origins;
mod ports;
mod probe;
mod protection;
mod quantity;
mod redact;
mod repository;
pub mod resource;
#[cfg(test)]
mod schema;
mod suggest;
mod traits;
mod yaml;

pub use diagnostic::{Diagnostic, Diagnostics, Location};
pub use inline::InlineSecrets;
pub use manifest::Manifest;
pub use origins::SourceMap;
pub use repository::{Declaration, Declared, declarations};

use diagnostic::{Age, Report};
use field::Field;

/// The limit for a file, and for each app once its aliases and overrides are expanded. An app must
/// fit in one 512 KiB Consul value along with its signature and envelope.
pub const MAX_DOCUMENT_BYTES: usize = 256 * 1024;

/// Reads every Application in a file. There is at least one.
pub fn parse(bytes: &[u8]) -> Result<Vec<Manifest>, Diagnostics> {
    applications(yaml::load(bytes)?, Age::New)
}

/// As [`parse`], for a document that the hub has stored. What an earlier release accepted and this
/// one refuses is only a warning here, so that old revisions still open.
pub fn parse_stored(bytes: &[u8]) -> Result<Vec<Manifest>, Diagnostics> {
    applications(yaml::load(bytes)?, Age::Stored)
}

/// The first document of any YAML file, with every scalar as a string.
pub fn yaml_as_json(bytes: &[u8]) -> Option<serde_json::Value> {
    yaml::load(bytes).ok()?.first().map(|document| document.root.to_json(|text| text.into()))
}

fn applications(documents: Vec<yaml::Document>, age: Age) -> Result<Vec<Manifest>, Diagnostics> {
    let has_application = documents.iter().any(|it| application::other_kind(&it.root).is_none());
    let mut manifests: Vec<Manifest> = Vec::new();
    let mut all = Diagnostics::default();
    let mut skipped = Vec::new();

    for document in documents {
        if let Some(kind) = application::other_kind(&document.root).filter(|_| has_application) {
            let detail = format!("this {kind} is skipped: only Applications are read");
            skipped.push(Diagnostic { location: document.root.location(), detail });
            continue;
        }
        let report = Report::default();
        let root = Field::new(&document.root, &report);
        let read = application::read(root, None);
        if let Some(name) = read.as_ref().map(|read| &read.app.name)
            && manifests.iter().any(|earlier| earlier.app.name == *name)
        {
            root.error(format!("an earlier document is also named \"{name}\"; rename one of them"));
        }
        let Diagnostics { errors, warnings } = report.finish_for(age);
        all.warnings.extend(warnings.clone());
        if let Some(parsed) = read {
            let named = parsed.environments.clone();
            let mut manifest = Manifest::new(parsed, warnings, document.source.into());
            // The errors so far would only be repeated for each environment.
            for env in named.into_iter().filter(|_| errors.is_empty()) {
                all.errors.extend(manifest.read_in(env, &document.root, age));
            }
            manifests.push(manifest);
        }
        all.errors.extend(errors);
    }

    match manifests.first_mut() {
        Some(first) if all.errors.is_empty() => {
            first.warnings.extend(skipped);
            Ok(manifests)
        }
        None if all.errors.is_empty() => Err(Diagnostic::at_line(
            1,
            "the file is empty; write an OAM Application, starting with \
             `apiVersion: core.oam.dev/v1beta1`",
        )
        .into()),
        _ => {
            all.warnings.extend(skipped);
            Err(all)
        }
    }
}
