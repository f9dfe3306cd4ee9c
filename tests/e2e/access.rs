//! The real hub and CLI over TLS, with keys and with tokens from a provider.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use axum::routing::get;
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use futures_util::future::try_join_all;
use nomadpaas_lab::programs::{self, Finished};
use nomadpaas_lab::{self as lab, Reply, eventually};
use rcgen::{CertificateParams, CertifiedIssuer, KeyPair, SigningKey};
use reqwest::{Certificate, Client};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::acme::{App, items};
use crate::certificates::authority;

/// The lab's loopback is its own, so these ports are free.
const HUB: &str = "https://127.0.0.1:8443";
const ISSUER: &str = "https://127.0.0.1:8444";

const CONFIG: &str = r#"
dataDir = "data"
listen = "127.0.0.1:8443"
tlsCert = "tls.crt"
tlsKey = "tls.key"

[api]
rateLimit = { perSecond = 2, burst = 2 }

[oidc]
issuer = "https://127.0.0.1:8444"
audience = "nomadpaas"
caCert = "ca.pem"
roles = [{ group = "shop", role = "deployer", tenant = "acme" }]
"#;

#[test]
fn keys_and_tokens_work_over_tls_and_leave_an_audit_trail() {
    lab::run(async |lab| {
        let site = Site(lab.dir().join("state"));
        site.issue_certificate(&authority()?)?;
        let provider = Provider::start(&site.0).await?;
        let (_hub, admin) = site.start_hub(&lab.logs()).await?;
        fs::write(site.0.join("shop.yaml"), App::new("shop", &["aws"]).yaml())?;
        site.cli(&admin, "cluster create aws").await?.success()?;
        site.cli(&admin, "tenant create acme --domain acme.example").await?.success()?;

        a_client_must_trust_the_certificate(&site, &admin).await?;
        an_owner_hands_out_and_revokes_keys(&site, &admin).await?;
        a_token_has_the_roles_of_its_groups(&site, &provider).await?;
        a_stream_ends_when_its_key_expires(&site, &admin).await?;
        the_log_says_who_did_what(&site, &admin).await?;

        site.issue_certificate(&authority()?)?;
        eventually("the hub serves the new certificate", async || {
            site.cli(&admin, "whoami").await?.success()
        })
        .await?;
        ensure!(!fs::read_to_string(lab.logs().join("hub.hub.log"))?.contains("npk_"));
        Ok(())
    });
}

async fn a_client_must_trust_the_certificate(site: &Site, admin: &str) -> Result<()> {
    fs::write(site.0.join("other.pem"), authority()?.pem())?;
    for (variable, value, remedy) in [
        ("NOMADPAAS_CACERT", "other.pem", "set NOMADPAAS_CACERT"),
        ("NOMADPAAS_CACERT", "shop.yaml", "holds no PEM certificate"),
        ("NOMADPAAS_ADDR", "127.0.0.1:8443", "https://"),
    ] {
        let mut command = site.command(admin, "whoami")?;
        fails(&Finished::run(command.env(variable, value)).await?, remedy)?;
    }
    Ok(())
}

async fn an_owner_hands_out_and_revokes_keys(site: &Site, admin: &str) -> Result<()> {
    let owner = site.cli(admin, "key create ann --role owner --tenant acme").await?.success()?;
    let ci = site.cli(&owner, "key create ci --role deployer --tenant acme").await?.success()?;
    // The calls are concurrent, since on a busy machine sequential ones stay under the rate limit.
    let whoami = site.client()?;
    let whoami = || Reply::to(whoami.get(format!("{HUB}/api/v1/whoami")).bearer_auth(ci.trim()));
    let burst = try_join_all((0..20).map(|_| whoami())).await?;
    ensure!(burst.iter().any(|reply| reply.status == 429), "{burst:?}");
    for _ in 0..5 {
        says(site.cli(&ci, "whoami").await?, "key:acme/ci is deployer of acme until")?;
    }
    site.cli(&ci, "deploy -f shop.yaml --tenant acme").await?.success()?;
    fails(&site.cli(&ci, "key list --tenant acme").await?, "needs the role owner")?;
    fails(&site.cli(&owner, "key create root --role admin").await?, "needs the role admin")?;
    fails(&site.cli(&owner, "key list").await?, "give --tenant")?;
    says(site.cli(&owner, "key list --tenant acme").await?, "key:acme/ann")?;

    says(site.cli(admin, "key revoke ann --tenant acme --cascade").await?, "the key ci")?;
    fails(&site.cli(&ci, "status --tenant acme").await?, "revoked")
}

async fn a_token_has_the_roles_of_its_groups(site: &Site, provider: &Provider) -> Result<()> {
    let (member, outsider) = (provider.token("bob", "shop")?, provider.token("eve", "other")?);
    says(site.cli(&member, "whoami").await?, "oidc:bob is deployer of acme")?;
    says(site.cli(&outsider, "whoami").await?, "in no group that has a role")?;
    fails(&site.cli(&outsider, "delete shop --tenant acme").await?, "needs the role deployer")?;
    site.cli(&member, "delete shop --tenant acme").await?.success().map(drop)
}

async fn a_stream_ends_when_its_key_expires(site: &Site, admin: &str) -> Result<()> {
    let mut attempt = 0;
    // On a busy machine the key can expire before its stream is open.
    eventually("a stream was open, and has ended", async || {
        attempt += 1;
        let create = format!("key create brief-{attempt} --role viewer --ttl {attempt}s");
        let key = site.cli(admin, &create).await?.success()?;
        let request = site.client()?.get(format!("{HUB}/api/v1/events")).bearer_auth(key.trim());
        Reply::to(request.header("accept", "text/event-stream")).await?.success()
    })
    .await
    .map(drop)
}

