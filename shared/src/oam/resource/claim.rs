//! A tenant's `kind: Resource`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Class, parameter};
use crate::model::Hash;
use crate::model::app::{Application, Claim, DeletionPolicy, Delivery, Kind, Metadata};
use crate::names::{AppName, ClassName, ClusterName};
use crate::oam::application::{self, Parsed};
use crate::oam::object::Object;
use crate::oam::yaml::Document;
use crate::oam::{Diagnostic, Diagnostics, InlineSecrets, Location, Manifest, SourceMap};

pub(super) const KIND: &str = "Resource";

/// A claim as it is written. Only its class can say whether its parameters are right.
#[derive(Debug, Clone)]
pub struct ClaimFile {
    pub name: AppName,
    pub metadata: Metadata,
    pub class: ClassName,
    /// With none, the hub chooses.
    pub cluster: Option<ClusterName>,
    pub deletion_policy: DeletionPolicy,
    pub warnings: Vec<Diagnostic>,
    /// The positions of `spec` and of each of its keys.
    locations: BTreeMap<String, Location>,
    source: Arc<str>,
}

impl ClaimFile {
    /// Reads a file that holds one claim and nothing else.
    pub fn parse(bytes: &[u8]) -> Result<Self, Diagnostics> {
        Self::read(&super::only(bytes, KIND)?, &[])
    }

    pub(super) fn read(document: &Document, taken: &[&AppName]) -> Result<Self, Diagnostics> {
        let (claim, warnings) = super::read(document, KIND, |root| {
            let metadata = root.require("metadata").and_then(|it| it.object(application::metadata));
            if let Some((name, _)) = metadata.as_ref().filter(|(name, _)| taken.contains(&name)) {
                let detail =
                    format!("another document is also named \"{name}\"; rename one of them");
                root.field.at("metadata").at("name").error(detail);
            }
            root.require("spec")?.object(|spec| Self::read_spec(spec, metadata, &document.source))
        })?;
        Ok(Self { warnings, ..claim })
    }

    fn read_spec(
        spec: &mut Object,
        metadata: Option<(AppName, Metadata)>,
        source: &str,
    ) -> Option<Self> {
        // A misspelled key would put the data on another cluster, or keep data meant to be deleted.
        spec.deny_unknown_keys();
        spec.skip(&["parameters"]);
        let policies = [("Retain", DeletionPolicy::Retain), ("Delete", DeletionPolicy::Delete)];
        let deletion_policy = spec.choice("deletionPolicy", &policies).unwrap_or_default();
        let (class, cluster) = (spec.required("class"), spec.optional("cluster"));
        let fields = spec.field.entries().into_iter().chain([("spec", spec.field)]);
        let locations = fields.map(|(key, field)| (key.to_owned(), field.location())).collect();
        let (name, metadata) = metadata?;
        let (class, warnings, source) = (class?, Vec::new(), source.into());
        Some(Self { name, metadata, class, cluster, deletion_policy, warnings, locations, source })
    }

    /// This document alone, in UTF-8, with each line at its number in the file.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Where the file has one of the keys of its `spec`, or would.
    pub fn location(&self, key: &str) -> Location {
        self.locations.get(key).or(self.locations.get("spec")).cloned().unwrap_or_default()
    }

    /// Fills in `class`, and returns the one-component app that runs the claim.
    pub fn manifest(&self, class: &Class) -> Result<Manifest, Diagnostics> {
        let document = super::only(self.source.as_bytes(), KIND)?;
        let (parameters, _) = super::read(&document, KIND, |root| {
            root.require("spec")?.object(|spec| parameter::arguments(spec, class))
        })?;
        let (mut component, provider) =
            class.fill(&self.name, &parameters).map_err(|mut diagnostics| {
                for Diagnostic { location, detail } in &mut diagnostics.errors {
                    *detail = format!(
                        "with these parameters, {location} of the class is wrong: {detail}"
                    );
                    *location = self.location("parameters");
                }
                diagnostics
            })?;
        let immutable = class.parameters.iter().filter(|(_, parameter)| parameter.immutable);
        component.kind = Kind::Resource(Box::new(Claim {
            class: class.name.clone(),
            class_hash: Hash::of_bytes(class.source()),
            parameters,
            immutable: immutable.map(|(name, _)| name.clone()).collect(),
            deletion_policy: self.deletion_policy,
            provider,
        }));
        component.target_clusters = self.cluster.iter().cloned().collect();

        let mut origins = SourceMap::default();
        if let Some(cluster) = &self.cluster {
            origins.record_cluster(cluster, self.location("cluster"));
        }
        let app = Application {
            name: self.name.clone(),
            metadata: self.metadata.clone(),
            components: vec![component],
            delivery: Delivery::default(),
            inline_secrets: BTreeSet::new(),
        };
        let (secrets, environments) = (InlineSecrets::new(), BTreeSet::new());
        let parsed = Parsed { app, origins, secrets, environments };
        Ok(Manifest::new(parsed, self.warnings.clone(), Arc::clone(&self.source)))
    }
}
