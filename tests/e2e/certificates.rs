//! Certificates at the edge: uploaded, from Vault, and by ACME.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nomadpaas_lab::{
    self as lab, Cluster, ClusterSpec, Hub, Node, eventually, throughout, under_load,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::tls::TlsInfo;
use reqwest::{Certificate, Client, StatusCode};
use serde_json::json;

use crate::acme::{self, App, items};

#[test]
fn an_uploaded_certificate_is_served_by_every_proxy_and_its_key_is_never_stored_in_clear() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
        let caddy = aws.nodes[1].caddy().await?;
        let proxies = [aws.nodes[0].websecure(), aws.nodes[1].websecure(), caddy.websecure];
        let (shop, ca) = (App::new("shop", &["aws"]), authority()?);
        let visitor = Visitor { app: shop, root: &ca.pem() };
        acme::create(&hub).await?;
        submit_with_tls(&hub, shop).await?;
        await_status(&hub, shop, "degraded", "no certificate").await?;

        for _first_then_its_replacement in 0..2 {
            let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
            let own = CertificateParams::new(["*.acme.example".into()])?.signed_by(&key, &ca)?;
            let saved = format!("\u{feff}{}{}", ca.pem(), own.pem()).replace('\n', "\r\n");
            hub.write("www.crt", &saved)?;
            hub.write("www.key", &key.serialize_pem())?;
            cli(&hub, "certificate put www --tenant acme --cert www.crt --key www.key").await?;
            visitor.await_shown(&proxies, |shown| shown == &own.der()[..]).await?;

            let traces = traces_of(&key);
            let is_in = |bytes: &[u8]| {
                traces.iter().any(|trace| bytes.windows(trace.len()).any(|it| it == trace))
            };
            assert!(is_in(&fs::read(&aws.node().route_file)?), "the search finds what is there");
            for (place, bytes) in everything_stored(&hub, &aws, &lab.logs()).await? {
                assert!(!is_in(&bytes), "the key is in {place}");
            }
        }
        await_status(&hub, shop, "healthy", "its certificate is valid until").await?;
        assert!(cli(&hub, "certificate list --tenant acme").await?.contains("*.acme.example"));

        cli(&hub, "certificate delete www --tenant acme --force").await?;
        eventually("no copy of the key is left", async || {
            ensure!(!caddy.admin.get("/config/").await?.to_string().contains("PRIVATE KEY"));
            for node in &aws.nodes {
                ensure!(!fs::read_to_string(&node.route_file)?.contains("PRIVATE KEY"));
            }
            for (place, bytes) in everything_stored(&hub, &aws, &lab.logs()).await? {
                let is_encrypted_copy = String::from_utf8_lossy(&bytes).contains(r#""bundle":"#);
                // SQLite's journal keeps old pages until it reuses them.
                ensure!(!is_encrypted_copy || place.contains("hub.db"), "{place}");
            }
            Ok(())
        })
        .await
    });
}

#[test]
fn turning_on_tls_keeps_a_live_site_on_plain_http_until_it_has_a_certificate() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (node, ca) = (aws.node(), authority()?);
        let caddy = node.caddy().await?;
        let [shop, bank] = ["shop", "bank"].map(|name| App::new(name, &["aws"]));
        let answers = async |app: App, is_expected: fn(&StatusCode) -> bool| {
            for proxy in [node.web(), caddy.web] {
                let reply = node.visit(proxy, &app.host(), "/").send().await?;
                ensure!(is_expected(&reply.status()), "{proxy}: {reply:?}");
            }
            Ok(())
        };
        let serves = async |app| answers(app, StatusCode::is_success).await;
        let redirects = async |app| answers(app, StatusCode::is_redirection).await;
        acme::create(&hub).await?;
        tokio::try_join!(shop.deploy(&hub), submit_with_tls(&hub, bank))?;
        await_status(&hub, bank, "degraded", "no certificate").await?;
        eventually("an app that starts with TLS redirects", async || redirects(bank).await).await?;
        eventually("the plain app is served", async || serves(shop).await).await?;

        under_load(&aws.nodes, &shop.host(), "turning on TLS", async {
            submit_with_tls(&hub, shop).await?;
            await_status(&hub, shop, "degraded", "no certificate").await?;
            node.agent.restart().await?;
            // Once this app is healthy, the restarted agent has written its routes anew.
            App::new("blog", &["aws"]).deploy(&hub).await
        })
        .await?;
        eventually("it is still served", async || serves(shop).await).await?;

        let key = KeyPair::generate()?;
        let own = CertificateParams::new([shop.host()])?.signed_by(&key, &ca)?;
        hub.write("www.pem", &(own.pem() + &key.serialize_pem()))?;
        cli(&hub, "certificate put www --tenant acme --cert www.pem").await?;
        eventually("it redirects", async || redirects(shop).await).await?;
        await_status(&hub, shop, "healthy", "its certificate is valid until").await?;

        cli(&hub, "certificate delete www --tenant acme --force").await?;
        await_status(&hub, shop, "degraded", "no certificate").await?;
        let probe = async || redirects(shop).await;
        eventually("Caddy has reloaded", probe).await?;
        throughout(Duration::from_secs(3), "a lost certificate brings no plain text back", probe)
            .await
    });
}

