//! A Nomad and Consul cluster. Its first node runs the servers; every node runs workloads.

use anyhow::{Context, Result};
use futures_util::future::try_join_all;

use crate::sandbox::network::{self, Link};
use crate::stack::exec_relay::ExecRelay;
use crate::stack::nomad;
use crate::{Api, Lab, Node, NomadServer, Part, Vault};

pub struct ClusterSpec {
    name: String,
    nodes: usize,
    agent_config: String,
    agent_env: Vec<(&'static str, String)>,
    vault: Option<String>,
    runs_commands: bool,
}

impl ClusterSpec {
    /// One node, whose agent has the default config.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            nodes: 1,
            agent_config: String::new(),
            agent_env: Vec::new(),
            vault: None,
            runs_commands: false,
        }
    }

    #[must_use]
    pub fn nodes(self, nodes: usize) -> Self {
        Self { nodes, ..self }
    }

    /// The text of every agent's config file.
    #[must_use]
    pub fn agent_config(self, toml: &str) -> Self {
        Self { agent_config: toml.to_owned(), ..self }
    }

    /// Tells Nomad of `vault`, and gives every agent its root token.
    #[must_use]
    pub fn vault(self, vault: &Vault) -> Self {
        Self { vault: Some(vault.api.url()), ..self }
            .agent_env("VAULT_ADDR", vault.api.url())
            .agent_env("VAULT_TOKEN", vault.api.token.clone())
    }

    /// For a test that runs commands in containers through Nomad: see [`ExecRelay`].
    #[must_use]
    pub fn for_exec(self) -> Self {
        Self { runs_commands: true, ..self }
    }

    /// Adds a variable to every agent's environment.
    #[must_use]
    pub fn agent_env(mut self, name: &'static str, value: String) -> Self {
        self.agent_env.push((name, value));
        self
    }
}

pub struct Cluster {
    pub name: String,
    /// Named `{cluster}-1`, `{cluster}-2` and so on.
    pub nodes: Vec<Node>,
    pub nomad_server: NomadServer,
    _relays: Vec<ExecRelay>,
}

impl Cluster {
    pub(crate) async fn start(lab: &Lab, spec: ClusterSpec) -> Result<Self> {
        let ClusterSpec { name, nodes, agent_config, agent_env, vault, runs_commands } = spec;
        let hosts = try_join_all((1..=nodes).map(|n| lab.node_host(format!("{name}-{n}")))).await?;
        if let Some(url) = vault {
            hosts.iter().try_for_each(|host| nomad::use_vault(host, &url))?;
        }
        let relays = hosts.iter().filter(|_| runs_commands).map(ExecRelay::start);
        let relays = relays.collect::<Result<_>>()?;
        let nomad_server = NomadServer::new(hosts.first().context("a cluster needs a node")?)?;
        let mut nodes = Vec::new();
        for host in hosts {
            let mut node = Node::new(host, &nomad_server, nodes.first())?;
            for (name, value) in &agent_env {
                node.agent = node.agent.with_env(name, value.clone());
            }
            node.agent.configure(&agent_config)?;
            nodes.push(node);
        }

        let services = try_join_all(nodes.iter().map(Node::start_services));
        tokio::try_join!(nomad_server.start(), services)?;
        try_join_all(nodes.iter().map(Node::start_nomad)).await?;
        Ok(Self { name, nodes, nomad_server, _relays: relays })
    }

    /// The first node, for tests that need no other.
    pub fn node(&self) -> &Node {
        &self.nodes[0]
    }

    /// The Nomad server's API, with the management token.
    pub fn nomad(&self) -> &Api {
        &self.nomad_server.api
    }

    /// The Consul server's API, with the management token.
    pub fn consul(&self) -> &Api {
        &self.node().consul.api
    }

    /// Loses every packet between this cluster and the hub. The test still reaches both.
    pub async fn cut_off(&self) -> Result<()> {
        try_join_all(self.nodes.iter().map(|node| node.cut_off(Part::Agent))).await.map(drop)
    }

    /// Undoes [`Self::cut_off`].
    pub async fn reconnect(&self) -> Result<()> {
        try_join_all(self.nodes.iter().map(|node| node.reconnect(Part::Agent))).await.map(drop)
    }

    /// Loses a fifth of the packets between this cluster and the hub, each way.
    pub async fn degrade_link(&self) -> Result<()> {
        for node in &self.nodes {
            Link::Cut.partly_to_hub(node.agent.host()).await?;
        }
        Ok(())
    }

    /// Undoes [`Self::degrade_link`], and says how many of the hub's packets were lost.
    pub async fn mend_link(&self) -> Result<u64> {
        let mut lost = 0;
        for node in &self.nodes {
            lost += network::packets_lost(node.agent.host()).await?;
            Link::Restored.partly_to_hub(node.agent.host()).await?;
        }
        Ok(lost)
    }

    /// Ends all of a node's processes, mounts and networks at once. Its daemons' folders stay.
    pub async fn power_off(&self, node: &Node) -> Result<()> {
        node.agent.host().power_off().await
    }

    /// Boots a node that was powered off. Its agent starts first, and finds nothing else running.
    pub async fn power_on(&self, node: &Node) -> Result<()> {
        node.agent.host().power_on().await?;
        node.agent.start()?;
        if node.name() == self.node().name() {
            self.nomad_server.daemon.start()?;
        }
        node.start_services().await?;
        node.start_nomad().await
    }
}
