//! Joins Consul's separate answers into a [`Catalog`], and works out what each says has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use nomadpaas_shared::edge::traefik::{MANAGED_TAG, tagged};
use nomadpaas_shared::names::ServiceName;

use crate::clients::consul::{CheckState, Node, Registration, ServiceEntry};
use crate::model::catalog::{Catalog, Health, Host, Instance, Service};

/// By node and service ID, whether all of that instance's checks pass.
type CheckResults = BTreeMap<(String, String), bool>;

#[derive(Default)]
pub struct CatalogBuilder {
    /// Every service in Consul's catalog, with a hash of its tags.
    pub listed: BTreeMap<String, u64>,
    results: BTreeMap<String, CheckResults>,
    /// The node and ID of each instance in the last list of failing checks, by service.
    failing: BTreeMap<String, BTreeSet<(String, String)>>,
    failed_nodes: BTreeSet<String>,
    /// Every node's address, by its name.
    pub addresses: BTreeMap<String, String>,
    /// Each instance with its node's name, for the services that are managed or ask for a route.
    registered: BTreeMap<String, Vec<(String, Registration)>>,
    /// Services whose entry in `catalog` may be out of date.
    dirty: BTreeSet<String>,
    pub catalog: Catalog,
}

impl CatalogBuilder {
    /// Takes the list of failing checks, and returns the services whose failing instances changed.
    /// Node checks count as a service with an empty name.
    pub fn set_failing(&mut self, checks: Vec<CheckState>) -> BTreeSet<String> {
        let mut failing = BTreeMap::<_, BTreeSet<_>>::new();
        for CheckState { node, service_id, service_name, .. } in checks {
            failing.entry(service_name).or_default().insert((node, service_id));
        }
        let old = mem::replace(&mut self.failing, failing);
        differing(&old, &self.failing).cloned().collect()
    }

    /// Takes the list of all checks, and returns the services that gained or lost an instance.
    pub fn set_checks(&mut self, checks: Vec<CheckState>) -> BTreeSet<String> {
        let (mut results, mut failed_nodes) = (BTreeMap::<_, CheckResults>::new(), BTreeSet::new());
        for CheckState { node, service_id, service_name, status } in checks {
            if !service_id.is_empty() {
                let of_service = results.entry(service_name).or_default();
                *of_service.entry((node, service_id)).or_insert(true) &= !status.is_critical();
            } else if status.is_critical() {
                failed_nodes.insert(node);
            }
        }
        let old = mem::replace(&mut self.results, results);
        let changed: BTreeSet<_> = differing(&old, &self.results).cloned().collect();
        self.dirty.extend(changed.iter().cloned());
        if mem::replace(&mut self.failed_nodes, failed_nodes) != self.failed_nodes {
            self.dirty.extend(self.registered.keys().cloned());
        }
        let members = |all: &BTreeMap<String, CheckResults>, name: &str| -> Vec<_> {
            all.get(name).into_iter().flat_map(BTreeMap::keys).cloned().collect()
        };
        changed
            .into_iter()
            .filter(|name| members(&old, name) != members(&self.results, name))
            .collect()
    }

    /// Takes the list of services, and returns those that were added, removed or given other tags.
    pub fn set_listing(&mut self, listing: BTreeMap<String, u64>) -> BTreeSet<String> {
        let old = mem::replace(&mut self.listed, listing);
        differing(&old, &self.listed).cloned().collect()
    }

    pub fn set_nodes(&mut self, nodes: Vec<Node>) {
        let addresses = nodes.into_iter().map(|node| (node.name, node.address)).collect();
        if mem::replace(&mut self.addresses, addresses) != self.addresses {
            self.dirty.extend(self.registered.keys().cloned());
        }
    }

    /// Replaces one service's instances and their check results.
    pub fn set_service(&mut self, name: &str, entries: Vec<ServiceEntry>) {
        let (mut results, mut instances) = (CheckResults::new(), Vec::new());
        for ServiceEntry { node, service, checks } in entries {
            for check in checks.iter().filter(|check| !check.service_id.is_empty()) {
                *results.entry((node.name.clone(), service.id.clone())).or_insert(true) &=
                    !check.status.is_critical();
            }
            instances.push((node.name, service));
        }
        if results.is_empty() {
            self.results.remove(name);
        } else {
            self.results.insert(name.to_owned(), results);
        }
        self.dirty.insert(name.to_owned());
        self.register(name, strip_tags(instances));
    }

    fn register(&mut self, name: &str, mut instances: Vec<(String, Registration)>) {
        let is_tagged =
            |tag: &String| tag.get(..8).is_some_and(|it| it.eq_ignore_ascii_case("traefik."));
        let asks_for_route =
            |it: &Registration| it.meta.contains_key("domain") || it.tags.iter().any(is_tagged);
        if !ServiceName::is_managed(name) && !instances.iter().any(|(_, it)| asks_for_route(it)) {
            instances.clear();
        }
        instances.shrink_to_fit();
        instances.sort_by(|(a, x), (b, y)| (a, &x.id).cmp(&(b, &y.id)));
        if self.registered.get(name).map_or(&[][..], Vec::as_slice) == instances {
            return;
        }
        self.dirty.insert(name.to_owned());
        if instances.is_empty() {
            self.registered.remove(name);
        } else {
            self.registered.insert(name.to_owned(), instances);
        }
    }

