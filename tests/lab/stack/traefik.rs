//! Traefik, serving whatever the files in one folder tell it to.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use tokio::net::TcpStream;

use crate::Daemon;
use crate::sandbox::Host;

/// Every port that [`Traefik::new`] takes on an isolated host, as iptables writes a range.
pub const PORTS: &str = "80:443";

pub struct Traefik {
    pub daemon: Daemon,
    pub web: SocketAddr,
    pub websecure: SocketAddr,
    pub routes: PathBuf,
}

impl Traefik {
    pub fn new(host: &Host) -> Result<Self> {
        let [web, websecure] = host.ports([80, 443])?;
        let routes = host.dir.join("routes");
        fs::create_dir(&routes)?;
        let config = json!({
            "global": {"checkNewVersion": false, "sendAnonymousUsage": false},
            "entryPoints": {"web": {"address": web}, "websecure": {"address": websecure}},
            "providers": {
                "providersThrottleDuration": "0s",
                "file": {"directory": routes, "watch": true},
            },
            "log": {"level": "INFO", "noColor": true},
        });
        let daemon = Daemon::new(host, "traefik", "traefik")
            .option("--configFile", host.write("traefik.yml", config.to_string())?);
        Ok(Self { daemon, web, websecure, routes })
    }

    pub async fn start(&self) -> Result<()> {
        self.daemon.start()?;
        self.daemon.ready(async || Ok(TcpStream::connect(self.web).await?)).await.map(drop)
    }
}