#[test]
fn a_vault_certificate_renews_without_the_hub_and_a_refused_host_fails_alone() {
    lab::run(async |lab| {
        let vault = lab.vault().await?;
        let [shop, blog] = ["shop", "blog"].map(|name| App::new(name, &["aws"]));
        let role =
            json!({"allowed_domains": [shop.host()], "allow_bare_domains": true, "key_type": "ec"});
        let visitor = Visitor { app: shop, root: &vault.enable_pki(&role).await? };
        let token = vault.token(r#"path "pki/issue/edge" { capabilities = ["update"] }"#).await?;
        let spec = ClusterSpec::new("aws")
            .nodes(2)
            .agent_config("[certificates.vault]\nmount = 'pki'\nrole = 'edge'\nttl = '24s'\n")
            .agent_env("VAULT_ADDR", vault.api.url())
            .agent_env("VAULT_TOKEN", token);
        let (hub, [aws]) = lab.fleet([spec]).await?;
        acme::create(&hub).await?;
        tokio::try_join!(submit_with_tls(&hub, shop), submit_with_tls(&hub, blog))?;
        await_status(&hub, shop, "healthy", "its certificate is valid until").await?;
        await_status(&hub, blog, "degraded", "not allowed by this role").await?;
        assert_eq!(hub.fleet_member("aws").await?["state"], "online");

        let proxies: Vec<_> = aws.nodes.iter().map(Node::websecure).collect();
        hub.kill().await?;
        let before = visitor.await_shown(&proxies, |_| true).await?;
        // Longer than a certificate lasts, and every visit checks the dates.
        throughout(Duration::from_secs(26), "every node has a valid certificate", async || {
            visitor.shown_by(proxies[0]).await.and(visitor.shown_by(proxies[1]).await).map(drop)
        })
        .await?;
        visitor.await_shown(&proxies, |shown| shown != before).await.map(drop)
    });
}

#[test]
fn any_node_of_any_cluster_answers_for_an_acme_certificate_that_each_cluster_orders_once() {
    lab::run(async |lab| {
        let pebble = lab.pebble().await?;
        let spec = |name| ClusterSpec::new(name).agent_config(&pebble.agent_config());
        let (hub, [aws, gcp]) = lab.fleet([spec("aws").nodes(2), spec("gcp")]).await?;
        let (shop, blog) = (App::new("shop", &["aws", "gcp"]), App::new("blog", &["gcp"]));
        let visitor = Visitor { app: shop, root: &pebble.root };

        let member = hub.await_state("aws", "online").await?;
        let reader = items(&member["agents"]).find(|agent| agent["writer"] == false);
        let reader =
            aws.nodes.iter().find(|node| reader.is_some_and(|it| it["node"] == node.name()));
        let reader = reader.context("one of two nodes is not the writer")?;
        pebble.point(&shop.host(), reader.web().ip()).await?;
        acme::create(&hub).await?;
        submit_with_tls(&hub, shop).await?;
        await_status(&hub, shop, "healthy", "its certificate is valid until").await?;
        let proxies: Vec<_> = aws.nodes.iter().map(Node::websecure).collect();
        let on_aws = visitor.await_shown(&proxies, |_| true).await?;
        visitor.await_shown(&[gcp.node().websecure()], |shown| shown != on_aws).await?;
        assert_eq!(pebble.orders()?, 2);

        // DNS does not know this host, so its order fails. The agent must remember both its
        // back-off and the other certificate.
        submit_with_tls(&hub, blog).await?;
        await_status(&hub, blog, "degraded", "the challenge failed").await?;
        let caddy = gcp.node().caddy().await?;
        visitor.await_shown(&[caddy.websecure], |_| true).await?;
        hub.await_state("gcp", "online").await?;
        throughout(Duration::from_secs(3), "a restarted writer orders nothing", async || {
            ensure!(pebble.orders()? == 3, "{} orders", pebble.orders()?);
            Ok(())
        })
        .await?;
        let challenge = format!("/.well-known/acme-challenge/{}", "t".repeat(43));
        let by_caddy = lab::Reply::to(reader.visit(caddy.web, &shop.host(), &challenge)).await?;
        assert_eq!(by_caddy.success()?.body, reader.get(&shop.host(), &challenge).await?.body);
        assert_eq!(reader.get(&shop.host(), &(challenge + "%3Cb%3E")).await?.status, 404);

        // With the authority gone and the cluster's copy lost, only the node's own disk has it.
        pebble.daemon.kill().await?;
        aws.consul().delete("/kv/nomadpaas/aws/certificates/?recurse").await?;
        await_status(&hub, shop, "healthy", "to be retried at").await?;
        reader.agent.kill().await?;
        let routes = fs::read(&reader.route_file)?;
        fs::remove_file(&reader.route_file)?;
        reader.agent.start()?;
        eventually("the restarted agent writes the same file", async || {
            ensure!(fs::read(&reader.route_file)? == routes, "it differs");
            Ok(())
        })
        .await?;
        visitor.await_shown(&proxies, |shown| shown == on_aws).await?;

        hub.api.delete("/tenants/acme?force=true").await?;
        eventually("nothing of the tenant's certificates is left", async || {
            for cluster in [&aws, &gcp] {
                let listing = format!("/kv/nomadpaas/{}/certificates/?keys", cluster.name);
                ensure!(cluster.consul().status(&listing).await? == 404, "{listing}");
                for node in &cluster.nodes {
                    let mut cache = fs::read_dir(node.agent.data_dir.join("certificates"))?;
                    ensure!(cache.next().is_none(), "{} has a copy", node.name());
                }
            }
            Ok(())
        })
        .await
    });
}

/// A client of one app, which trusts one root.
struct Visitor<'a> {
    app: App,
    root: &'a str,
}

