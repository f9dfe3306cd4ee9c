//! The cluster's servers, taken together.

use nomadpaas_daemon::Sources;

use super::{Access, Consul, Nomad, Vault};

/// What the config file says of each.
#[derive(Debug, Clone, Default)]
pub struct Servers {
    pub nomad: Access,
    pub consul: Access,
    pub vault: Access,
}

pub type Clients = (Nomad, Consul, Option<Vault>);

impl Servers {
    /// Reads the tokens and TLS files, and calls no server.
    pub fn clients(&self, sources: &mut Sources) -> anyhow::Result<Clients> {
        Ok((
            Nomad::new(&self.nomad, sources)?,
            Consul::new(&self.consul, sources)?,
            Vault::if_configured(&self.vault, sources)?,
        ))
    }
}