    /// Replaces every service with what the nodes have, as pairs of node and registration.
    pub fn set_all(&mut self, instances: Vec<(String, Registration)>) {
        let mut services: BTreeMap<_, _> =
            self.registered.keys().map(|name| (name.clone(), Vec::new())).collect();
        for instance in instances {
            services.entry(instance.1.service.clone()).or_default().push(instance);
        }
        for (name, instances) in services {
            self.register(&name, instances);
        }
    }

    /// Recomputes `catalog` for the services that the `set_*` calls have changed.
    pub fn rebuild(&mut self) {
        for name in mem::take(&mut self.dirty) {
            let instance = |(node, registration): &(String, _)| self.instance(node, registration);
            let instances = self.registered.get(&name).map(|it| it.iter().map(instance).collect());
            let service = instances.map(Service::new);
            let services = &mut self.catalog.services;
            if service.as_ref() != services.get(&*name).map(|it| &**it) {
                match service {
                    Some(service) => services.insert(name.into(), Arc::new(service)),
                    None => services.remove(&*name),
                };
            }
        }
    }

    fn instance(&self, node: &str, registration: &Registration) -> Instance {
        let Registration { id, service, kind, address, port, tags, meta, modify_index } =
            registration.clone();
        let key = (node.to_owned(), id);
        let health = match self.results.get(&service).and_then(|results| results.get(&key)) {
            _ if self.failed_nodes.contains(node) => Health::Critical,
            Some(false) => Health::Critical,
            Some(true) => Health::Passing,
            None => Health::Unchecked,
        };
        let address = Some(&address).filter(|it| !it.is_empty()).or(self.addresses.get(node));
        let host = address.and_then(|address| Host::parse(address));
        Instance { node: key.0, id: key.1, kind, host, port, tags, meta, modify_index, health }
    }
}

/// Drops managed services' tags to save memory, since the intents have the same information. It
/// keeps those that say which routes an instance was deployed for.
pub fn strip_tags(mut instances: Vec<(String, Registration)>) -> Vec<(String, Registration)> {
    for (_, registration) in &mut instances {
        if ServiceName::is_managed(&registration.service)
            && registration.tags.iter().any(|tag| tag == MANAGED_TAG)
        {
            let needed = registration.tags.iter().filter(|tag| tagged::is_needed(tag));
            registration.tags = needed.cloned().collect();
        }
    }
    instances
}

fn differing<'a, V: PartialEq>(
    old: &'a BTreeMap<String, V>,
    new: &'a BTreeMap<String, V>,
) -> impl Iterator<Item = &'a String> {
    let gone = old.keys().filter(|name| !new.contains_key(*name));
    new.iter()
        .filter(|(name, value)| old.get(*name) != Some(value))
        .map(|(name, _)| name)
        .chain(gone)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const WEB: &str = "acme--default--shop--web";

    fn checks(states: &[(&str, &str, &str)]) -> Vec<CheckState> {
        let check = |(node, id, status)| json!({"Node": node, "ServiceID": id, "ServiceName": WEB, "Status": status});
        serde_json::from_value(states.iter().copied().map(check).collect()).unwrap()
    }

    /// An instance on port 80 of each address, named after its place in the list.
    fn builder(addresses: &[&str]) -> CatalogBuilder {
        let instances = addresses.iter().enumerate().map(|(n, address)| {
            let instance =
                json!({"ID": format!("i{n}"), "Service": WEB, "Address": address, "Port": 80});
            (format!("n{n}"), serde_json::from_value(instance).unwrap())
        });
        let mut builder = CatalogBuilder::default();
        builder.set_all(instances.collect());
        builder
    }

    #[test]
    fn only_an_instance_whose_checks_are_there_and_pass_is_a_backend() {
        let mut builder = builder(&[
            "10.0.0.1",
            "fd00::2",
            "10.0.0.3",
            "10.0.0.4",
            "{{ env `HOME` }}",
            "10.0.0.6",
        ]);
        builder.set_checks(checks(&[
            ("n0", "i0", "passing"),
            ("n1", "i1", "warning"),
            ("n3", "i3", "passing"),
            ("n3", "", "critical"),
            ("n4", "i4", "passing"),
            ("n5", "i5", "critical"),
            ("n5", "i5", "passing"),
        ]));
        builder.rebuild();
        assert_eq!(*builder.catalog.backends(WEB), ["10.0.0.1:80", "[fd00::2]:80"]);
    }

    #[test]
    fn a_service_is_read_again_for_a_new_instance_and_not_for_its_health() {
        let mut builder = builder(&["10.0.0.1"]);
        assert_eq!(builder.set_checks(checks(&[("n0", "i0", "passing")])).len(), 1);
        assert_eq!(builder.set_checks(checks(&[("n0", "i0", "critical")])).len(), 0);
        assert_eq!(builder.set_checks(Vec::new()).len(), 1);
    }
}
