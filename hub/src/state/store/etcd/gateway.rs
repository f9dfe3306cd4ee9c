//! etcd's JSON gateway: which member to ask, with what token, and what its errors mean.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Context;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use nomadpaas_shared::model::Blob;
use reqwest::header::AUTHORIZATION;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, Identity, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::Address;
use super::messages::{Pair, Txn, TxnAnswer, Watched};
use crate::model::StoreError;
use crate::state::data_dir::read_text;
use crate::state::store::TIMEOUT;

/// Leaves a request the time to try another member.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Only one small key is watched, but an answer may hold a thousand of its values.
const MAX_WATCHED_BYTES: usize = 1 << 20;

pub struct Gateway {
    client: Client,
    urls: Vec<String>,
    /// Which of them to ask first. It moves on when one fails.
    current: AtomicUsize,
    login: Option<(String, SecretString)>,
    token: Mutex<Option<SecretString>>,
}

#[derive(Debug)]
pub enum Fault {
    /// The request was not sent.
    Unreachable(String),
    /// It may or may not have been carried out.
    Unanswered(String),
    /// It timed out, and may or may not have been carried out.
    Silent,
    Refused(String),
    /// The token has expired, or is from before a change of rights.
    Token(String),
    /// The answer would pass the gateway's limit, which is 4 MiB in etcd 3.4.
    TooLarge,
    /// The revision that was asked for is no longer kept.
    Compacted,
    Full,
}

impl Gateway {
    pub fn new(address: &Address) -> anyhow::Result<Self> {
        let read = |path: &Path| {
            read_text(path)
                .map(String::into_bytes)
                .with_context(|| format!("cannot read {}", path.display()))
        };
        let mut client = Client::builder().no_proxy().redirect(Policy::none());
        if address.members.len() > 1 {
            client = client.connect_timeout(CONNECT_TIMEOUT);
        }
        if let Some(ca) = &address.ca {
            client = client.tls_certs_only(Certificate::from_pem_bundle(&read(ca)?)?);
        } else if !address.tls {
            client = client.tls_certs_only([]);
        }
        if let Some((certificate, key)) = &address.identity {
            let pem = [read(certificate)?, read(key)?].join(&b'\n');
            client = client.identity(Identity::from_pem(&pem).context("cert or key is not PEM")?);
        }
        let scheme = if address.tls { "https" } else { "http" };
        Ok(Self {
            client: client.build()?,
            urls: address.members.iter().map(|it| format!("{scheme}://{it}/v3")).collect(),
            current: AtomicUsize::new(0),
            login: address.login.clone(),
            token: Mutex::default(),
        })
    }

    /// Tries each member, but sends no write twice: a repeat would look like a lost race.
    pub async fn txn(&self, txn: &Txn) -> Result<TxnAnswer, Fault> {
        let mut others = self.urls.len() - 1;
        loop {
            let member = self.current.load(Ordering::Relaxed);
            let answer = async { Ok(self.call(member, "kv/txn", txn).await?.json().await?) };
            let fault = match timely(answer).await {
                Err(it @ (Fault::Unreachable(_) | Fault::Unanswered(_) | Fault::Silent)) => it,
                answer => return answer,
            };
            self.current.store((member + 1) % self.urls.len(), Ordering::Relaxed);
            if others == 0 || !(txn.only_reads() || matches!(fault, Fault::Unreachable(_))) {
                return Err(fault);
            }
            others -= 1;
        }
    }

    /// The values that `key` takes from now on.
    pub async fn watch(&self, key: Blob) -> Result<BoxStream<'static, Pair>, Fault> {
        let request = json!({"create_request": {"key": key}});
        let member = self.current.load(Ordering::Relaxed);
        let bytes = timely(self.call(member, "watch", &request)).await?.bytes_stream();
        let bytes = StreamReader::new(bytes.map_err(std::io::Error::other).boxed());
        let lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(MAX_WATCHED_BYTES));
        let answers = lines.scan((), |(), line| {
            let answer = line.ok().and_then(|line| serde_json::from_str::<Watched>(&line).ok());
            std::future::ready(answer.and_then(Watched::pairs))
        });
        Ok(answers.flat_map(futures_util::stream::iter).boxed())
    }

    async fn call(
        &self,
        member: usize,
        path: &str,
        request: &(impl Serialize + Sync),
    ) -> Result<Response, Fault> {
        let token = self.token(member).await?;
        match self.post(member, path, token.as_ref(), request).await {
            Err(Fault::Token(_)) if token.is_some() => {
                *self.token.lock().await = None;
                self.post(member, path, self.token(member).await?.as_ref(), request).await
            }
            answer => answer,
        }
    }

    async fn token(&self, member: usize) -> Result<Option<SecretString>, Fault> {
        #[derive(Deserialize)]
        struct Granted {
            token: String,
        }

        let Some((name, password)) = &self.login else { return Ok(None) };
        let mut cached = self.token.lock().await;
        if cached.is_none() {
            let login = json!({"name": name, "password": password.expose_secret()});
            let Granted { token } =
                self.post(member, "auth/authenticate", None, &login).await?.json().await?;
            *cached = Some(token.into());
        }
        Ok(cached.clone())
    }

    async fn post(
        &self,
        member: usize,
        path: &str,
        token: Option<&SecretString>,
        request: &(impl Serialize + Sync),
    ) -> Result<Response, Fault> {
        let mut post = self.client.post(format!("{}/{path}", self.urls[member])).json(request);
        if let Some(token) = token {
            post = post.header(AUTHORIZATION, token.expose_secret());
        }
        let response = post.send().await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let is_servers = response.status().is_server_error();
        Err(Fault::explained(&response.text().await?, is_servers))
    }
}

async fn timely<T>(request: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    timeout(TIMEOUT, request).await.map_err(|_| Fault::Silent)?
}

impl Fault {
    /// etcd's own client also tells its errors apart by their text.
    fn explained(body: &str, is_servers: bool) -> Self {
        #[derive(Deserialize)]
        struct Status {
            message: String,
        }

        let message = serde_json::from_str(body)
            .map_or_else(|_| format!("{:.200}", body.trim()), |Status { message }| message);
        let says = |text| message.contains(text);
        if says("larger than max") {
            Self::TooLarge
        } else if says("has been compacted") {
            Self::Compacted
        } else if says("database space exceeded") {
            Self::Full
        } else if says("invalid auth token")
            || says("auth store is old")
            || says("in header is old")
        {
            Self::Token(message)
        } else if is_servers {
            Self::Unanswered(message)
        } else {
            Self::Refused(message)
        }
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let kind = if error.is_connect() { Self::Unreachable } else { Self::Unanswered };
        kind(format!("{:#}", anyhow::Error::new(error)))
    }
}

impl From<Fault> for StoreError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unreachable(cause)
            | Fault::Unanswered(cause)
            | Fault::Refused(cause)
            | Fault::Token(cause) => Self::Backend(cause),
            Fault::TooLarge => Self::backend("one key's value is too large for etcd's gateway"),
            Fault::Compacted => Self::Contended,
            Fault::Silent => Self::Silent,
            Fault::Full => Self::Full,
        }
    }
}
