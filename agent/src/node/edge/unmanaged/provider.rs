//! What Traefik's own catalog provider makes of one service: its defaults and its servers.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Error, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::definition::{Definitions, Key, Role, set_servers, take_servers, texts};
use super::labels::Labels;
use crate::model::catalog::{Health, Instance, Service};
use crate::model::traefik::{Protocol, Release};

#[derive(Default)]
pub struct ProviderConfig {
    pub definitions: Definitions,
    /// The valid middlewares and services of refused instances, which other services may refer to.
    pub fallback: Definitions,
    pub faults: Vec<Error>,
}

/// A sidecar repeats its service's tags and meta, and takes only the mesh's own connections.
pub fn is_sidecar(instance: &Instance) -> bool {
    instance.kind == "connect-proxy"
}

/// Reads the tags of the service's healthy instances. If they define a name differently, the newest
/// that is not a canary wins, and the servers of all are kept.
pub fn read(name: &str, service: &Service, release: Release) -> ProviderConfig {
    let mut instances: Vec<_> = (service.instances.iter())
        .filter(|instance| instance.health != Health::Critical && !is_sidecar(instance))
        .map(|instance| (instance, Labels::new(&instance.tags)))
        .filter(|(_, labels)| labels.is_true("enable"))
        .collect();
    instances.sort_by_cached_key(|(it, labels)| (is_canary(labels), Reverse(it.modify_index)));

    let (mut accepted, mut fallback, mut all_faults) = (Vec::new(), Vec::new(), Vec::new());
    for (instance, labels) in instances {
        if labels.is_true("consulcatalog.connect") {
            all_faults.push(anyhow!("the edge does not dial through Consul Connect"));
            continue;
        }
        let (mut definitions, mut faults) = labels.decode(release);
        let own_name = if is_canary(&labels) { canary_name(name, instance) } else { name.into() };
        let protocols = protocols(&definitions);
        add_servers(&mut definitions, &protocols, &normalize(&own_name), instance, &mut faults);
        if faults.is_empty() {
            for protocol in protocols {
                link_routers(&mut definitions, protocol, (name, &own_name), &mut faults);
            }
            accepted.extend(definitions);
        } else {
            fallback.extend(definitions.into_iter().filter(|(key, _)| key.role != Role::Router));
        }
        if labels.has_any_under("tls.stores.default") {
            faults.push(anyhow!("traefik.tls.stores.default is left out: it serves every host"));
        }
        all_faults.extend(faults);
    }
    ProviderConfig { definitions: pool(accepted), fallback: pool(fallback), faults: all_faults }
}

fn is_canary(labels: &Labels) -> bool {
    labels.is_true("consulcatalog.canary")
}

/// Traefik keeps canaries apart by the FNV-1 hash of their sorted tags.
fn canary_name(service: &str, instance: &Instance) -> String {
    let mut tags: Vec<_> = instance.tags.iter().collect();
    tags.sort();
    let step = |hash: u64, byte| hash.wrapping_mul(0x100_0000_01b3) ^ u64::from(byte);
    let hash = tags.iter().flat_map(|tag| tag.bytes()).fold(0xcbf2_9ce4_8422_2325, step);
    format!("{service}-{hash}")
}

/// The runs of letters and digits, joined by hyphens.
pub fn normalize(name: &str) -> String {
    let words = name.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-")
}

/// The protocols that the tags configure, or HTTP if there are none.
fn protocols(definitions: &Definitions) -> Vec<Protocol> {
    let counts = |key: &&Key| key.protocol == Protocol::Http || key.role != Role::Middleware;
    let mut protocols: Vec<_> = definitions.keys().filter(counts).map(|key| key.protocol).collect();
    protocols.dedup();
    if protocols.is_empty() { vec![Protocol::Http] } else { protocols }
}

fn names(definitions: &Definitions, protocol: Protocol, role: Role) -> Vec<String> {
    let keys = definitions.keys().filter(|key| (key.protocol, key.role) == (protocol, role));
    keys.map(|key| key.name.clone()).collect()
}

