//! One machine of a cluster.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use reqwest::header::HOST;
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::process::Command;

use crate::sandbox::Host;
use crate::sandbox::network::Link;
use crate::stack::caddy::Caddy;
use crate::stack::consul::{self, Consul};
use crate::stack::docker::{self, Docker};
use crate::stack::nomad::{self, NomadClient, NomadServer};
use crate::stack::traefik::{self, Traefik};
use crate::{Agent, Api, Daemon, Reply, StandIn, TlsFiles, api};

/// A daemon that every node runs.
#[derive(Debug, Clone, Copy)]
pub enum Part {
    Agent,
    Nomad,
    Consul,
    Traefik,
}

pub struct Node {
    pub agent: Agent,
    /// The file that the agent writes and Traefik watches.
    pub route_file: PathBuf,
    pub(crate) consul: Consul,
    host: Host,
    nomad: NomadClient,
    traefik: Traefik,
    docker: Option<Docker>,
    visitor: Client,
}

impl Node {
    /// Without a `first` node, this one runs the Consul server.
    pub(crate) fn new(host: Host, server: &NomadServer, first: Option<&Self>) -> Result<Self> {
        let consul = Consul::new(&host, first.map(|node| &node.consul))?;
        let nomad = NomadClient::new(&host, server, &consul.api)?;
        let traefik = Traefik::new(&host)?;
        let route_file = traefik.routes.join("nomadpaas.yml");
        Ok(Self {
            agent: Agent::new(&host, &nomad.api, &consul.api, &route_file)?,
            docker: host.is_isolated().then(|| Docker::new(&host)).transpose()?,
            visitor: api::client().pool_max_idle_per_host(0).redirect(Policy::none()).build()?,
            route_file,
            consul,
            host,
            nomad,
            traefik,
        })
    }

    /// Starts what the Nomad client must find running when it starts, and Traefik.
    pub(crate) async fn start_services(&self) -> Result<()> {
        let docker = async {
            match &self.docker {
                Some(docker) => docker.start().await,
                None => Ok(()),
            }
        };
        tokio::try_join!(self.consul.start(), docker, self.traefik.start()).map(drop)
    }

    pub(crate) async fn start_nomad(&self) -> Result<()> {
        self.nomad.start().await
    }

    /// Its name in Nomad, in Consul and at the hub.
    pub fn name(&self) -> &str {
        &self.host.name
    }

    /// Sets a variable of this node's agent alone, from its next start.
    #[must_use]
    pub fn with_agent_env(self, name: &'static str, value: String) -> Self {
        Self { agent: self.agent.with_env(name, value), ..self }
    }

    /// Restarts Consul with one top-level key of its configuration replaced.
    pub async fn reconfigure_consul(&self, key: &str, value: Value) -> Result<()> {
        self.consul.daemon.stop().await?;
        self.edit("consul.json", |config| config[key] = value)?;
        self.consul.start().await
    }

    /// Starts this node's stopped Consul server with an empty store.
    pub async fn wipe_consul(&self) -> Result<()> {
        fs::remove_dir_all(self.host.dir.join("consul/raft"))?;
        self.consul.start().await
    }

    /// Restarts the Nomad client with some keys of its `client` block replaced.
    pub async fn reconfigure_nomad(&self, settings: &Value) -> Result<()> {
        self.nomad.daemon.stop().await?;
        self.edit("nomad.json", |config| {
            for (key, value) in settings.as_object().into_iter().flatten() {
                config["client"][key] = value.clone();
            }
        })?;
        self.nomad.start().await
    }

    /// Restarts Nomad and Consul to serve their APIs to holders of a certificate from the same CA,
    /// and says where. [`Self::nomad`] stops working; Consul keeps its plain port as well.
    pub async fn require_tls(&self, files: &TlsFiles) -> Result<[SocketAddr; 2]> {
        let TlsFiles { ca, certificate, key } = files;
        let consul = SocketAddr::new(self.consul.api.address.ip(), 8501);
        tokio::try_join!(self.nomad.daemon.stop(), self.consul.daemon.stop())?;
        self.edit("consul.json", |config| {
            config["ports"]["https"] = json!(consul.port());
            config["verify_incoming_https"] = json!(true);
            for (name, path) in [("ca_file", ca), ("cert_file", certificate), ("key_file", key)] {
                config[name] = json!(path);
            }
        })?;
        self.edit("nomad.json", |config| {
            config["tls"] = json!({
                "http": true, "verify_https_client": true,
                "ca_file": ca, "cert_file": certificate, "key_file": key,
            });
        })?;
        self.consul.start().await?;
        self.nomad.daemon.start()?;
        let nomad = self.nomad.api.address;
        self.nomad.daemon.ready(async || Ok(TcpStream::connect(nomad).await?)).await?;
        Ok([nomad, consul])
    }

