//! The cluster's servers, taken together.

use nomadpaas_daemon::Sources;

use super::{Consul, Nomad, Vault};
use crate::model::settings::Servers;

pub type Clients = (Nomad, Consul, Option<Vault>);

/// Reads the tokens and TLS files, and calls no server.
pub fn connect(servers: &Servers, sources: &mut Sources) -> anyhow::Result<Clients> {
    Ok((
        Nomad::new(&servers.nomad, sources)?,
        Consul::new(&servers.consul, sources)?,
        Vault::if_configured(&servers.vault, sources)?,
    ))
}
