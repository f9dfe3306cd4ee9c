//! Consul, with ACLs that deny by default.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use serde_json::json;
use uuid::Uuid;

use crate::sandbox::Host;
use crate::{Api, Daemon};

/// Every port that [`Consul::new`] takes on an isolated host, as iptables writes a range.
pub const PORTS: &str = "8300:8502";

pub struct Consul {
    pub daemon: Daemon,
    pub api: Api,
    gossip: SocketAddr,
}

impl Consul {
    /// A client of `server`, or without one the cluster's only server.
    pub fn new(host: &Host, server: Option<&Self>) -> Result<Self> {
        let token = server.map_or_else(|| Uuid::new_v4().to_string(), |it| it.api.token.clone());
        let [rpc, gossip, http, grpc] = host.ports([8300, 8301, 8500, 8502])?;
        let mut config = json!({
            "node_name": host.name,
            "data_dir": host.dir.join("consul"),
            "bind_addr": host.address,
            "client_addr": host.address,
            "ports": {
                "server": rpc.port(), "serf_lan": gossip.port(), "http": http.port(),
                "grpc": grpc.port(), "serf_wan": -1, "dns": -1,
            },
            "acl": {"enabled": true, "default_policy": "deny", "tokens": {"agent": token}},
            "connect": {"enabled": true},
            "performance": {"raft_multiplier": 1},
            "disable_update_check": true,
            // A stop is an outage to recover from, not a departure from the cluster.
            "leave_on_terminate": false,
        });
        if let Some(server) = server {
            config["retry_join"] = json!([server.gossip]);
            config["retry_interval"] = json!("250ms");
        } else {
            config["server"] = json!(true);
            config["bootstrap"] = json!(true);
            // Consul 1.11 renamed this to `initial_management`, and still takes the old name.
            config["acl"]["tokens"]["master"] = json!(token);
        }
        let daemon = Daemon::new(host, "consul", "consul")
            .arg("agent")
            .option("-config-file", host.write("consul.json", config.to_string())?);
        Ok(Self { daemon, api: Api::new(http, "/v1", token)?, gossip })
    }

    pub async fn start(&self) -> Result<()> {
        self.daemon.start()?;
        let probe = async || {
            // Wait for a leader first, because Consul logs every earlier ACL call as an error.
            ensure!(self.api.get("/status/leader").await? != "", "no leader yet");
            let token = match self.api.get("/acl/token/self").await {
                Err(error) if error.to_string().contains("ACL support disabled") => return Ok(()),
                token => token?,
            };
            ensure!(token["Policies"].is_array(), "still in legacy ACL mode: {token}");
            Ok(())
        };
        self.daemon.ready(probe).await
    }
}
