//! The ports of a component, declared or implied.

use std::ops::RangeInclusive;

use super::draft::Draft;
use super::field::{Field, listing};
use super::object::Object;
use crate::model::app::{Port, Probe, Protocol, Task};

pub(super) const PORTS: RangeInclusive<u16> = 1..=u16::MAX;

/// Each takes a port of the node, and a Consul service with checks of its own.
const MAX_PORTS: usize = 32;

/// Reads `ports`, the older `port`, and `exposeType`.
pub(super) fn read(properties: &mut Object, draft: &mut Draft) {
    let on_node = exposure(properties, "exposeType");
    let listed = properties.at_most("ports", MAX_PORTS);
    if !listed.is_empty() {
        properties.ignore(&["port"], "`ports` replaces it");
    } else if let Some(number) = properties.number("port", PORTS) {
        draft.declare(properties.field.at("port"), Port::new(number, Protocol::Tcp));
    }
    for item in listed {
        item.object(|object| {
            let container_port = object.number("containerPort", PORTS);
            let unlisted = object.optional("expose") == Some(false);
            let port = entry(object, container_port, on_node)?;
            if let Some(outer) = object.number("port", PORTS).filter(|it| *it != port.number) {
                draft.service_ports.insert(outer, port.number);
            }
            draft.declare(item, Port { unlisted, ..port });
            Some(())
        });
    }
}

/// Reads a Kubernetes service type, and tells whether `nodePort` counts.
pub(super) fn exposure(object: &mut Object, key: &'static str) -> bool {
    let Some(field) = object.get(key) else { return false };
    let types = ["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"].map(|name| (name, name));
    match field.choice(&types) {
        Some("NodePort") => return true,
        Some("ClusterIP") | None => {}
        Some(name) => field.error(format_args!(
            "{name} has no meaning on Nomad; use an `ingress` trait for HTTP, or NodePort with a \
             `nodePort`"
        )),
    }
    false
}

/// The keys that a port has both in a component and in the `expose` trait.
pub(super) fn entry(object: &mut Object, inner: Option<u16>, on_node: bool) -> Option<Port> {
    let name = object.optional("name");
    let protocols = [("TCP", Protocol::Tcp), ("UDP", Protocol::Udp)];
    let protocol = object.choice("protocol", &protocols).unwrap_or_default();
    let node_port = if on_node {
        // The ports below belong to the node's own services and to the edge.
        object.number("nodePort", 30000..=32767)
    } else {
        object.ignore(&["nodePort"], "it counts only where the type is NodePort");
        None
    };
    let number = inner.or_else(|| object.require("port")?.number(PORTS))?;
    let port = Port::new(number, protocol);
    Some(Port { name: name.unwrap_or(port.name), node_port, ..port })
}

/// Consul checks through the node's ports, so a port that only a probe names needs one too.
pub(super) fn add_probed(draft: &mut Draft) {
    let probes = draft.component.tasks.iter().flat_map(Task::probes);
    for number in probes.filter_map(Probe::port).collect::<Vec<_>>() {
        draft.imply(draft.field, number);
    }
}

impl Draft<'_> {
    /// Adds a port that must differ from the others.
    pub fn declare(&mut self, field: Field<'_>, port: Port) {
        let ports = &mut self.component.ports;
        let Port { name, number, protocol, node_port, .. } = &port;
        if ports.iter().any(|other| (other.number, other.protocol) == (*number, *protocol)) {
            field.error(format_args!(
                "port {number} is taken already, and a component's containers share one network; \
                 use another port"
            ));
        } else if ports.iter().any(|other| other.name == *name) {
            field.error(format_args!("two ports are named \"{name}\"; rename one"));
        } else if node_port.is_some() && ports.iter().any(|other| other.node_port == *node_port) {
            field.error("two ports have this `nodePort`; change one");
        } else if ports.len() == MAX_PORTS {
            field.error(format_args!("a component has at most {MAX_PORTS} ports; remove some"));
        } else {
            ports.push(port);
        }
    }

    /// Makes sure of the TCP port that `field` relies on.
    pub fn imply(&mut self, field: Field<'_>, number: u16) {
        if self.component.tcp_port(number).is_none() {
            self.declare(field, Port { unlisted: true, ..Port::new(number, Protocol::Tcp) });
        }
    }

    /// The number of the TCP port that `field` gives by name or by number.
    pub fn resolve_port(&mut self, field: Field<'_>) -> Option<u16> {
        let text = field.text()?;
        let tcp = || self.component.ports.iter().filter(|port| port.protocol == Protocol::Tcp);
        if let Some(port) = tcp().find(|port| port.name.as_str() == text) {
            return Some(port.number);
        }
        if !text.starts_with(|c: char| c.is_ascii_digit()) {
            let names = listing(tcp().map(|port| &port.name));
            return field.expected(format_args!("a port number or a port's name ({names})"));
        }
        let number = field.number(PORTS)?;
        if self.component.tcp_port(number).is_some() {
            return Some(number);
        }
        if let Some(inner) = self.service_ports.get(&number).copied() {
            self.imply(field, inner);
            return Some(inner);
        }
        field.warn(format_args!(
            "the component does not list TCP port {number}, so it is added; list it under \
             `ports`, or changing this will restart the component"
        ));
        self.imply(field, number);
        Some(number)
    }
}