async fn the_log_says_who_did_what(site: &Site, admin: &str) -> Result<()> {
    eventually("each change and refusal is in the log", async || {
        let request = site.client()?.get(format!("{HUB}/api/v1/events")).bearer_auth(admin.trim());
        let events = Reply::to(request).await?.success()?.json()?;
        for (actor, r#type, text) in [
            ("key:acme/ci", "app.deploy", "revision 1"),
            ("key:acme/ci", "api.refused", ": 429"),
            ("key:acme/ann", "api.refused", "POST /keys: 403"),
            ("admin", "key.revoke", "the key ci"),
            ("anonymous", "api.refused", ": 401"),
            ("oidc:eve", "api.refused", "DELETE /tenants/acme/apps/shop: 403"),
            ("oidc:bob", "app.delete", ""),
        ] {
            let is_it = |event: &Value| {
                let has_origin = event["address"] == "127.0.0.1" && event["requestId"].is_string();
                let is_kind = event["actor"] == actor && event["type"] == r#type;
                has_origin && is_kind && event["message"].to_string().contains(text)
            };
            ensure!(items(&events["items"]).any(is_it), "no {type} {text} by {actor}: {events}");
        }
        Ok(())
    })
    .await
}

fn says(ended: Finished, text: &str) -> Result<()> {
    let output = ended.success()?;
    ensure!(output.contains(text), "{text:?} is not in {output}");
    Ok(())
}

fn fails(ended: &Finished, text: &str) -> Result<()> {
    ensure!(ended.code == Some(1) && ended.stderr.contains(text), "not {text:?}: {ended:?}");
    Ok(())
}

/// The folder in which the hub and the CLI run.
struct Site(PathBuf);

impl Site {
    fn issue_certificate(&self, ca: &CertifiedIssuer<'_, KeyPair>) -> Result<()> {
        let key = KeyPair::generate()?;
        let certificate = CertificateParams::new(["127.0.0.1".into()])?.signed_by(&key, ca)?;
        fs::write(self.0.join("ca.pem"), ca.pem())?;
        fs::write(self.0.join("tls.crt"), certificate.pem())?;
        Ok(fs::write(self.0.join("tls.key"), key.serialize_pem())?)
    }

    /// Returns the hub, which ends when dropped, and its admin key.
    async fn start_hub(&self, logs: &Path) -> Result<(Child, String)> {
        fs::write(self.0.join("hub.toml"), CONFIG)?;
        let mut command = self.program("nomadpaas-hub", "serve --config hub.toml")?;
        let hub = command.stderr(fs::File::create(logs.join("hub.hub.log"))?).spawn()?;
        eventually("the hub is ready", async || {
            Reply::to(self.client()?.get(format!("{HUB}/readyz"))).await?.success()
        })
        .await?;
        Ok((hub, fs::read_to_string(self.0.join("data/admin.key"))?))
    }

    fn client(&self) -> Result<Client> {
        let root = Certificate::from_pem(&fs::read(self.0.join("ca.pem"))?)?;
        Ok(Client::builder().no_proxy().tls_certs_only([root]).build()?)
    }

    fn program(&self, name: &str, line: &str) -> Result<Command> {
        let mut command = Command::new(programs::find(name)?);
        command.args(line.split(' ')).current_dir(&self.0).env_clear().kill_on_drop(true);
        Ok(command)
    }

    fn command(&self, token: &str, line: &str) -> Result<Command> {
        let mut command = self.program("nomadpaas", line)?;
        command.envs([
            ("NOMADPAAS_ADDR", HUB),
            ("NOMADPAAS_CACERT", "ca.pem"),
            ("NOMADPAAS_TOKEN", token),
            ("NOMADPAAS_YES", "true"),
        ]);
        Ok(command)
    }

    async fn cli(&self, token: &str, line: &str) -> Result<Finished> {
        Finished::run(&mut self.command(token, line)?).await
    }
}

/// An OpenID Connect provider with one Ed25519 key.
struct Provider(KeyPair);

impl Provider {
    async fn start(dir: &Path) -> Result<Self> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
        let x = BASE64.encode(key.public_key_raw());
        let keys = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "1", "x": x}]});
        let discovery = json!({"issuer": ISSUER, "jwks_uri": format!("{ISSUER}/keys")});
        let router = Router::new()
            .route("/.well-known/openid-configuration", get(async || Json(discovery)))
            .route("/keys", get(async || Json(keys)));
        let tls = RustlsConfig::from_pem_file(dir.join("tls.crt"), dir.join("tls.key")).await?;
        let listener = TcpListener::bind(ISSUER.trim_start_matches("https://"))?;
        listener.set_nonblocking(true)?;
        tokio::spawn(
            axum_server::from_tcp_rustls(listener, tls)?.serve(router.into_make_service()),
        );
        Ok(Self(key))
    }

    fn token(&self, subject: &str, group: &str) -> Result<String> {
        let exp = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() + 600;
        let claims = json!({"iss": ISSUER, "aud": "nomadpaas", "exp": exp, "sub": subject, "groups": [group]});
        let parts = [json!({"alg": "EdDSA", "kid": "1"}), claims];
        let message = parts.map(|part| BASE64.encode(part.to_string())).join(".");
        Ok(format!("{message}.{}", BASE64.encode(self.0.sign(message.as_bytes())?)))
    }
}
