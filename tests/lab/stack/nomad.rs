//! Nomad, with ACLs on. Server and client are separate processes, because a client that registers
//! before the server's keyring is ready waits 20 s to try again.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use uuid::Uuid;

use super::docker;
use super::exec_relay::ExecRelay;
use crate::sandbox::Host;
use crate::{Api, Daemon, programs};

/// Every port that the client and the server take on an isolated host, as iptables writes a range.
pub const PORTS: &str = "4646:4658";

const VAULT_CONFIG: &str = "nomad-vault.json";

pub struct NomadServer {
    pub daemon: Daemon,
    pub api: Api,
    rpc: SocketAddr,
}

impl NomadServer {
    pub(crate) fn new(host: &Host) -> Result<Self> {
        let ports @ [http, rpc, _] = host.ports([4656, 4657, 4658])?;
        let config = json!({
            "server": {"enabled": true, "bootstrap_expect": 1},
            // Left alone, it would look for peers in whatever Consul is on the default port.
            "consul": {"auto_advertise": false, "server_auto_join": false},
        });
        let daemon = daemon(host, "nomad-server", ports, config)?;
        Ok(Self { daemon, api: Api::new(http, "/v1", Uuid::new_v4().to_string())?, rpc })
    }

    pub(crate) async fn start(&self) -> Result<()> {
        self.daemon.start()?;
        let root = Api::new(self.api.address, "", String::new())?;
        let has_keys = async || {
            let keys = root.get("/.well-known/jwks.json").await?;
            ensure!(keys["keys"][0].is_object(), "no signing key yet");
            Ok(())
        };
        self.daemon.ready(has_keys).await?;
        root.post("/v1/acl/bootstrap", &json!({"BootstrapSecret": self.api.token})).await?;
        Ok(())
    }
}

pub struct NomadClient {
    pub daemon: Daemon,
    pub api: Api,
    name: String,
    driver: &'static str,
}

impl NomadClient {
    pub fn new(host: &Host, server: &NomadServer, consul: &Api) -> Result<Self> {
        let ports @ [http, ..] = host.ports([4646, 4647, 4648])?;
        let (interface, driver, drivers) = if host.is_isolated() {
            ("eth0", "docker", "docker,raw_exec")
        } else {
            ("lo", "raw_exec", "raw_exec")
        };
        let mut containers = json!({"infra_image": docker::PAUSE_IMAGE, "gc": {"image": false}});
        let relay = ExecRelay::socket(host);
        if relay.exists() {
            containers["endpoint"] = format!("unix://{}", relay.display()).into();
        }
        let config = json!({
            "client": {
                "enabled": true,
                "servers": [server.rpc],
                "alloc_dir": if host.is_isolated() { "/run/node/nomad/alloc" } else { "" },
                "network_interface": interface,
                "cni_path": programs::tools_dir().join("cni"),
                // Outside a sandbox, the default would be the machine's own /opt/cni/config.
                "cni_config_dir": host.dir.join("cni"),
                // Virtual machines often hide their clock rate. This fits any test's jobs.
                "cpu_total_compute": 16_000,
                "options": {
                    // These would probe the clouds' metadata addresses.
                    "fingerprint.denylist": "env_aws,env_gce,env_azure,env_digitalocean",
                    "driver.allowlist": drivers,
                },
            },
            "consul": {
                "address": consul.address, "token": consul.token,
                "auto_advertise": false, "client_auto_join": false,
            },
            "plugin": [
                {"raw_exec": {"config": {"enabled": true}}},
                {"docker": {"config": containers}},
            ],
        });
        Ok(Self {
            daemon: daemon(host, "nomad", ports, config)?,
            api: Api::new(http, "/v1", server.api.token.clone())?,
            name: host.name.clone(),
            driver,
        })
    }

    /// Returns once the scheduler can place jobs on this node.
    pub async fn start(&self) -> Result<()> {
        self.daemon.start()?;
        let probe = async || {
            let nodes = self.api.get("/nodes").await?;
            let usable = |node: &Value| {
                node["Name"] == self.name
                    && node["Status"] == "ready"
                    && node["Drivers"][self.driver]["Healthy"] == true
            };
            ensure!(nodes.as_array().is_some_and(|all| all.iter().any(usable)), "nodes: {nodes}");
            Ok(())
        };
        self.daemon.ready(probe).await
    }
}

/// Has each Nomad that is later made on `host` use the Vault at `url`.
pub(crate) fn use_vault(host: &Host, url: &str) -> Result<()> {
    let config = json!({"vault": [{"enabled": true, "address": url}]});
    host.write(VAULT_CONFIG, config.to_string()).map(drop)
}

/// Completes `config` with what servers and clients have in common.
fn daemon(host: &Host, role: &str, ports: [SocketAddr; 3], mut config: Value) -> Result<Daemon> {
    let [http, rpc, serf] = ports;
    config["name"] = json!(host.name);
    config["data_dir"] = json!(host.dir.join(role));
    config["bind_addr"] = json!(host.address);
    config["ports"] = json!({"http": http.port(), "rpc": rpc.port(), "serf": serf.port()});
    config["advertise"] = json!({"http": http, "rpc": rpc, "serf": serf});
    config["acl"] = json!({"enabled": true});
    config["disable_update_check"] = json!(true);
    let file = host.write(&format!("{role}.json"), config.to_string())?;
    let daemon = Daemon::new(host, role, "nomad").arg("agent").option("-config", file);
    let vault = host.dir.join(VAULT_CONFIG);
    Ok(if vault.exists() { daemon.option("-config", vault) } else { daemon })
}
