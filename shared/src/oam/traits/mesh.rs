//! The native `mesh` trait.

use std::collections::BTreeSet;

use crate::model::app::{Grant, ProbeAction, Protocol, Upstream};
use crate::oam::draft::Draft;
use crate::oam::object::Object;
use crate::oam::ports::PORTS;

/// Each upstream is a listener in the proxy, and each grant an intention in Consul.
const MAX_PEERS: usize = 64;

pub(super) fn mesh<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>) {
    properties.deny_unknown_if_new();
    draft.require_containers(properties.field);
    let mut mesh = draft.component.mesh.take().unwrap_or_default();
    for field in properties.at_most("upstreams", MAX_PEERS) {
        let Some(upstream) = field.object(upstream) else { continue };
        let Upstream { tenant, env, app, component, port } = &upstream;
        let is_same = |it: &Upstream| {
            (&it.tenant, &it.env, &it.app, &it.component) == (tenant, env, app, component)
        };
        if mesh.upstreams.iter().any(is_same) {
            field.at("name").error("a proxy can have only one port for each upstream; remove one");
        }
        draft.upstream_ports.push((*port, field.at("port")));
        if tenant.is_none() && env.is_none() && app.is_none() {
            draft.sibling_upstreams.push((component.clone(), field.at("name")));
        }
        mesh.upstreams.push(upstream);
    }
    let grants = properties.at_most("allow", MAX_PEERS);
    mesh.allow.extend(grants.into_iter().filter_map(|field| field.object(grant)));
    draft.component.mesh = Some(mesh);
}

/// Checks the mesh against the ports, probes and routes that every trait has left.
pub(super) fn check(draft: &Draft) {
    let component = &draft.component;
    if !component.needs_mesh() {
        return;
    }
    let mut taken = BTreeSet::new();
    for (port, field) in &draft.upstream_ports {
        if component.tcp_port(*port).is_some() || !taken.insert(port) {
            field.error(format_args!(
                "the proxy would listen on {port}, which this component uses already; any other \
                 port will do"
            ));
        }
    }
    for (task, field) in component.tasks.iter().zip(&draft.task_fields) {
        for (key, probe) in [("readinessProbe", &task.readiness), ("livenessProbe", &task.liveness)]
        {
            if probe.as_ref().is_some_and(|it| matches!(it.action, ProbeAction::Tcp { .. })) {
                field.at(key).at("tcpSocket").error(
                    "Nomad allows no TCP check in the mesh; use `httpGet`, `grpc` or `exec`",
                );
            }
        }
    }
    let Some(main) = component.ports.first() else { return };
    if main.protocol == Protocol::Udp {
        let detail = "the mesh covers the first port and carries only TCP; list a TCP port first";
        return draft.field.at("properties").at("ports").error(detail);
    }
    let mut routes = component.ingresses.iter().zip(&draft.hosts);
    if let Some((_, host)) = routes.find(|(ingress, _)| ingress.port == main.number)
        && component.tasks.iter().all(|task| task.readiness.is_none())
    {
        host.error(
            "a routed port needs a check, and Nomad allows no TCP check in the mesh; add a \
             `readinessProbe` with `httpGet`, `grpc` or `exec`",
        );
    }
}

fn upstream(peer: &mut Object) -> Option<Upstream> {
    // With `env` misspelled, requests would go to another environment's component.
    peer.deny_unknown_if_new();
    let (tenant, env, app) = (peer.optional("tenant"), peer.optional("env"), peer.optional("app"));
    let component = peer.required("name");
    let port = peer.require("port")?.number(PORTS)?;
    Some(Upstream { tenant, env, app, component: component?, port })
}

fn grant(peer: &mut Object) -> Option<Grant> {
    // A misspelled `app` would let the whole tenant in.
    peer.deny_unknown_keys();
    let (env, app) = (peer.optional("env"), peer.optional("app"));
    Some(Grant { tenant: peer.required("tenant")?, env, app })
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_upstream_has_one_port() {
        let file = "{apiVersion: core.oam.dev/v1beta1, kind: Application, metadata: {name: a}, \
            spec: {components: [{name: web, type: worker, properties: {image: 'a:1'}, traits: [\
            {type: mesh, properties: {upstreams: [{app: b, name: db, port: 1}, \
            {app: b, name: db, port: 2}]}}]}]}}";
        let error = crate::oam::parse(file.as_bytes()).unwrap_err().to_string();
        assert!(error.contains("upstreams[1].name") && error.contains("only one port"), "{error}");
    }
}
