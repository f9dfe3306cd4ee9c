//! Routes from service meta: `domain`, `health_uri`, `health_interval` and `health_timeout`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use nomadpaas_shared::edge::Route;
use nomadpaas_shared::model::app::{HealthCheck, Options, PathMatch};
use nomadpaas_shared::names::HostPattern;

use super::provider::is_sidecar;
use super::{duration, names};
use crate::model::catalog::{Health, Service};

/// The seconds allowed for a health check's interval and timeout. Faster would flood a backend.
const PROBE_TIMES: RangeInclusive<f64> = 0.1..=86_400.0;

/// A route for each host, as the newest healthy instance describes it, or else the newest.
pub fn routes(service: &Service) -> Result<Vec<Route>> {
    let instances =
        service.instances.iter().filter(|it| !is_sidecar(it) && it.meta.contains_key("domain"));
    let newest =
        instances.clone().max_by_key(|it| (it.health != Health::Critical, it.modify_index));
    let Some(meta) = newest.map(|instance| &*instance.meta) else { return Ok(Vec::new()) };

    let healthy = instances.filter(|instance| instance.health != Health::Critical);
    let backends: BTreeSet<_> =
        healthy.filter_map(|it| Some(it.host.as_ref()?.with_port(it.port))).collect();
    let backends: Arc<[_]> = backends.into_iter().collect();
    let options = Options { health_check: health_check(meta)?, ..Options::default() };
    let route = |host: HostPattern| Route {
        name: format!("{}{}", names::META, host.to_string().replace('*', "").replace('.', "_")),
        host,
        path: whole_host(),
        options: options.clone(),
        backends: Arc::clone(&backends),
        chain: None,
        tunnel: None,
    };
    Ok(hosts(&meta["domain"]).context("meta domain")?.into_iter().map(route).collect())
}

pub fn whole_host() -> PathMatch {
    PathMatch::Prefix("/".parse().expect("it is a path"))
}

fn hosts(list: &str) -> Result<BTreeSet<HostPattern>> {
    list.split(',').map(|host| Ok(host.trim().parse()?)).collect()
}

/// The health check that the `health_*` keys describe. `None` if none of them is set.
fn health_check(meta: &BTreeMap<String, String>) -> Result<Option<HealthCheck>> {
    let time = |key: &str| {
        let time = meta.get(key).map(|text| {
            let seconds = duration::seconds(text).filter(|it| PROBE_TIMES.contains(it));
            seconds.with_context(|| format!("meta {key} must be a duration from 100ms to 24h"))
        });
        time.transpose().map(|seconds| seconds.map(Duration::from_secs_f64))
    };
    let path =
        meta.get("health_uri").map(|it| it.parse()).transpose().context("meta health_uri")?;
    let (interval, timeout) = (time("health_interval")?, time("health_timeout")?);
    let default = HealthCheck::default();
    Ok((path.is_some() || interval.is_some() || timeout.is_some()).then(|| HealthCheck {
        path: path.unwrap_or(default.path),
        interval: interval.unwrap_or(default.interval),
        timeout: timeout.unwrap_or(default.timeout),
    }))
}
