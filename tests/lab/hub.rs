//! The product's hub, and its CLI.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::programs::{self, Finished};
use crate::sandbox::{Host, network};
use crate::{Api, Cluster, Daemon, Lab, eventually};

/// A [`Daemon`] that keeps its addresses across restarts.
pub struct Hub {
    daemon: Daemon,
    host: Host,
    store: String,
    /// Where agents connect.
    pub quic: SocketAddr,
    /// `/api/v1`, with the admin key.
    pub api: Api,
    pub data_dir: PathBuf,
}

impl Lab {
    /// A hub on the store at the URL `store`.
    pub async fn hub_on(&self, store: &str) -> Result<Hub> {
        Hub::prepare(Host::shared(self.dir(), "hub", network::HUB)?, store)?.first_start().await
    }

    /// A hub that has no data directory yet.
    pub fn unstarted_hub(&self, name: &str, store: &str) -> Result<Hub> {
        Hub::prepare(Host::shared(self.dir(), name, network::HUB)?, store)
    }

    /// A hub that has the keys of `first`, and has not been started.
    pub fn twin_of(&self, first: &Hub, name: &str, store: &str) -> Result<Hub> {
        let mut twin = self.unstarted_hub(name, store)?;
        fs::create_dir(&twin.data_dir)?;
        for key in ["hub.key", "admin.key"] {
            fs::copy(first.data_dir.join(key), twin.data_dir.join(key))?;
        }
        twin.read_admin_key()?;
        Ok(twin)
    }
}

impl Hub {
    pub(crate) async fn launch(host: Host) -> Result<Self> {
        Self::prepare(host, "sqlite:")?.first_start().await
    }

    fn prepare(host: Host, store: &str) -> Result<Self> {
        let [mut http, quic] = host.ports([8080, 4433])?;
        // The hub serves plain HTTP only on loopback.
        http.set_ip(Ipv4Addr::LOCALHOST.into());
        let data_dir = host.dir.join("data");
        let daemon = Daemon::new(&host, "hub", "nomadpaas-hub")
            .arg("serve")
            .option("--config", host.write("hub.toml", "")?)
            .option("--data-dir", &data_dir)
            .option("--listen", http.to_string())
            .option("--quic-listen", quic.to_string())
            .option("--store", store);
        let api = Api::new(http, "/api/v1", String::new())?;
        Ok(Self { daemon, host, store: store.to_owned(), quic, api, data_dir })
    }

    async fn first_start(mut self) -> Result<Self> {
        self.start().await?;
        self.read_admin_key()?;
        Ok(self)
    }

    /// Sets a variable, from the hub's next start.
    #[must_use]
    pub fn with_env(self, name: &'static str, value: String) -> Self {
        Self { daemon: self.daemon.env(name, value), ..self }
    }

    /// Makes [`Self::api`] and [`Self::cli`] use the key that is in the data directory now.
    pub fn read_admin_key(&mut self) -> Result<()> {
        let key = fs::read_to_string(self.data_dir.join("admin.key"))?;
        key.trim().clone_into(&mut self.api.token);
        Ok(())
    }

    /// Starts the stopped hub, and returns once it is ready.
    pub async fn start(&self) -> Result<()> {
        self.daemon.start()?;
        let root = Api::new(self.api.address, "", String::new())?;
        let probe = async || {
            let status = root.status("/readyz").await?;
            ensure!(status == 200, "/readyz answered {status}");
            Ok(())
        };
        self.daemon.ready(probe).await
    }

    /// Runs `nomadpaas` as the admin, in a folder that [`Self::write`] puts files in.
    pub async fn cli<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Result<Finished> {
        let mut command = self.host.command("nomadpaas")?;
        command
            .args(args)
            .current_dir(&self.host.dir)
            .env("NOMADPAAS_YES", "true")
            .env("NOMADPAAS_ADDR", self.api.url())
            .env("NOMADPAAS_TOKEN", &self.api.token);
        Finished::run(&mut command).await
    }