impl Visitor<'_> {
    /// The certificate, as DER, with which the app answers through `proxy`.
    async fn shown_by(&self, proxy: SocketAddr) -> Result<Vec<u8>> {
        let host = self.app.host();
        let client = Client::builder()
            .no_proxy()
            .timeout(Duration::from_secs(10))
            .tls_certs_only([Certificate::from_pem(self.root.as_bytes())?])
            .tls_info(true)
            .resolve(&host, proxy);
        let response =
            client.build()?.get(format!("https://{host}:{}", proxy.port())).send().await?;
        let shown = response.extensions().get().and_then(TlsInfo::peer_certificate);
        let shown = shown.context("TLS has a certificate")?.to_vec();
        let body = response.text().await?;
        ensure!(body.trim_end() == self.app.body(), "{proxy} answered {body:?}");
        Ok(shown)
    }

    /// Waits until all of `proxies` show one and the same certificate, which `is_wanted`.
    async fn await_shown(
        &self,
        proxies: &[SocketAddr],
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<Vec<u8>> {
        eventually("the proxies show the certificate", async || {
            let first = self.shown_by(proxies[0]).await?;
            ensure!(is_wanted(&first), "{} shows another", proxies[0]);
            for proxy in &proxies[1..] {
                ensure!(self.shown_by(*proxy).await? == first, "{proxy} shows another");
            }
            Ok(first)
        })
        .await
    }
}

async fn submit_with_tls(hub: &Hub, app: App) -> Result<()> {
    let yaml = app.yaml().replace("{host: ", "{tls: true, host: ");
    acme::submit(hub, "acme", yaml).await?.success().map(drop)
}

async fn await_status(hub: &Hub, app: App, phase: &str, words: &str) -> Result<()> {
    eventually(&format!("{} is {phase}, saying {words:?}", app.name), async || {
        let status = hub.api.get(&app.path()).await?;
        ensure!(status["phase"] == phase && status.to_string().contains(words), "{status}");
        Ok(())
    })
    .await
}

async fn cli(hub: &Hub, line: &str) -> Result<String> {
    hub.cli(line.split(' ')).await?.success()
}

pub fn authority() -> Result<CertifiedIssuer<'static, KeyPair>> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Acme root");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    Ok(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?)
}

/// The private part of a P-256 key as DER and as PEM, and each in base64 at any alignment.
fn traces_of(key: &KeyPair) -> Vec<Vec<u8>> {
    let pem = key.serialize_pem();
    let line = pem.lines().nth(2).expect("a key takes three lines");
    let forms = [&key.serialized_der()[36..68], &line.as_bytes()[..26]];
    let encoded = |form: &[u8], skip| BASE64_STANDARD.encode(&form[skip..][..24]).into_bytes();
    let traces = forms.map(|it| [it.to_vec(), encoded(it, 0), encoded(it, 1), encoded(it, 2)]);
    traces.concat()
}

/// The hub's and the agents' files, Consul's values, the API's answers and every log, by place.
async fn everything_stored(
    hub: &Hub,
    cluster: &Cluster,
    logs: &Path,
) -> Result<Vec<(String, Vec<u8>)>> {
    let mut stored = Vec::new();
    let mut paths = vec![hub.data_dir.clone(), logs.to_owned()];
    paths.extend(cluster.nodes.iter().map(|node| node.agent.data_dir.clone()));
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path)?.flatten().map(|entry| entry.path()));
        } else if path.is_file() {
            stored.push((path.display().to_string(), fs::read(path)?));
        }
    }
    for pair in items(&cluster.consul().get("/kv/?recurse").await?) {
        let value = BASE64_STANDARD.decode(pair["Value"].as_str().unwrap_or_default())?;
        stored.push((format!("Consul's {}", pair["Key"]), value));
    }
    for path in ["/events", "/tenants/acme/certificates"] {
        stored.push((path.to_owned(), hub.api.get(path).await?.to_string().into_bytes()));
    }
    Ok(stored)
}
