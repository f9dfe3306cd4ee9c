//! Makes one agent's own tokens, using the management tokens that `join` is given.

use anyhow::ensure;
use nomadpaas_daemon::parse_toml;
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::tls::Pin;
use secrecy::SecretString;

use super::pending::PendingConfig;
use super::{Installed, credential};
use crate::clients::consul::Permission;
use crate::clients::{Clients, Consul, Nomad, Vault};
use crate::model::error::ApiError;
use crate::node::tokens::acl;
use crate::node::tokens::rights::Role;
use crate::store::data_dir;
use crate::writer::secrets;

/// How many agents get a writer's token. One writes, and the cluster still has a spare while
/// another is being replaced.
const WRITERS: usize = 3;

/// Makes tokens for an agent. A client is `Some` only if its token may create tokens, and is not
/// the one that `setup` made for all writers to share.
pub struct TokenIssuer<'a> {
    pub nomad: Option<&'a Nomad>,
    pub consul: Option<&'a Consul>,
    vault: Option<&'a Vault>,
    cluster: &'a ClusterName,
    /// Nomad's client, whatever its token may do.
    any_nomad: &'a Nomad,
}

impl<'a> TokenIssuer<'a> {
    /// Leaves out Nomad or Consul if it has a `tokenFile`, since the operator manages that token.
    /// A server that does not answer, or does not know its token, is left for `doctor` to report.
    pub async fn find(
        pending: &PendingConfig,
        clients: &'a Clients,
        cluster: &'a ClusterName,
    ) -> Self {
        let (any_nomad, consul, vault) = clients;
        let shared = acl::name(cluster, Role::Writer);
        let is_saved = |table| pending.tokens.iter().any(|(server, _)| server.table == table);
        let token = any_nomad.own_token().await.ok().flatten();
        let nomad = token
            .filter(|it| it.is_management() && it.name != shared && is_saved("nomad"))
            .map(|_| &**any_nomad);
        let in_consul = async {
            Ok::<_, ApiError>(
                is_saved("consul")
                    && consul.has_acls().await?
                    && consul.own_token().await?.description != shared
                    && consul.allows(&Permission::new("acl", "", "write")).await?,
            )
        };
        let consul = in_consul.await.unwrap_or(false).then_some(&**consul);
        let is_root = match vault {
            Some(it) => it.capabilities("sys/mounts").await.is_ok_and(|it| it.contains("root")),
            None => false,
        };
        Self { nomad, consul, vault: vault.as_ref().filter(|_| is_root), cluster, any_nomad }
    }

    /// Chooses writer, unless three agents on ready nodes got a writer's token before this one.
    ///
    /// The agent gets its token before the count, so nodes that join at once agree on the three.
    pub async fn choose_role(&self, agent: Pin) -> anyhow::Result<Role> {
        let Some(nomad) = self.nomad else { return Ok(Role::Writer) };
        let own = self.name_in_nomad(nomad, agent).await?;
        let all = nomad.agent_tokens().await?.unwrap_or_default();
        if all.iter().any(|token| token.name == own && token.is_management()) {
            return Ok(Role::Writer);
        }
        acl::nomad(nomad, self.cluster, Role::Writer, &own).await?;

        let (ready, prefix) = (nomad.ready_nodes().await?, acl::agent_prefix(self.cluster));
        let mut all = nomad.agent_tokens().await?.unwrap_or_default();
        all.sort_by_key(|token| token.create_index);
        let earlier = all.iter().take_while(|it| it.name != own).filter(|it| it.is_management());
        let nodes: Vec<_> = earlier
            .filter_map(|it| Some(it.name.strip_prefix(&prefix)?.split_once(' ')?.1))
            .collect();
        let live =
            ready.iter().filter(|(node, _)| nodes.contains(&node.as_str()) && !own.ends_with(node));
        Ok(if live.count() < WRITERS { Role::Writer } else { Role::Reader })
    }

    /// Replaces each given token with one made for `agent`, on the servers where that is allowed.
    pub async fn replace(
        &self,
        pending: &mut PendingConfig,
        agent: Pin,
        role: Role,
    ) -> anyhow::Result<()> {
        let name = acl::agent_name(self.cluster, agent);
        for (server, token) in &mut pending.tokens {
            let own = match (server.table, self.consul, self.vault) {
                ("nomad", ..) => self.nomad_token(agent, role).await?.map(SecretString::from),
                ("consul", Some(it), _) => {
                    Some(acl::consul(it, self.cluster, role, &name).await?.into())
                }
                ("vault", _, Some(vault)) => Some(self.vault_token(vault, agent).await?),
                _ => None,
            };
            *token = own.or(token.take());
        }
        Ok(())
    }

    /// Makes or repairs the agent's Nomad token. Returns `None` if the given token is to be kept.
    async fn nomad_token(&self, agent: Pin, role: Role) -> anyhow::Result<Option<String>> {
        let Some(nomad) = self.nomad else {
            let kept = self.any_nomad.own_token().await.ok().flatten().map(|it| it.name);
            let is_anothers = kept.is_some_and(|name| {
                name.starts_with(&acl::agent_prefix(self.cluster))
                    && !name.starts_with(&acl::agent_name(self.cluster, agent))
            });
            ensure!(
                !is_anothers,
                "the saved tokens are another agent's, and would stop working when that agent is \
                 revoked; run this again with management tokens in NOMAD_TOKEN and \
                 CONSUL_HTTP_TOKEN"
            );
            return Ok(None);
        };
        let name = self.name_in_nomad(nomad, agent).await?;
        acl::nomad(nomad, self.cluster, role, &name).await
    }

    /// Vault never shows a token twice, so the saved one is kept if it is this agent's and works.
    async fn vault_token(&self, vault: &Vault, agent: Pin) -> anyhow::Result<SecretString> {
        let saved = data_dir::read_text(&credential("vault"))?.unwrap_or_default();
        let (saved, policy) = (saved.trim(), acl::vault_policy(agent));
        secrets::rights::set_up_as(vault, self.any_nomad, &policy).await?;
        if !saved.is_empty() && vault.policies_of(saved).await?.contains(&policy) {
            return Ok(saved.into());
        }
        Ok(secrets::rights::mint_with(vault, &policy).await?)
    }

    async fn name_in_nomad(&self, nomad: &Nomad, agent: Pin) -> Result<String, ApiError> {
        let node = nomad.own_node().await?.unwrap_or_else(|| "server".to_owned());
        Ok(format!("{} {node}", acl::agent_name(self.cluster, agent)))
    }
}

/// Builds clients for the servers that the pending config names.
pub fn connect(pending: &PendingConfig) -> anyhow::Result<Clients> {
    parse_toml::<Installed>(&pending.config.to_string())?.clients()
}