    /// Runs `nomadpaas-hub` to its end, with this hub's data directory, store and addresses.
    pub async fn command<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Result<Finished> {
        let mut command = self.host.command("nomadpaas-hub")?;
        command
            .args(args)
            .current_dir(&self.host.dir)
            .env("NOMADPAAS_STORE", &self.store)
            .args(["--listen", &self.api.address.to_string()])
            .args(["--quic-listen", &self.quic.to_string()])
            .arg("--data-dir")
            .arg(&self.data_dir);
        Finished::run(&mut command).await
    }

    /// Deletes every file of the stopped hub but those named.
    pub fn lose_all_but(&self, kept: &[&str]) -> Result<()> {
        for entry in fs::read_dir(&self.data_dir)? {
            let entry = entry?;
            if !kept.iter().any(|name| entry.file_name() == *name) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// Restarts the hub with its data directory on a disk of its own, which a test can fill.
    pub async fn move_to_a_small_disk(&self) -> Result<()> {
        ensure!(Lab::is_in_sandbox(), "only a sandboxed lab has mounts of its own");
        self.stop().await?;
        let old = self.data_dir.with_extension("old");
        fs::rename(&self.data_dir, &old)?;
        fs::create_dir(&self.data_dir)?;
        let mut mount = self.host.command("mount")?;
        programs::run(mount.args(["-t", "tmpfs", "-o", "size=4m", "tmpfs"]).arg(&self.data_dir))
            .await?;
        for entry in fs::read_dir(old)? {
            let entry = entry?;
            fs::copy(entry.path(), self.data_dir.join(entry.file_name()))?;
        }
        self.start().await
    }

    /// Writes a file for the CLI to read, or as `hub.toml` the hub's config.
    pub fn write(&self, name: &str, content: &str) -> Result<PathBuf> {
        self.host.write(name, content)
    }

    /// Creates the cluster and starts its agents. Returns once it is online with all of them.
    pub async fn enrol(&self, cluster: &Cluster) -> Result<()> {
        self.cli(["cluster", "create", &cluster.name]).await?.success()?;
        self.connect(cluster).await
    }

    /// Like [`Self::enrol`], for a cluster that the hub already knows.
    pub(crate) async fn connect(&self, cluster: &Cluster) -> Result<()> {
        let name = cluster.name.as_str();
        for node in &cluster.nodes {
            node.agent.join(self.cli(["cluster", "join-token", name]).await?.success()?.trim())?;
        }
        for node in &cluster.nodes {
            let probe = async || {
                let member = self.fleet_member(name).await?;
                let mut agents = member["agents"].as_array().into_iter().flatten();
                ensure!(agents.any(|agent| agent["node"] == node.name()), "{member}");
                Ok(())
            };
            node.agent.ready(probe).await?;
        }
        self.await_state(name, "online").await.map(drop)
    }

    /// A cluster's item in `/fleet`.
    pub async fn fleet_member(&self, cluster: &str) -> Result<Value> {
        let fleet = self.api.get("/fleet").await?;
        let mut members = fleet["items"].as_array().into_iter().flatten();
        let member = members.find(|member| member["name"] == cluster);
        member.cloned().with_context(|| format!("{cluster} is not in {fleet}"))
    }

    /// Waits until `/fleet` shows a cluster in `state`, and returns its item.
    pub async fn await_state(&self, cluster: &str, state: &str) -> Result<Value> {
        eventually(&format!("{cluster} is {state}"), async || {
            let member = self.fleet_member(cluster).await?;
            ensure!(member["state"] == state, "{member}");
            Ok(member)
        })
        .await
    }

    /// Waits until `/fleet` shows a cluster as degraded, with `words` in the reason.
    pub async fn await_problem(&self, cluster: &str, words: &str) -> Result<()> {
        eventually(&format!("{cluster} says {words:?}"), async || {
            let member = self.fleet_member(cluster).await?;
            ensure!(
                member["state"] == "degraded" && member.to_string().contains(words),
                "{member}"
            );
            Ok(())
        })
        .await
    }
}

impl Deref for Hub {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}
