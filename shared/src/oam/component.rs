//! Components: each one's properties, then its traits in order, then the rules between them.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::Draft;
use super::field::{Field, listing};
use super::graph::{self, Dependent};
use super::{kind, mounts, traits};
use crate::model::app::Component;
use crate::names::ComponentName;

/// Each is a job in every cluster of the app, and status lists them all.
pub(super) const MAX_COMPONENTS: usize = 64;

type Siblings<'a> = BTreeMap<&'a ComponentName, &'a Component>;

/// Reads components that will run side by side.
pub(super) fn read_all<'a>(fields: &[Field<'a>]) -> Vec<Draft<'a>> {
    let drafts: Vec<_> = fields.iter().copied().filter_map(read).collect();
    let mut siblings = Siblings::new();
    for Draft { component, field, .. } in &drafts {
        if siblings.insert(&component.name, component).is_some() {
            let name = &component.name;
            field.at("name").error(format_args!("two components are named \"{name}\"; rename one"));
        }
    }
    check_routes(&drafts);
    // A component that could not be read would look like an unknown name.
    if drafts.len() == fields.len() {
        check_dependencies(&drafts, &siblings);
        check_upstreams(&drafts, &siblings);
    }
    drafts
}

fn read(field: Field<'_>) -> Option<Draft<'_>> {
    field.object(|object| {
        let name = object.required("name");
        let mut draft = Draft::new(field, name.clone().unwrap_or_else(ComponentName::placeholder));
        draft.read_target_clusters(object);
        draft.component.depends_on = object.or_default("dependsOn");
        object.forbid(&["inputs", "outputs"], "it needs CUE, so write the values in place");
        object.ignore(&["scopes", "externalRevision"], "only Kubernetes has it");
        kind::read(object, &mut draft);
        traits::apply_all(object, &mut draft);
        mounts::resolve_shared_mounts(&mut draft);
        mounts::check_replicas(&draft);
        draft.check_tasks();
        name.map(|_| draft)
    })
}

fn check_routes(drafts: &[Draft]) {
    let mut routes = BTreeSet::new();
    for (ingress, host) in drafts.iter().flat_map(|it| it.component.ingresses.iter().zip(&it.hosts))
    {
        if !routes.insert((&ingress.host, &ingress.path)) {
            let path = ingress.path.path();
            host.error(format_args!(
                "{path} is routed twice on this host; change a host or a path"
            ));
        }
    }
}

fn check_dependencies(drafts: &[Draft], siblings: &Siblings) {
    let dependents = drafts.iter().map(|Draft { component, field, .. }| Dependent {
        name: component.name.clone(),
        needs: component.depends_on.clone(),
        field: field.at("dependsOn"),
    });
    graph::depths(&dependents.collect::<Vec<_>>());

    for Draft { component, field, .. } in drafts {
        for dependency in component.depends_on.iter().filter_map(|name| siblings.get(name)) {
            let theirs = &dependency.target_clusters;
            if !theirs.is_empty() && !component.target_clusters.is_subset(theirs) {
                let missing = listing(component.target_clusters.difference(theirs));
                field.at("dependsOn").error(format_args!(
                    "\"{}\" does not run on {missing}, so this would wait there forever; add that \
                     to its `targetClusters`",
                    dependency.name
                ));
            }
        }
    }
}

fn check_upstreams(drafts: &[Draft], siblings: &Siblings) {
    for (name, field) in drafts.iter().flat_map(|draft| &draft.sibling_upstreams) {
        match siblings.get(name) {
            Some(sibling) if sibling.needs_mesh() => {}
            Some(_) => field.warn(format_args!(
                "\"{name}\" is not in the mesh, so nothing will answer; give it a `mesh` trait"
            )),
            None => field.error(format_args!(
                "no component is named \"{name}\"; for another app's, give its `app` too"
            )),
        }
    }
}
