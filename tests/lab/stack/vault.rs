//! Vault in development mode, which keeps everything in memory and starts unsealed.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::sandbox::Host;
use crate::{Api, Daemon, TlsFiles};

pub struct Vault {
    pub daemon: Daemon,
    /// With the root token.
    pub api: Api,
}

impl Vault {
    pub(crate) async fn launch(host: &Host, listeners: &[Value]) -> Result<Self> {
        let ([address], token) = (host.ports([8200])?, Uuid::new_v4().to_string());
        let mut daemon = Daemon::new(host, "vault", "vault")
            .arg("server")
            .arg("-dev")
            .arg("-dev-no-store-token")
            .option("-dev-listen-address", address.to_string())
            .option("-dev-root-token-id", &token);
        if !listeners.is_empty() {
            let config = json!({"listener": listeners}).to_string();
            daemon = daemon.option("-config", host.write("vault.json", config)?);
        }
        let api = Api::new(address, "/v1", token)?;
        daemon.start()?;
        daemon.ready(async || api.get("/sys/mounts").await).await?;
        Ok(Self { daemon, api })
    }

    /// A further listener, for holders of a certificate from the CA in `files`.
    pub(crate) fn listener(address: SocketAddr, files: &TlsFiles) -> Value {
        json!({"tcp": {
            "address": address,
            "tls_cert_file": files.certificate,
            "tls_key_file": files.key,
            "tls_client_ca_file": files.ca,
            "tls_require_and_verify_client_cert": true,
        }})
    }

    pub async fn seal(&self) -> Result<()> {
        self.api.put("/sys/seal", &json!({})).await.map(drop)
    }

    pub async fn unseal(&self) -> Result<()> {
        let log = self.daemon.log()?;
        let key = log.lines().find_map(|line| line.split_once("Unseal Key: "));
        let (_, key) = key.context("Vault printed no unseal key")?;
        self.api.put("/sys/unseal", &json!({"key": key.trim()})).await.map(drop)
    }

    /// Mounts a PKI engine at `pki` with the role `edge`, and returns its root as PEM.
    pub async fn enable_pki(&self, role: &Value) -> Result<String> {
        self.api.post("/sys/mounts/pki", &json!({"type": "pki"})).await?;
        let root = json!({"common_name": "Lab root", "key_type": "ec"});
        let root = self.api.post("/pki/root/generate/internal", &root).await?;
        self.api.post("/pki/roles/edge", role).await?;
        Ok(root["data"]["certificate"].as_str().context("a root has a certificate")?.to_owned())
    }

    /// A token with the rights in `policy` and no others.
    pub async fn token(&self, policy: &str) -> Result<String> {
        let name = Uuid::new_v4();
        self.api.put(&format!("/sys/policies/acl/{name}"), &json!({"policy": policy})).await?;
        let request = json!({"policies": [name], "no_default_policy": true});
        let token = self.api.post("/auth/token/create", &request).await?;
        Ok(token["auth"]["client_token"].as_str().context("Vault gave no token")?.to_owned())
    }
}
