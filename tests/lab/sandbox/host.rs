//! A place where daemons run: an address, a folder and, for a sandboxed node, namespaces.

use std::fs;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::cgroup::Cgroup;
use super::network;
use crate::{eventually, programs};

/// Joins the cgroup whose folders are in `$1`, then becomes the command.
const JOIN_CGROUP: &str =
    r#"for folder in $1; do echo $$ >"$folder/cgroup.procs" || exit; done; shift; exec "$@""#;

#[derive(Clone)]
pub struct Host {
    pub name: String,
    pub address: Ipv4Addr,
    pub dir: PathBuf,
    pub logs: PathBuf,
    namespaces: Option<Namespaces>,
}

#[derive(Clone)]
struct Namespaces {
    /// The PID of the process that keeps the namespaces open. Each boot has a new one.
    holder: Arc<AtomicU32>,
    /// The cgroup that contains every process of the host.
    root: Cgroup,
}

impl Namespaces {
    fn daemons(&self) -> Cgroup {
        self.root.child("daemons")
    }
}

impl Host {
    /// A host in the lab's own namespaces.
    pub fn shared(lab_dir: &Path, name: &str, address: Ipv4Addr) -> Result<Self> {
        let dir = lab_dir.join("state").join(name);
        fs::create_dir(&dir).with_context(|| format!("make the host {name}"))?;
        let logs = lab_dir.join("logs");
        Ok(Self { name: name.to_owned(), address, dir, logs, namespaces: None })
    }

    /// A host with network, mount, UTS and cgroup namespaces of its own, on the lab's bridge.
    pub async fn isolated(lab_dir: &Path, name: &str, address: Ipv4Addr) -> Result<Self> {
        let mut host = Self::shared(lab_dir, name, address)?;
        let root = Cgroup::of_lab(lab_dir)?.child(name);
        host.namespaces = Some(Namespaces { holder: Arc::default(), root });
        host.power_on().await?;
        Ok(host)
    }

    /// Gives the host fresh namespaces, with nothing running in them.
    pub async fn power_on(&self) -> Result<()> {
        let (namespaces, name) = (self.own_namespaces()?, &self.name);
        namespaces.daemons().create()?;
        let mut holder = in_cgroup(&namespaces.root)?
            .args(["unshare", "--net", "--mount", "--uts", "--cgroup", "bash"])
            .arg(self.write("node.sh", include_str!("node.sh"))?)
            .arg(name)
            .arg(super::lab_dir().context("this process is not sandboxed")?)
            .stdout(Stdio::piped())
            .spawn()?;
        let stdout = holder.stdout.take().context("stdout is piped")?;
        let said = BufReader::new(stdout).lines().next_line().await?;
        ensure!(said.as_deref() == Some("ready"), "cannot set up the namespaces of {name}");
        // By now the holder has moved on from the root to the daemons' cgroup.
        namespaces.root.delegate()?;

        let holder = holder.id().context("the holder runs")?;
        namespaces.holder.store(holder, Ordering::Relaxed);
        network::attach(self, holder).await
    }

    /// Kills every process of the host, containers included. Only its folder is left.
    pub async fn power_off(&self) -> Result<()> {
        let root = &self.own_namespaces()?.root;
        network::detach(self.boot()).await?;
        eventually(&format!("nothing is left of {}", self.name), async || root.destroy()).await
    }

    /// Identifies the current boot. It differs after each [`Self::power_on`].
    pub fn boot(&self) -> u32 {
        self.namespaces.as_ref().map_or(0, |it| it.holder.load(Ordering::Relaxed))
    }

    fn own_namespaces(&self) -> Result<&Namespaces> {
        self.namespaces.as_ref().context("only a sandboxed lab has machines of its own")
    }

    pub fn is_isolated(&self) -> bool {
        self.namespaces.is_some()
    }

    /// A command that runs on this host. Every step on the way execs, so its PID is the program's.
    pub fn command(&self, program: &str) -> Result<Command> {
        let program = programs::find(program)?;
        let mut command = match &self.namespaces {
            None => programs::command(&program),
            Some(namespaces) => {
                let mut command = in_cgroup(&namespaces.daemons())?;
                command.args(["nsenter", "--net", "--mount", "--uts", "--cgroup", "--target"]);
                command.arg(namespaces.holder.load(Ordering::Relaxed).to_string()).arg(program);
                command
            }
        };
        command.env("HOME", &self.dir);
        Ok(command)
    }

    /// The usual ports where the host has a network to itself, and free ones elsewhere.
    pub fn ports<const N: usize>(&self, usual: [u16; N]) -> Result<[SocketAddr; N]> {
        let mut addresses = usual.map(|port| SocketAddr::from((self.address, port)));
        if !self.is_isolated() {
            // Each port stays bound until the last is chosen, so that none is handed out twice.
            let mut held = Vec::new();
            for address in &mut addresses {
                let sockets = free_port(self.address)?;
                address.set_port(sockets.0.local_addr()?.port());
                held.push(sockets);
            }
        }
        Ok(addresses)
    }

    /// Writes a file in the host's folder and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.dir.join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&path, content).with_context(|| format!("write {}", path.display()))?;
        Ok(path)
    }
}

/// Holds a port that is free for both TCP and UDP, which gossip needs.
fn free_port(address: Ipv4Addr) -> Result<(TcpListener, UdpSocket)> {
    loop {
        let tcp = TcpListener::bind((address, 0))?;
        match UdpSocket::bind(tcp.local_addr()?) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            udp => return Ok((tcp, udp?)),
        }
    }
}

fn in_cgroup(cgroup: &Cgroup) -> Result<Command> {
    let mut command = programs::command(&programs::find("sh")?);
    command.args(["-c", JOIN_CGROUP, "join-cgroup"]).arg(cgroup.to_string());
    Ok(command)
}
