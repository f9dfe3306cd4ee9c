//! The provider's keys and endpoints. One task fetches them, and requests only ever wake it.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, ensure};
use jsonwebtoken::jwk::{Jwk, KeyAlgorithm, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Header};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, Response, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::model::settings::{OidcSettings, is_local};
use crate::model::{Refusal, Result};
use crate::state::data_dir::read_text;

/// How long a key that the provider has withdrawn may still be accepted.
const REFRESH: Duration = Duration::from_mins(5);

const TIMEOUT: Duration = Duration::from_secs(5);

/// The longest that a request waits for the next fetch: a pause, and the two calls.
const FETCH_WAIT: Duration = Duration::from_secs(16);

/// Real documents are a few KiB.
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub struct Jwks {
    issuer: String,
    issuer_is_local: bool,
    pub(super) client: Client,
    cache: watch::Sender<Cache>,
    wanted: Notify,
}

#[derive(Clone, Default)]
struct Cache {
    keys: Vec<Key>,
    endpoints: Option<Endpoints>,
    /// The last fetch succeeded.
    is_current: bool,
}

/// The endpoints for browser sign-in. A provider that serves only machines may have none.
#[derive(Clone)]
pub struct Endpoints {
    pub authorization: Url,
    pub token: Url,
}

#[derive(Clone)]
struct Key {
    id: Option<String>,
    algorithm: Option<KeyAlgorithm>,
    public: DecodingKey,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
    authorization_endpoint: Option<String>,
    token_endpoint: Option<String>,
}

#[derive(Deserialize)]
struct KeySet {
    /// Read one by one, so that a kind of key which is new to us costs only itself.
    keys: Vec<serde_json::Value>,
}

impl Jwks {
    pub fn new(settings: &OidcSettings) -> anyhow::Result<Self> {
        let issuer_is_local = is_local(&settings.issuer.parse()?);
        let mut client = Client::builder().timeout(TIMEOUT).redirect(Policy::none());
        if let Some(path) = &settings.ca_cert {
            let context = || format!("cannot read oidc.caCert, {}", path.display());
            let pem = read_text(path).with_context(context)?;
            let roots = Certificate::from_pem_bundle(pem.as_bytes()).with_context(context)?;
            ensure!(!roots.is_empty(), "{}: it holds no PEM certificate", context());
            client = client.tls_certs_only(roots);
        } else if issuer_is_local {
            // A local issuer must work on a machine that has no root certificates.
            client = client.tls_certs_only([]);
        }
        if issuer_is_local {
            client = client.no_proxy();
        }
        Ok(Self {
            issuer: settings.issuer.clone(),
            issuer_is_local,
            client: client.build()?,
            cache: watch::Sender::default(),
            wanted: Notify::new(),
        })
    }

    pub fn inherit(&self, old: &Self) {
        if self.issuer == old.issuer {
            self.cache.send_replace(old.cache.borrow().clone());
        }
    }

    /// The keys that may have signed a token with this header. If there is none, the provider may
    /// have a new one, so this waits for the next fetch.
    pub async fn keys_for(&self, header: &Header) -> Result<Vec<DecodingKey>> {
        let mut cache = self.cache.subscribe();
        let keys = cache.borrow_and_update().matching(header);
        if !keys.is_empty() {
            return Ok(keys);
        }
        self.wanted.notify_one();
        let fetched = timeout(FETCH_WAIT, cache.changed()).await.is_ok();
        let cache = cache.borrow();
        if fetched && cache.is_current {
            return Ok(cache.matching(header));
        }
        Err(Refusal::Unavailable.because("the hub cannot fetch the OIDC provider's keys"))
    }

    pub async fn endpoints(&self) -> Result<Endpoints> {
        let mut cache = self.cache.subscribe();
        if cache.borrow_and_update().endpoints.is_none() {
            self.wanted.notify_one();
            let _ = timeout(FETCH_WAIT, cache.changed()).await;
        }
        let endpoints = cache.borrow().endpoints.clone();
        let unknown = "the hub cannot get the OIDC provider's sign-in address";
        endpoints.ok_or_else(|| Refusal::Unavailable.because(unknown))
    }

    /// Fetches the keys every [`REFRESH`] and when a token names an unknown one, at most once a
    /// `pause`.
    pub async fn follow(&self, pause: Duration) -> Infallible {
        loop {
            match self.fetch().await {
                Ok(cache) => drop(self.cache.send_replace(cache)),
                Err(error) => {
                    tracing::warn!(
                        "cannot fetch the OIDC keys, so the cached ones stay in use: {error:#}"
                    );
                    self.cache.send_modify(|cache| cache.is_current = false);
                }
            }
            sleep(pause).await;
            let _ = timeout(REFRESH, self.wanted.notified()).await;
        }
    }

    async fn fetch(&self) -> anyhow::Result<Cache> {
        let base = self.issuer.trim_end_matches('/');
        let Discovery { issuer, jwks_uri, authorization_endpoint, token_endpoint } =
            self.get(format!("{base}/.well-known/openid-configuration").parse()?).await?;
        ensure!(issuer == self.issuer, "the provider calls itself {issuer:?}; correct oidc.issuer");
        let url: Url = jwks_uri.parse().context("the provider's jwks_uri is not a URL")?;
        ensure!(self.is_safe(&url), "the provider's keys at {url} are not served over TLS");
        let KeySet { keys } = self.get(url).await?;
        let safe = |url: Option<String>| url?.parse().ok().filter(|url| self.is_safe(url));
        let endpoints = safe(authorization_endpoint).zip(safe(token_endpoint));
        Ok(Cache {
            keys: keys.into_iter().filter_map(Key::read).collect(),
            endpoints: endpoints.map(|(authorization, token)| Endpoints { authorization, token }),
            is_current: true,
        })
    }

    fn is_safe(&self, url: &Url) -> bool {
        url.scheme() == "https" || (self.issuer_is_local && is_local(url))
    }

    async fn get<T: DeserializeOwned>(&self, url: Url) -> anyhow::Result<T> {
        let response = self.client.get(url.clone()).send().await?;
        ensure!(response.status().is_success(), "{url} answered {}", response.status());
        read(response).await
    }
}

pub async fn read<T: DeserializeOwned>(mut response: Response) -> anyhow::Result<T> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        ensure!(body.len() <= MAX_DOCUMENT_BYTES, "{} is larger than 1 MiB", response.url());
    }
    serde_json::from_slice(&body).with_context(|| format!("cannot read {}", response.url()))
}

impl Cache {
    fn matching(&self, header: &Header) -> Vec<DecodingKey> {
        let keys = self.keys.iter().filter(|key| {
            (header.kid.is_none() || header.kid == key.id)
                && key.public.family() == header.alg.family()
                && key.algorithm.is_none_or(|algorithm| algorithm == header.alg.into())
        });
        keys.map(|key| key.public.clone()).collect()
    }
}

impl Key {
    fn read(json: serde_json::Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(json).ok()?;
        let public = DecodingKey::from_jwk(&jwk).ok()?;
        let signs = matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
        signs.then_some(Self { id: jwk.common.key_id, algorithm: jwk.common.key_algorithm, public })
    }
}
