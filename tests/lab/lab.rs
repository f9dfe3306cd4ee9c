//! The lab: where hubs and clusters are started.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, anyhow, ensure};
use futures_util::future::try_join_all;
use tempfile::TempDir;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};

use crate::sandbox::{self, Host, network, processes};
use crate::{Authority, Cluster, ClusterSpec, Hub, NomadServer, Pebble, Vault, programs};

/// Without a sandbox, each node still gets its own loopback address. Newer versions of the daemons
/// open extra ports by default, which would otherwise conflict.
const FIRST_LOOPBACK_NODE: Ipv4Addr = Ipv4Addr::new(127, 0, 18, 1);

/// Starts hubs, clusters and other servers, and owns the folder with their state and logs.
pub struct Lab {
    place: Place,
    nodes: AtomicU32,
}

/// Where the daemons run: in the sandbox's namespaces, or without root on the machine's loopback.
enum Place {
    Sandbox(PathBuf),
    Loopback(TempDir),
}

impl Lab {
    /// Whether this process runs inside a [`sandbox::Sandbox`].
    pub fn is_in_sandbox() -> bool {
        sandbox::lab_dir().is_some()
    }

    /// The lab of a process that is [in a sandbox](Self::is_in_sandbox). It ends with the process.
    pub async fn sandboxed() -> Result<Self> {
        let lab = Self::sandboxed_on_disk().await?;
        // In memory, every fsync of Raft and Docker is free.
        lab.folder_in_memory("state").await?;
        Ok(lab)
    }

    /// Like [`Self::sandboxed`], but with its state on disk, for measuring the cost of durable
    /// writes.
    pub async fn sandboxed_on_disk() -> Result<Self> {
        let dir = sandbox::lab_dir().ok_or_else(|| anyhow!("this process is not sandboxed"))?;
        let lab = Self::new(Place::Sandbox(dir))?;
        network::create_bridge().await?;
        Ok(lab)
    }

    /// An empty folder on a tmpfs.
    pub async fn folder_in_memory(&self, name: &str) -> Result<PathBuf> {
        ensure!(Self::is_in_sandbox(), "only a sandboxed lab has mounts of its own");
        let (folder, mut mount) =
            (self.dir().join(name), programs::command(&programs::find("mount")?));
        fs::create_dir_all(&folder)?;
        programs::run(mount.args(["-t", "tmpfs", "tmpfs"]).arg(&folder)).await?;
        Ok(folder)
    }

    /// A lab that needs no privileges: no containers, and no way to cut anything off. Dropping it
    /// kills **every** descendant of this process.
    pub fn on_loopback() -> Result<Self> {
        processes::adopt_orphans()?;
        Self::new(Place::Loopback(tempfile::Builder::new().prefix("nomadpaas-lab-").tempdir()?))
    }

    fn new(place: Place) -> Result<Self> {
        let lab = Self { place, nodes: AtomicU32::new(0) };
        fs::create_dir(lab.logs())?;
        fs::create_dir(lab.dir().join("state"))?;
        Ok(lab)
    }

    pub fn has_containers(&self) -> bool {
        matches!(self.place, Place::Sandbox(_))
    }

    /// A folder that is removed with the lab.
    pub fn dir(&self) -> &Path {
        match &self.place {
            Place::Sandbox(dir) => dir,
            Place::Loopback(dir) => dir.path(),
        }
    }

    /// The folder with every daemon's log.
    pub fn logs(&self) -> PathBuf {
        self.dir().join("logs")
    }

    /// A hub and its clusters, all online. The first is the oldest, and so the primary.
    pub async fn fleet<const N: usize>(
        &self,
        specs: [ClusterSpec; N],
    ) -> Result<(Hub, [Cluster; N])> {
        let clusters = try_join_all(specs.map(|spec| self.cluster(spec)));
        let (hub, clusters) = tokio::try_join!(self.hub(), clusters)?;
        for cluster in &clusters {
            hub.cli(["cluster", "create", &cluster.name]).await?.success()?;
        }
        try_join_all(clusters.iter().map(|cluster| hub.connect(cluster))).await?;
        Ok((hub, clusters.try_into().map_err(|_| anyhow!("one cluster starts per spec"))?))
    }

    /// A hub that knows no cluster.
    pub async fn hub(&self) -> Result<Hub> {
        let address = if self.has_containers() { network::HUB } else { Ipv4Addr::LOCALHOST };
        Hub::launch(Host::shared(self.dir(), "hub", address)?).await
    }

    /// A cluster that is ready for jobs. Its agents are not started.
    pub async fn cluster(&self, spec: ClusterSpec) -> Result<Cluster> {
        Cluster::start(self, spec).await
    }

    /// Only a Nomad server: enough to validate and plan jobs.
    pub async fn nomad_server(&self) -> Result<NomadServer> {
        let server = NomadServer::new(&Host::shared(self.dir(), "solo", Ipv4Addr::LOCALHOST)?)?;
        server.start().await?;
        Ok(server)
    }

    /// A Vault on a host of its own.
    pub async fn vault(&self) -> Result<Vault> {
        Vault::launch(&self.node_host("vault".into()).await?, &[]).await
    }

    /// A Vault that also listens with mutual TLS, at one address for each of `authorities`.
    pub async fn vault_with_tls(
        &self,
        authorities: [&Authority; 2],
    ) -> Result<(Vault, [SocketAddr; 2])> {
        let host = self.node_host("vault".into()).await?;
        // Each listener also takes the port after its own.
        let (addresses, mut listeners) = (host.ports([8210, 8220])?, Vec::new());
        for (authority, address) in authorities.into_iter().zip(addresses) {
            let dir = host.dir.join(address.port().to_string());
            listeners
                .push(Vault::listener(address, &authority.issue(&dir, &address.ip().to_string())?));
        }
        Ok((Vault::launch(&host, &listeners).await?, addresses))
    }

    /// An ACME authority on a host of its own.
    pub async fn pebble(&self) -> Result<Pebble> {
        Pebble::launch(&self.node_host("ca".into()).await?).await
    }

    /// A free port on the machine's own loopback that leads to `target` in the lab.
    pub fn publish(&self, target: SocketAddr) -> Result<SocketAddr> {
        sandbox::publish(target, self.has_containers())
    }

    /// An address at which the nodes reach `target`, which is on the lab's own loopback.
    pub async fn expose(&self, target: SocketAddr) -> Result<SocketAddr> {
        let listener = TcpListener::bind((network::TEST, 0)).await?;
        let address = listener.local_addr()?;
        tokio::spawn(async move {
            while let Ok((mut from, _)) = listener.accept().await {
                tokio::spawn(async move {
                    copy_bidirectional(&mut from, &mut TcpStream::connect(target).await?).await
                });
            }
        });
        Ok(address)
    }

    pub(crate) async fn node_host(&self, name: String) -> Result<Host> {
        let index = self.nodes.fetch_add(1, Ordering::Relaxed);
        let after = |first: Ipv4Addr| Ipv4Addr::from_bits(first.to_bits() + index);
        match self.place {
            Place::Sandbox(_) => {
                Host::isolated(self.dir(), &name, after(network::FIRST_NODE)).await
            }
            Place::Loopback(_) => Host::shared(self.dir(), &name, after(FIRST_LOOPBACK_NODE)),
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if let Place::Loopback(_) = self.place
            && let Err(error) = processes::kill_descendants()
        {
            eprintln!("some of the lab's processes may be left: {error:#}");
        }
    }
}
