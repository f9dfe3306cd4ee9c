//! Orders certificates from an ACME directory, with the HTTP-01 challenge.

use std::fs;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use aws_lc_rs::agreement::{ECDH_P256, PrivateKey};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der};
use axum::http;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use instant_acme::{
    Account, AuthorizationStatus, BodyWrapper, BytesResponse, ChallengeStatus, ChallengeType,
    Error, HttpClient, Identifier, Key, NewOrder, Order, OrderStatus, RetryPolicy,
};
use nomadpaas_shared::certificate::Pem;
use nomadpaas_shared::encryption::Seed;
use nomadpaas_shared::names::Hostname;
use nomadpaas_shared::text;
use rcgen::{CertificateParams, DistinguishedName, KeyPair, PKCS_ECDSA_P256_SHA256};
use reqwest::redirect::Policy;
use reqwest::{Body, Certificate, Client};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::time::sleep;

use crate::model::settings::issuers::Acme;

/// A public certificate authority is far away, and sometimes slow.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// The wait before a challenge starts. The node that DNS points at may learn of a new host later
/// than the writer does, and needs this time to route the challenge.
const ROUTE_PROPAGATION: Duration = Duration::from_secs(5);

/// An authority takes up to a minute to give up on a host that does not answer.
const POLLING: RetryPolicy = RetryPolicy::new().backoff(1.5).timeout(Duration::from_mins(2));

/// Orders a certificate for `host`. Returns the PEM chain and its new private key.
pub async fn issue(settings: &Acme, seed: &Seed, host: &Hostname) -> anyhow::Result<(String, Pem)> {
    let account = account(settings, seed).await?;
    let identifiers = [Identifier::Dns(host.to_string())];
    let mut order = account.new_order(&NewOrder::new(&identifiers)).await?;
    complete_challenges(&mut order).await?;

    // P-256 makes for much cheaper handshakes than the library's own choice, P-384.
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    let mut request = CertificateParams::new([host.to_string()])?;
    request.distinguished_name = DistinguishedName::new();
    order.finalize_csr(request.serialize_request(&key)?.der()).await?;
    Ok((order.poll_certificate(&POLLING).await?, key.serialize_pem().into()))
}

/// Registers the account. If the directory knows its key, that only looks it up, so the agent
/// stores no account data.
async fn account(settings: &Acme, seed: &Seed) -> anyhow::Result<Account> {
    let pkcs8: Pkcs8V1Der<'_> = account_key(seed).as_der()?;
    let pkcs8 = PrivatePkcs8KeyDer::from(pkcs8.as_ref().to_vec());
    let key = (Key::from_pkcs8_der(pkcs8.clone_key())?, pkcs8.into());
    let builder = Account::builder_with_http(Box::new(Transport(client(settings)?)));
    let (account, _) = builder.create_from_key(key, settings.directory.clone()).await?;
    if let Some(email) = &settings.email {
        account.update_contacts(&[&format!("mailto:{email}")]).await?;
    }
    Ok(account)
}

/// Asks the authority to check each challenge. Every node answers any challenge, with no setup.
async fn complete_challenges(order: &mut Order) -> anyhow::Result<()> {
    let mut authorizations = order.authorizations();
    while let Some(mut authorization) = authorizations.next().await.transpose()? {
        if authorization.status != AuthorizationStatus::Pending {
            continue;
        }
        sleep(ROUTE_PROPAGATION).await;
        // Another cluster may have been given the same authorization, and have begun on it.
        authorization.refresh().await?;
        let challenge = authorization.challenge(ChallengeType::Http01);
        let mut challenge =
            challenge.context("the certificate authority offers no HTTP-01 challenge")?;
        if challenge.status == ChallengeStatus::Pending {
            challenge.set_ready().await?;
        }
    }
    match order.poll_ready(&POLLING).await {
        Ok(OrderStatus::Ready) => Ok(()),
        outcome => match challenge_failure(order).await {
            Some(failure) => Err(failure),
            None => bail!(
                "the certificate authority left the order in the state {:?}, and gave no reason",
                outcome?
            ),
        },
    }
}

/// Reads why an order failed. The authority gives the reason on the challenge, not on the order.
async fn challenge_failure(order: &mut Order) -> Option<anyhow::Error> {
    let mut authorizations = order.authorizations();
    let mut authorization = authorizations.next().await?.ok()?;
    let challenges = &authorization.refresh().await.ok()?.challenges;
    let detail = challenges.iter().find_map(|it| it.error.as_ref()?.detail.as_ref())?;
    Some(anyhow!("the challenge failed: {detail}"))
}

fn account_key(seed: &Seed) -> PrivateKey {
    PrivateKey::from_private_key(&ECDH_P256, &seed.0).expect("all but 1 in 2^32 seeds are keys")
}

/// The account key's thumbprint (RFC 7638), which answering a challenge needs. `instant_acme` gives
/// it only for an `Account`, which would take a call to the directory from every node.
pub fn thumbprint(seed: &Seed) -> String {
    let point = account_key(seed).compute_public_key().expect("a private key has a public one");
    let (x, y) = point.as_ref()[1..].split_at(32);
    let [x, y] = [x, y].map(|coordinate| BASE64_URL_SAFE_NO_PAD.encode(coordinate));
    let jwk = format!(r#"{{"crv":"P-256","kty":"EC","x":"{x}","y":"{y}"}}"#);
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, jwk.as_bytes()))
}

/// Unlike the cluster's own servers, an authority is reached through `HTTPS_PROXY` if that is set.
pub fn client(settings: &Acme) -> anyhow::Result<Client> {
    let mut client =
        Client::builder().https_only(true).redirect(Policy::none()).timeout(REQUEST_TIMEOUT);
    if let Some(path) = &settings.ca_file {
        let cannot_read = || format!("cannot read {}", path.display());
        let bytes = fs::read(path).with_context(cannot_read)?;
        let pem = text::decode(&bytes).with_context(cannot_read)?;
        let roots =
            Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|roots| !roots.is_empty());
        let roots =
            roots.with_context(|| format!("{} holds no PEM certificate", path.display()))?;
        client = client.tls_certs_only(roots);
    }
    client.build().context("cannot make a client for the ACME directory")
}

struct Transport(Client);

impl HttpClient for Transport {
    fn request(
        &self,
        request: http::Request<BodyWrapper<Bytes>>,
    ) -> BoxFuture<'static, Result<BytesResponse, Error>> {
        let client = self.0.clone();
        let send = async move { client.execute(request.map(Body::wrap).try_into()?).await };
        Box::pin(async {
            let response = send.await.map_err(|error| Error::Other(error.into()))?;
            Ok(http::Response::<Body>::from(response).into())
        })
    }
}