    fn edit(&self, file: &str, change: impl FnOnce(&mut Value)) -> Result<()> {
        let mut config = serde_json::from_slice(&fs::read(self.host.dir.join(file))?)?;
        change(&mut config);
        self.host.write(file, config.to_string()).map(drop)
    }

    /// The API of this node's Nomad client.
    pub fn nomad(&self) -> &Api {
        &self.nomad.api
    }

    /// Traefik's `web` entry point.
    pub fn web(&self) -> SocketAddr {
        self.traefik.web
    }

    /// Traefik's `websecure` entry point.
    pub fn websecure(&self) -> SocketAddr {
        self.traefik.websecure
    }

    pub fn traefik_api(&self) -> &Api {
        &self.traefik.api
    }

    /// Starts a second Traefik, which gets its routes from Consul's catalog and not from the agent.
    pub async fn catalog_traefik(&self) -> Result<Traefik> {
        let traefik = Traefik::with_catalog(&self.host, &self.consul.api)?;
        traefik.start().await.map(|()| traefik)
    }

    /// Starts a Caddy beside Traefik, and restarts the agent to configure both.
    pub async fn caddy(&self) -> Result<Caddy> {
        let caddy = Caddy::new(&self.host)?;
        caddy.start().await?;
        self.agent.prepend_config(&format!("caddyAdmin = '{}'\n", caddy.admin.address))?;
        self.agent.restart().await.map(|()| caddy)
    }

    /// A command that runs in this node's namespaces.
    pub fn command(&self, program: &str) -> Result<Command> {
        self.host.command(program)
    }

    /// Runs a shell script in a task's container on this node, and returns what it printed.
    pub async fn exec(&self, allocation: &str, task: &str, script: &str) -> Result<String> {
        self.docker()?.exec(&format!("{task}-{allocation}"), script).await
    }

    /// Gives this node the image for Consul's built-in proxy, and returns its name.
    pub async fn import_consul_image(&self) -> Result<&'static str> {
        self.docker()?.import_consul().await.map(|()| docker::CONSUL_IMAGE)
    }

    /// Gives this node a stand-in for an image that a shipped resource class uses.
    pub async fn import(&self, image: StandIn) -> Result<()> {
        self.docker()?.import_stand_in(image).await
    }

    /// Gives one of this node's images another name, as if that had been pushed and pulled.
    pub async fn tag_image(&self, image: &str, name: &str) -> Result<()> {
        self.docker()?.tag(image, name).await
    }

    fn docker(&self) -> Result<&Docker> {
        self.docker.as_ref().context("only a sandboxed lab has containers")
    }

    /// A `GET` through this node's Traefik, on a connection of its own.
    pub async fn get(&self, host: &str, path: &str) -> Result<Reply> {
        Reply::to(self.visit(self.web(), host, path)).await
    }

    /// A `GET` for `host` from any proxy, on a connection of its own.
    pub fn visit(&self, proxy: SocketAddr, host: &str, path: &str) -> RequestBuilder {
        self.visitor.get(format!("http://{proxy}{path}")).header(HOST, host)
    }

    /// Fails unless `host` answers `body` through this node's Traefik.
    pub async fn serves(&self, host: &str, body: &str) -> Result<()> {
        let reply = self.get(host, "/").await?.success()?;
        ensure!(reply.body.trim_end() == body, "{host} answered {:?}", reply.body);
        Ok(())
    }

    pub fn daemon(&self, part: Part) -> &Daemon {
        match part {
            Part::Agent => &self.agent,
            Part::Nomad => &self.nomad.daemon,
            Part::Consul => &self.consul.daemon,
            Part::Traefik => &self.traefik.daemon,
        }
    }

    /// Leaves a part running but unreachable. The agent, which only dials out, loses the hub.
    pub async fn cut_off(&self, part: Part) -> Result<()> {
        self.set_link(part, Link::Cut).await
    }

    /// Undoes [`Self::cut_off`].
    pub async fn reconnect(&self, part: Part) -> Result<()> {
        self.set_link(part, Link::Restored).await
    }

    async fn set_link(&self, part: Part, link: Link) -> Result<()> {
        ensure!(self.host.is_isolated(), "only a sandboxed lab has a firewall of its own");
        match part {
            Part::Agent => link.to_hub(&self.host).await,
            Part::Nomad => link.to_ports(&self.host, nomad::PORTS).await,
            Part::Consul => link.to_ports(&self.host, consul::PORTS).await,
            Part::Traefik => link.to_ports(&self.host, traefik::PORTS).await,
        }
    }
}
