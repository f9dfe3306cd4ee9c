//! The native `mesh` trait.

use crate::model::app::{Grant, Upstream};
use crate::oam::draft::Draft;
use crate::oam::object::Object;
use crate::oam::ports::PORTS;

/// Each upstream is a listener in the proxy, and each grant an intention in Consul.
const MAX_PEERS: usize = 64;

pub(super) fn mesh<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>) {
    draft.require_containers(properties.field);
    let mut mesh = draft.component.mesh.take().unwrap_or_default();
    for field in properties.at_most("upstreams", MAX_PEERS) {
        let Some(upstream) = field.object(upstream) else { continue };
        let Upstream { tenant, env, app, component, port } = &upstream;
        if draft.component.tcp_port(*port).is_some()
            || mesh.upstreams.iter().any(|other| other.port == *port)
        {
            field.at("port").error(format_args!(
                "the proxy would listen on {port}, which this component uses already; any other \
                 port will do"
            ));
        }
        if tenant.is_none() && env.is_none() && app.is_none() {
            draft.sibling_upstreams.push((component.clone(), field.at("name")));
        }
        mesh.upstreams.push(upstream);
    }
    let grants = properties.at_most("allow", MAX_PEERS);
    mesh.allow.extend(grants.into_iter().filter_map(|field| field.object(grant)));
    draft.component.mesh = Some(mesh);
}

fn upstream(peer: &mut Object) -> Option<Upstream> {
    let (tenant, env, app) = (peer.optional("tenant"), peer.optional("env"), peer.optional("app"));
    let component = peer.required("name");
    let port = peer.require("port")?.number(PORTS)?;
    Some(Upstream { tenant, env, app, component: component?, port })
}

fn grant(peer: &mut Object) -> Option<Grant> {
    // A misspelled `app` would let the whole tenant in.
    peer.deny_strays();
    let (env, app) = (peer.optional("env"), peer.optional("app"));
    Some(Grant { tenant: peer.required("tenant")?, env, app })
}
