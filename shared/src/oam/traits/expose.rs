//! KubeVela's `expose`: a Consul service for each port.

use crate::model::app::{Port, Protocol};
use crate::oam::draft::Draft;
use crate::oam::field::Field;
use crate::oam::object::Object;
use crate::oam::ports::{self, PORTS};
use crate::oam::protection;

pub(super) fn expose(properties: &mut Object, draft: &mut Draft) {
    // With `ports` misspelled, every port would be listed.
    properties.deny_typos_if_new();
    protection::check_proxy_settings(properties.find("annotations"));
    let on_node = ports::exposure(properties, "type");
    properties.ignore(&["annotations"], "it is for a Kubernetes service");
    properties.forbid(&["matchLabels"], "put the trait on the component that answers");
    if properties.non_empty("ports").is_some() {
        properties.ignore(&["port"], "`ports` replaces it");
        properties.each("ports", |entry| {
            entry.deny_typos_if_new();
            let port = ports::entry(entry, None, on_node)?;
            list(draft, entry.field, port);
            Some(())
        });
    } else if let Some(numbers) = properties.non_empty("port") {
        for field in numbers.items() {
            if let Some(number) = field.number(PORTS) {
                list(draft, field, Port::new(number, Protocol::Tcp));
            }
        }
    } else {
        // With no ports given, KubeVela exposes all the ports that the component has.
        draft.component.ports.iter_mut().for_each(|port| port.unlisted = false);
    }
}

/// Gives `port` a Consul service. An existing port keeps its name, since other apps may rely on it.
fn list(draft: &mut Draft, field: Field<'_>, port: Port) {
    let number = draft.container_port_of(port.number, port.protocol).unwrap_or(port.number);
    let ports = &mut draft.component.ports;
    let same = |own: &&mut Port| (own.number, own.protocol) == (number, port.protocol);
    match ports.iter_mut().find(same) {
        Some(own) => (own.unlisted, own.node_port) = (false, port.node_port.or(own.node_port)),
        None => draft.declare(field, port),
    }
}
