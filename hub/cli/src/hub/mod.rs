//! The HTTP client for the hub's API.
//!
//! Start at [`Hub`], whose methods each begin a [`Call`]. This module uses only `input`.

mod address;
mod call;

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

pub use address::Address;
use anyhow::{Result, ensure};
pub use call::{ApiError, Call, Socket, is_transient};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Certificate, Client, Method, redirect};

use crate::input;

/// Notices a hub that went away while a stream was quiet.
const KEEPALIVE: Duration = Duration::from_secs(15);

pub struct Hub {
    pub address: Address,
    client: Client,
}

impl Hub {
    pub fn new(address: Address, token: &str, ca_cert: Option<&Path>) -> Result<Self> {
        let is_plain = token.chars().all(|it| it.is_ascii_graphic());
        ensure!(is_plain, "the key or token is not one word of ASCII characters; copy it again");
        let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))?;
        bearer.set_sensitive(true);

        let mut client = Client::builder()
            .user_agent(concat!("nomadpaas/", env!("CARGO_PKG_VERSION")))
            .tcp_keepalive(KEEPALIVE)
            // Following a redirect could turn a POST into a GET, and report success.
            .redirect(redirect::Policy::none())
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)]));
        if !address.is_encrypted() {
            // Over plain HTTP a proxy would see the key, and no root certificates are needed.
            client = client.no_proxy().tls_certs_only([]);
        } else if let Some(path) = ca_cert {
            let pem = input::read_file(path)?;
            let roots = Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default();
            ensure!(!roots.is_empty(), "{} holds no PEM certificate", path.display());
            client = client.tls_certs_only(roots);
        }
        Ok(Self { address, client: client.build()? })
    }

    pub fn get(&self, route: impl Display) -> Call<'_> {
        self.call(Method::GET, route)
    }

    pub fn post(&self, route: impl Display) -> Call<'_> {
        self.call(Method::POST, route)
    }

    pub fn patch(&self, route: impl Display) -> Call<'_> {
        self.call(Method::PATCH, route)
    }

    pub fn delete(&self, route: impl Display) -> Call<'_> {
        self.call(Method::DELETE, route)
    }

    /// `route` is under `/api/v1`, and is made of checked names.
    pub fn call(&self, method: Method, route: impl Display) -> Call<'_> {
        self.at_root(method, &format!("api/v1/{route}"))
    }

    pub fn at_root(&self, method: Method, path: &str) -> Call<'_> {
        Call { hub: &self.address, request: self.client.request(method, self.address.join(path)) }
    }
}
