//! The cluster's servers, taken together.

use std::sync::Arc;

use nomadpaas_daemon::Sources;

use super::{Consul, Nomad, Vault};
use crate::model::settings::Servers;

pub type Clients = (Arc<Nomad>, Arc<Consul>, Option<Vault>);

/// Reads the tokens and TLS files, and calls no server.
pub fn connect(servers: &Servers, sources: &mut Sources) -> anyhow::Result<Clients> {
    Ok((
        Nomad::new(&servers.nomad, sources)?.into(),
        Consul::new(&servers.consul, sources)?.into(),
        Vault::if_configured(&servers.vault, sources)?,
    ))
}