/// Makes the instance the one server of each service, after adding the default ones.
fn add_servers(
    definitions: &mut Definitions,
    protocols: &[Protocol],
    default_name: &str,
    instance: &Instance,
    faults: &mut Vec<Error>,
) {
    // Add no default service after a bad tag, which may have been meant to set another port.
    for &protocol in protocols.iter().filter(|_| faults.is_empty()) {
        if names(definitions, protocol, Role::Service).is_empty() {
            let key = Key::new(protocol, Role::Service, default_name);
            definitions.insert(key, json!({"loadBalancer": {}}));
        }
    }
    definitions.retain(|key, service| {
        key.role != Role::Service
            || add_server(service, key.protocol, instance)
                .map_err(|fault| faults.push(fault.context(key.to_string())))
                .is_ok()
    });
}

fn add_server(service: &mut Value, protocol: Protocol, instance: &Instance) -> Result<()> {
    let balancer = service.get_mut("loadBalancer").and_then(Value::as_object_mut);
    let balancer = balancer.context("tags can only define a loadBalancer")?;
    let host = instance.host.as_ref().context("its address is not an IP address or a host name")?;
    let mut server = balancer.remove("server").unwrap_or_else(|| json!({}));
    let mut take = |field| server.as_object_mut().and_then(|server| server.remove(field));
    let (scheme, port) = (take("scheme").unwrap_or_default(), take("port"));
    let scheme = texts(&scheme).next();

    if texts(&server["url"]).next().is_some() {
        ensure!(
            scheme.is_none() && port.is_none(),
            "it has both a url and a scheme or port; set only one of them"
        );
    } else {
        let address = host.with_port(port.map_or(Ok(instance.port), serde_json::from_value)?);
        match protocol {
            Protocol::Http => {
                server["url"] = format!("{}://{address}", scheme.unwrap_or("http")).into();
            }
            Protocol::Tcp | Protocol::Udp => server["address"] = address.into(),
        }
    }
    // `passHostHeader = true` is the default. Drop it, so that equal services compare equal.
    balancer.retain(|field, value| field != "passHostHeader" || *value != true);
    balancer.insert("servers".into(), json!([server]));
    Ok(())
}

/// Gives each router its default rule and service, after adding the default router.
fn link_routers(
    definitions: &mut Definitions,
    protocol: Protocol,
    (service_name, own_name): (&str, &str),
    faults: &mut Vec<Error>,
) {
    let services = names(definitions, protocol, Role::Service);
    let is_http = protocol == Protocol::Http;
    if is_http && services.len() == 1 && names(definitions, protocol, Role::Router).is_empty() {
        definitions.insert(Key::new(protocol, Role::Router, normalize(own_name)), json!({}));
    }
    definitions.retain(|key, router| {
        if (key.protocol, key.role) != (protocol, Role::Router) {
            return true;
        }
        if is_http && texts(&router["rule"]).next().is_none() {
            router["rule"] = format!("Host(`{}`)", normalize(service_name)).into();
        }
        if texts(&router["service"]).next().is_none() {
            let [only] = services.as_slice() else {
                faults.push(anyhow!("{key}: the tags define several services, so name one"));
                return false;
            };
            router["service"] = only.as_str().into();
        }
        true
    });
}

/// The first definition of each name, and for a service the servers of all.
fn pool(all: Vec<(Key, Value)>) -> Definitions {
    let mut pools = BTreeMap::<Key, (Value, Vec<Value>)>::new();
    for (key, mut value) in all {
        let servers = if key.role == Role::Service { take_servers(&mut value) } else { Vec::new() };
        pools.entry(key).or_insert((value, Vec::new())).1.extend(servers);
    }
    let pooled = pools.into_iter().map(|(key, (mut value, servers))| {
        if key.role == Role::Service {
            set_servers(&mut value, servers);
        }
        (key, value)
    });
    pooled.collect()
}
