//! Finds the cluster's Nomad, Consul and Vault servers, which may be on machines of their own.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use reqwest::Url;
use tokio::net::lookup_host;
use tokio::time::{sleep, timeout};

use super::Context;
use super::view::{ClusterView, Latest};

/// How often the servers are listed. The lists have no blocking queries, and seldom change.
const REFRESH: Duration = Duration::from_secs(30);
const AFTER_FAILURE: Duration = Duration::from_secs(3);

/// Time for a resolver to try a second name server.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);

pub async fn follow(cx: &Context<'_>) -> Infallible {
    let nomad = async || cx.view.check("Nomad's servers", cx.nomad.peers().await).map(addresses);
    let consul = async || cx.view.check("Consul's servers", cx.consul.peers().await).map(addresses);
    tokio::select! {
        never = poll(&cx.view, &cx.view.nomad_servers, nomad) => never,
        never = poll(&cx.view, &cx.view.consul_servers, consul) => never,
        never = poll(&cx.view, &cx.view.vault, async || vault(cx).await) => never,
    }
}

async fn poll<T: PartialEq>(
    view: &ClusterView,
    latest: &Latest<T>,
    ask: impl AsyncFn() -> Option<T>,
) -> Infallible {
    loop {
        let pause = ask().await.map_or(AFTER_FAILURE, |answer| {
            view.set(latest, answer);
            REFRESH
        });
        sleep(pause).await;
    }
}

fn addresses(peers: Vec<String>) -> BTreeSet<IpAddr> {
    peers.into_iter().filter_map(|it| it.parse::<SocketAddr>().ok()).map(|it| it.ip()).collect()
}

/// Where the agent and this node's Nomad reach Vault. Only its port is closed, since the address
/// may be a load balancer's that serves other things too.
async fn vault(cx: &Context<'_>) -> Option<BTreeSet<SocketAddr>> {
    let mut urls = cx.view.check("Vault", cx.nomad.vault_addresses().await)?;
    let configured = cx.config.live.load().servers.vault.address.clone();
    urls.extend(std::env::var("VAULT_ADDR").ok().filter(|it| !it.is_empty()).or(configured));

    let (mut sockets, mut all_resolved) = (BTreeSet::new(), true);
    for authority in urls.iter().filter_map(|url| authority(url)) {
        match timeout(LOOKUP_TIMEOUT, lookup_host(authority)).await {
            Ok(Ok(found)) => sockets.extend(found.filter(|it| !it.ip().is_loopback())),
            _ => all_resolved = false,
        }
    }
    if !all_resolved {
        // A lookup failed, so keep the earlier addresses closed too.
        sockets.extend(cx.view.vault.load().iter().flatten());
    }
    (all_resolved || !sockets.is_empty()).then_some(sockets)
}

/// The `host:port` of an address that may lack its scheme. A Unix socket has none.
fn authority(address: &str) -> Option<String> {
    let scheme = if address.contains("://") { "" } else { "https://" };
    let url = Url::parse(&format!("{scheme}{address}")).ok()?;
    Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vault_is_found_however_its_address_is_written() {
        for (address, expected) in [
            ("https://vault.test:8200/", Some("vault.test:8200")),
            ("vault.test:8200", Some("vault.test:8200")),
            ("http://[fd00::1]", Some("[fd00::1]:80")),
            ("unix:///run/vault.sock", None),
            ("", None),
        ] {
            assert_eq!(authority(address).as_deref(), expected, "{address}");
        }
    }
}
