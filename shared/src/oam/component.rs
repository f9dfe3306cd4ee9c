//! A component: its type's properties first, then each trait in order.

use std::collections::{BTreeMap, BTreeSet};

use super::field::{Field, listing, quoted};
use super::object::{Object, nearest};
use super::origins::{ComponentOrigins, Origins};
use super::{container, ports, traits};
use crate::model::app::{Component, Kind, Metadata, Placement, Scale, UpdateStrategy};
use crate::names::{ClusterName, ComponentName};

/// A component being read, with what its traits need to know of the file.
pub(super) struct Draft<'a> {
    pub component: Component,
    pub field: Field<'a>,
    /// Where each of the component's ingresses names its host.
    pub hosts: Vec<Field<'a>>,
    /// The container port behind each Kubernetes service port that differs from it.
    pub service_ports: BTreeMap<u16, u16>,
}

type ReadKind = fn(&mut Object) -> Option<Kind>;

const TYPES: [(&str, ReadKind); 3] = [
    ("webservice", |_| Some(Kind::Webservice)),
    ("worker", |_| Some(Kind::Worker)),
    ("daemon", |_| Some(Kind::Daemon)),
];

const KUBERNETES_TYPES: [&str; 7] =
    ["k8s-objects", "ref-objects", "raw", "helm", "helmchart", "kustomize", "statefulset"];

pub(super) fn read(field: Field<'_>) -> Option<Draft<'_>> {
    field.object(|object| {
        let name = object.required("name");
        let read_kind = object
            .require("type")
            .and_then(|field| lookup(field, "component", &TYPES, &KUBERNETES_TYPES));
        let mut draft = Draft::new(field, name.clone().unwrap_or_else(ComponentName::placeholder));
        draft.component.target_clusters = object.or_default("targetClusters");
        draft.component.depends_on = object.or_default("dependsOn");
        object.forbid(&["inputs", "outputs"], "it needs CUE, so write the values in place");
        object.ignore(&["scopes", "externalRevision"], "only Kubernetes has it");
        object.skip(&["properties", "traits"]);

        let read_kind = read_kind?;
        object.nested("properties", |properties| {
            let kind = read_kind(properties);
            draft.component.kind = kind.clone().unwrap_or(Kind::Worker);
            draft.read_properties(properties);
            kind
        });
        traits::apply_all(object, &mut draft);
        ports::add_probed(&mut draft);
        name.map(|_| draft)
    })
}

/// Finds a `type` in `table`, or explains why it is not there.
pub(super) fn lookup<T: Copy>(
    field: Field<'_>,
    noun: &str,
    table: &[(&str, T)],
    kubernetes_only: &[&str],
) -> Option<T> {
    let given = field.text()?;
    // KubeVela pins a definition's revision as `webservice@v1`.
    let name = given.split_once('@').map_or(given, |(name, _revision)| name);
    if let Some((_, found)) = table.iter().find(|(known, _)| *known == name) {
        if name != given {
            field.warn(format_args!("the revision is ignored: {name} has only one here"));
        }
        return Some(*found);
    }
    let names = || table.iter().map(|(name, _)| *name);
    let (given, all) = (quoted(name), listing(names()));
    if kubernetes_only.contains(&name) {
        return field
            .refuse(format_args!("{given} is a Kubernetes-only {noun} type; use one of {all}"));
    }
    let nearest = nearest(name, names())?;
    field.refuse(format_args!(
        "{given} is not a known {noun} type, and custom definitions are Kubernetes-only; the \
         nearest is `{nearest}`, out of {all}"
    ))
}

impl<'a> Draft<'a> {
    fn new(field: Field<'a>, name: ComponentName) -> Self {
        let component = Component {
            name,
            kind: Kind::Worker,
            target_clusters: BTreeSet::new(),
            depends_on: BTreeSet::new(),
            tasks: Vec::new(),
            ports: Vec::new(),
            ingresses: Vec::new(),
            scale: Scale::default(),
            update: UpdateStrategy::default(),
            placement: Placement::default(),
            host_aliases: BTreeSet::new(),
            metadata: Metadata::default(),
            mesh: None,
        };
        Self { component, field, hosts: Vec::new(), service_ports: BTreeMap::new() }
    }

    fn read_properties(&mut self, properties: &mut Object<'a>) {
        let task = container::main(properties, self.component.name.clone().into());
        self.component.tasks.push(task);
        ports::read(properties, self);
    }

    /// Records where the file says what the hub may later object to.
    pub fn locate(&self, origins: &mut Origins) {
        let clusters =
            self.field.node.get("targetClusters").map(|_| self.field.at("targetClusters"));
        for field in clusters.map(Field::items).unwrap_or_default() {
            if let Some(cluster) = field.read::<ClusterName>() {
                origins.mention(&cluster, field.location());
            }
        }
        let own = ComponentOrigins {
            component: self.field.location(),
            depends_on: self.field.at("dependsOn").location(),
            hosts: self.hosts.iter().map(|host| host.location()).collect(),
        };
        origins.components.insert(self.component.name.clone(), own);
    }
}
