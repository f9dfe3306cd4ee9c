//! Replaces the management tokens that `join` was given with tokens made for this agent.

use nomadpaas_daemon::{Sources, parse_toml};
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::tls::Pin;

use super::pending::PendingConfig;
use super::{Installed, credential, with_saved_token};
use crate::clients::{Clients, Consul, Nomad, Vault};
use crate::commands::setup::agent_tokens::TokenIssuer;
use crate::node::tokens::rights::Role;
use crate::store::data_dir;

/// Builds clients for the servers that the pending config names.
pub fn connect(pending: &PendingConfig) -> anyhow::Result<Clients> {
    let Installed { nomad, consul, vault, .. } = parse_toml(&pending.config.to_string())?;
    let sources = &mut Sources::default();
    Ok((
        Nomad::new(&with_saved_token("nomad", nomad), sources)?.into(),
        Consul::new(&with_saved_token("consul", consul), sources)?.into(),
        vault.map(|it| Vault::new(&with_saved_token("vault", it), sources)).transpose()?,
    ))
}

/// Finds the servers on which `join` may make tokens. It leaves out Nomad or Consul if it has a
/// `tokenFile`, since the operator manages that token.
pub async fn issuer<'a>(
    pending: &PendingConfig,
    clients: &'a Clients,
    cluster: &'a ClusterName,
) -> TokenIssuer<'a> {
    let mut issuer = TokenIssuer::find(clients, cluster).await;
    let is_saved = |table| pending.tokens.iter().any(|(server, _)| server.table == table);
    issuer.nomad = issuer.nomad.filter(|_| is_saved("nomad"));
    issuer.consul = issuer.consul.filter(|_| is_saved("consul"));
    issuer
}

pub async fn replace(
    pending: &mut PendingConfig,
    issuer: &TokenIssuer<'_>,
    (agent, role): (Pin, Role),
) -> anyhow::Result<()> {
    for (server, token) in &mut pending.tokens {
        let own = match server.table {
            "nomad" => issuer.nomad_token(agent, role).await?,
            "consul" => issuer.consul_token(agent, role).await?,
            table => {
                let saved = data_dir::read_text(&credential(table))?.unwrap_or_default();
                let saved = Some(saved.trim()).filter(|it| !it.is_empty());
                issuer.vault_token(agent, saved).await?
            }
        };
        *token = own.or(token.take());
    }
    Ok(())
}
