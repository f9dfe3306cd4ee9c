//! Traefik, with the configuration that the project recommends.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use tokio::net::TcpStream;

use crate::sandbox::Host;
use crate::{Api, Daemon};

/// The entry points of [`Traefik::new`] on an isolated host, as iptables writes a range.
pub const PORTS: &str = "80:443";

const RECOMMENDED: &str = include_str!("../../../packaging/traefik/traefik.yml");
const DEFAULT_CERTIFICATE: &str =
    include_str!("../../../packaging/traefik/default-certificate.yml");

pub struct Traefik {
    pub daemon: Daemon,
    pub web: SocketAddr,
    pub websecure: SocketAddr,
    pub api: Api,
    /// The folder that it watches.
    pub routes: PathBuf,
}

impl Traefik {
    /// Serves whatever the files in one folder tell it to.
    pub(crate) fn new(host: &Host) -> Result<Self> {
        Self::configured(host, "traefik", [80, 443, 8080], "")
    }

    /// Also reads Consul's catalog, watching it with no throttle. No agent writes to its folder.
    pub(crate) fn with_catalog(host: &Host, consul: &Api) -> Result<Self> {
        let provider = json!({
            "endpoint": {"address": consul.address, "token": consul.token},
            "exposedByDefault": false,
            "watch": true,
        });
        let provider = format!("  consulCatalog: {provider}\n");
        Self::configured(host, "stock-traefik", [1080, 1443, 1088], &provider)
    }

    fn configured(host: &Host, role: &str, ports: [u16; 3], provider: &str) -> Result<Self> {
        let [web, websecure, api] = host.ports(ports)?;
        let home = host.dir.join(role);
        let routes = home.join("dynamic");
        fs::create_dir_all(&routes)?;
        let moved = |text: &str| {
            text.replace("/etc/traefik", &home.to_string_lossy())
                .replace("/var/lib/nomadpaas-edge", &routes.to_string_lossy())
        };

        let default = rcgen::generate_simple_self_signed(["default".to_owned()])?;
        fs::write(home.join("default.crt"), default.cert.pem())?;
        fs::write(home.join("default.key"), default.signing_key.serialize_pem())?;
        fs::write(routes.join("default-certificate.yml"), moved(DEFAULT_CERTIFICATE))?;

        let config = moved(RECOMMENDED)
            .replace("\":80\"", &web.to_string())
            .replace("\":443\"", &websecure.to_string())
            .replace("providers:\n", &format!("providers:\n{provider}"));
        let config = format!("{config}  traefik:\n    address: {api}\napi:\n  insecure: true\n");
        let daemon = Daemon::new(host, role, "traefik")
            .option("--configFile", host.write(&format!("{role}.yml"), config)?);
        Ok(Self { daemon, web, websecure, api: Api::new(api, "/api", String::new())?, routes })
    }

    pub async fn start(&self) -> Result<()> {
        self.daemon.start()?;
        self.daemon.ready(async || Ok(TcpStream::connect(self.web).await?)).await.map(drop)
    }
}
