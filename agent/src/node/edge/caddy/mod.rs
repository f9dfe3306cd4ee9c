//! Serves a [`RouteTable`] through Caddy's admin API.
//!
//! The agent owns one route at the top of each of the servers `web` and `websecure`, and the
//! certificates that bear its tag. That route names no host, so Caddy orders no certificate for it.

mod merge;
mod routes;

use anyhow::ensure;
use merge::{MARK, SERVERS};
use nomadpaas_shared::edge::Route;
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::names::NodeName;
use routes::CaddyRoute;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::table::RouteTable;
use crate::clients::CaddyAdmin;

/// The agent's part of Caddy's configuration, rendered and ready to load.
pub struct Caddy {
    routes: [Box<RawValue>; 2],
    certificates: Box<RawValue>,
    hash: String,
}

#[derive(Serialize)]
struct TopRoute<'a> {
    #[serde(rename = "@id")]
    id: String,
    /// A hash of all that the agent loaded, so that one small read shows whether Caddy still has
    /// it. Caddy's `group` only makes routes mutually exclusive, so a unique one has no effect.
    group: &'a str,
    handle: [Subroute<'a>; 1],
}

#[derive(Serialize)]
#[serde(tag = "handler", rename = "subroute")]
struct Subroute<'a> {
    routes: &'a [CaddyRoute<'a>],
}

#[derive(Serialize)]
struct LoadPem<'a> {
    certificate: &'a str,
    key: &'a str,
    tags: [&'static str; 1],
}

impl Caddy {
    /// `others` are the routes translated from unmanaged services' Traefik tags.
    pub fn render(table: &RouteTable, others: &[Route], node: &NodeName) -> Self {
        let servers = [false, true].map(|tls| routes::routes(table, others, node, tls));
        let certificates = table.certificates.iter().map(|it| LoadPem {
            certificate: &it.chain,
            key: it.key.expose(),
            tags: [MARK],
        });
        let certificates = raw(&certificates.collect::<Vec<_>>());
        let hash = Hash::of(&(&servers, &certificates)).to_string();
        let routes = [0, 1].map(|server| {
            let handle = [Subroute { routes: &servers[server] }];
            raw(&TopRoute { id: id(SERVERS[server]), group: &hash, handle })
        });
        Self { routes, certificates, hash }
    }

    /// Loads the routes and certificates, unless Caddy has them already.
    pub async fn enforce(&self, admin: &CaddyAdmin) -> anyhow::Result<()> {
        let Self { routes, certificates, hash } = self;
        let mut is_current = true;
        for server in SERVERS {
            is_current &= admin.text_by_id(&id(server), "group").await?.as_ref() == Some(hash);
        }
        if is_current {
            return Ok(());
        }
        let (mut config, etag) = admin.config().await?;
        let [web, websecure] = routes.each_ref().map(serde_json::to_value);
        merge::merge(&mut config, [web?, websecure?], serde_json::from_str(certificates.get())?)?;
        loop {
            let Err(error) = admin.replace_config(&config, etag.clone()).await else {
                return Ok(());
            };
            // Caddy refuses the whole configuration for one bad certificate, so retry without it.
            ensure!(merge::drop_rejected_certificate(&mut config, &error.to_string()), error);
            tracing::error!("leaving a certificate out: {error}");
        }
    }
}

fn id(server: &str) -> String {
    format!("{MARK}-{server}")
}

fn raw(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("its keys are strings")
}
