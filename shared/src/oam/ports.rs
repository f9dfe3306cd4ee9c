//! The ports of a component, declared or implied.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::draft::Draft;
use super::field::{Field, listing};
use super::object::Object;
use super::probe;
use crate::model::app::{Port, Protocol};
use crate::names::PortName;

pub(super) const PORTS: RangeInclusive<u16> = 1..=u16::MAX;

/// Each takes a port of the node, and a Consul service with checks of its own.
const MAX_PORTS: usize = 32;

/// An item of `ports`, as a Kubernetes service has it. Several may lead to one container port.
pub(super) struct ServicePort {
    name: PortName,
    protocol: Protocol,
    outer: u16,
    inner: u16,
}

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
            let outer = object.number("port", PORTS).unwrap_or(port.number);
            draft.add_service_port(item, outer, Port { unlisted, ..port });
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
        // Lower ports are kept for the node's own services and the edge.
        object.number("nodePort", 30000..=32767)
    } else {
        object.ignore(&["nodePort"], "it counts only where the type is NodePort");
        None
    };
    let number = inner.or_else(|| object.require("port")?.number(PORTS))?;
    let port = Port::new(number, protocol);
    Some(Port { name: name.unwrap_or(port.name), node_port, ..port })
}

/// Resolves each probe's port to a number. Consul checks through the node's ports, so a port that
/// only a probe names is added to the component.
pub(super) fn resolve_probe_ports(draft: &mut Draft) {
    for (index, task_field) in draft.task_fields.clone().into_iter().enumerate() {
        let task = &mut draft.component.tasks[index];
        let (mut readiness, mut liveness) = (task.readiness.take(), task.liveness.take());
        for (key, probe) in [("readinessProbe", &mut readiness), ("livenessProbe", &mut liveness)] {
            if let Some((number, field)) =
                probe.as_mut().and_then(|it| probe::port_of(it, task_field.at(key)))
            {
                *number = draft.probe_port(field, *number).unwrap_or(*number);
            }
        }
        let task = &mut draft.component.tasks[index];
        (task.readiness, task.liveness) = (readiness, liveness);
    }
}

impl Draft<'_> {
    fn probe_port(&mut self, field: Field<'_>, number: u16) -> Option<u16> {
        if number == probe::UNRESOLVED_PORT {
            return self.named_port(field);
        }
        if !self.component.is_containerized() && self.component.tcp_port(number).is_none() {
            return field.refuse(format_args!(
                "a plain process is given a free port for each that it lists, so nothing would \
                 answer this; list {number} under `ports`, and listen on the port that is given"
            ));
        }
        self.ensure_tcp_port(field, number);
        Some(number)
    }

    /// Adds the service port `outer`, which leads to `port`.
    fn add_service_port(&mut self, field: Field<'_>, outer: u16, port: Port) {
        let (inner, protocol) = (port.number, port.protocol);
        let earlier = self.container_port_of(outer, protocol);
        if earlier.is_some_and(|other| other != inner) {
            return field.error(format_args!("two items have the `port` {outer}; change one"));
        }
        let name = port.name.clone();
        if self.service_ports.iter().any(|other| other.name == name && other.inner != inner) {
            return field.error(format_args!("two ports are named \"{name}\"; rename one"));
        }
        self.service_ports.push(ServicePort { name, protocol, outer, inner });

        let ports = &mut self.component.ports;
        let is_taken =
            port.node_port.is_some() && ports.iter().any(|it| it.node_port == port.node_port);
        let shared = ports.iter_mut().find(|it| (it.number, it.protocol) == (inner, protocol));
        match shared.filter(|_| earlier.is_none()) {
            None => self.declare(field, port),
            Some(_) if is_taken => field.error("two ports have this `nodePort`; change one"),
            Some(own) if own.node_port.and(port.node_port).is_some() => {
                field.error("a container port has one `nodePort`; remove this one");
            }
            Some(own) => {
                own.unlisted &= port.unlisted;
                own.node_port = own.node_port.or(port.node_port);
            }
        }
    }

    /// The container port that a service port leads to.
    pub fn container_port_of(&self, outer: u16, protocol: Protocol) -> Option<u16> {
        let mut ports = self.service_ports.iter();
        ports.find(|it| (it.outer, it.protocol) == (outer, protocol)).map(|it| it.inner)
    }

    /// Each name of a TCP port, with its number.
    fn tcp_names(&self) -> BTreeMap<&str, u16> {
        let own = self.component.ports.iter().map(|it| (&it.name, it.protocol, it.number));
        let served = self.service_ports.iter().map(|it| (&it.name, it.protocol, it.inner));
        let tcp = served.chain(own).filter(|(_, protocol, _)| *protocol == Protocol::Tcp);
        tcp.map(|(name, _, number)| (name.as_str(), number)).collect()
    }

    fn named_port(&self, field: Field<'_>) -> Option<u16> {
        let names = self.tcp_names();
        names.get(field.text()?).copied().or_else(|| {
            field.expected(format_args!(
                "a port number or a port's name ({})",
                listing(names.keys())
            ))
        })
    }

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

    /// Adds the TCP port that `field` relies on, without a Consul service, if it is missing.
    fn ensure_tcp_port(&mut self, field: Field<'_>, number: u16) {
        if self.component.tcp_port(number).is_none() {
            self.declare(field, Port { unlisted: true, ..Port::new(number, Protocol::Tcp) });
        }
    }

    /// The number of the TCP port that `field` gives by name or by number. As in Kubernetes, a
    /// number is looked up among the service ports first, then the container ports.
    pub fn resolve_port(&mut self, field: Field<'_>) -> Option<u16> {
        let text = field.text()?;
        if self.tcp_names().contains_key(text) || !text.starts_with(|c: char| c.is_ascii_digit()) {
            return self.named_port(field);
        }
        let number = field.number(PORTS)?;
        let own = self.component.tcp_port(number).map(|port| port.number);
        if let Some(inner) = self.container_port_of(number, Protocol::Tcp).or(own) {
            return Some(inner);
        }
        field.warn(format_args!(
            "the component does not list TCP port {number}, so it is added; list it under \
             `ports`, or changing this will restart the component"
        ));
        self.ensure_tcp_port(field, number);
        Some(number)
    }
}
