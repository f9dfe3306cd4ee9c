//! Caddy, with the configuration that the project recommends.

use std::net::SocketAddr;

use anyhow::Result;

use crate::sandbox::Host;
use crate::{Api, Daemon};

const RECOMMENDED: &str = include_str!("../../../packaging/caddy/caddy.json");

pub struct Caddy {
    pub daemon: Daemon,
    pub web: SocketAddr,
    pub websecure: SocketAddr,
    /// The admin API, whose address is the agent's `caddyAdmin`.
    pub admin: Api,
}

impl Caddy {
    /// Starts without `--resume`, so that after a restart it has only what the agent gives it again.
    pub(crate) fn new(host: &Host) -> Result<Self> {
        let [web, websecure, admin] = host.ports([2080, 2443, 2019])?;
        let config = RECOMMENDED
            .replace("\":80\"", &format!("\"{web}\""))
            .replace("\":443\"", &format!("\"{websecure}\""))
            .replace("unix//run/caddy/admin.sock|0660", &admin.to_string());
        let daemon = Daemon::new(host, "caddy", "caddy")
            .arg("run")
            .option("--config", host.write("caddy.json", config)?);
        Ok(Self { daemon, web, websecure, admin: Api::new(admin, "", String::new())? })
    }

    pub async fn start(&self) -> Result<()> {
        self.daemon.start()?;
        self.daemon.ready(async || self.admin.get("/config/apps").await).await.map(drop)
    }
}
