//! Pebble, the ACME test authority, with a DNS server that knows only what a test tells it.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;
use reqwest::Certificate;
use serde_json::json;

use crate::sandbox::Host;
use crate::{Api, Daemon, Reply, api};

pub struct Pebble {
    pub daemon: Daemon,
    /// What its certificates chain up to, as PEM.
    pub root: String,
    directory: SocketAddr,
    /// The certificate of the directory itself.
    ca_file: PathBuf,
    dns: Api,
    _dns: Daemon,
}

impl Pebble {
    pub(crate) async fn launch(host: &Host) -> Result<Self> {
        let [directory, management, dns, dns_api] = host.ports([14000, 15000, 8053, 8055])?;
        let resolver = Daemon::new(host, "dns", "pebble-challtestsrv")
            .option("-dns01", dns.to_string())
            .option("-management", dns_api.to_string());
        let resolver = ["-http01", "-https01", "-tlsalpn01", "-defaultIPv4", "-defaultIPv6"]
            .iter()
            .fold(resolver, |resolver, unwanted| resolver.option(unwanted, ""));
        let dns_api = Api::new(dns_api, "", String::new())?;

        let own = rcgen::generate_simple_self_signed([host.address.to_string()])?;
        let ca_file = host.write("pebble.crt", own.cert.pem())?;
        let config = json!({"pebble": {
            "listenAddress": directory,
            "managementListenAddress": management,
            "certificate": ca_file,
            "privateKey": host.write("pebble.key", own.signing_key.serialize_pem())?,
            "httpPort": 80,
        }});
        let daemon = Daemon::new(host, "pebble", "pebble")
            .option("-config", host.write("pebble.json", config.to_string())?)
            .option("-dnsserver", dns.to_string())
            .env("PEBBLE_VA_NOSLEEP", "1".into())
            // Otherwise Pebble would reuse one cluster's validation for another cluster's order.
            .env("PEBBLE_AUTHZREUSE", "0".into());

        resolver.start()?;
        daemon.start()?;
        resolver.ready(async || dns_api.status("/").await).await?;
        let client = api::client().tls_certs_only([Certificate::from_der(own.cert.der())?]);
        let (client, url) = (client.build()?, format!("https://{management}/roots/0"));
        let root = daemon.ready(async || Reply::to(client.get(&url)).await?.success()).await?.body;
        Ok(Self { daemon, root, directory, ca_file, dns: dns_api, _dns: resolver })
    }

    /// The table of an agent's config that makes it order from here.
    pub fn agent_config(&self) -> String {
        let (directory, ca_file) = (self.directory, self.ca_file.display());
        format!(
            "[certificates.acme]\n\
             directory = 'https://{directory}/dir'\n\
             caFile = '{ca_file}'\n\
             email = 'ops@platform.example'\n"
        )
    }

    pub async fn point(&self, host: &str, address: IpAddr) -> Result<()> {
        self.dns.post("/add-a", &json!({"host": host, "addresses": [address]})).await.map(drop)
    }

    /// How many orders it has been given.
    pub fn orders(&self) -> Result<usize> {
        Ok(self.daemon.log()?.matches("Added order").count())
    }
}
