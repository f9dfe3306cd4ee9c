//! Finds out why a check is failing, by making the same request as Consul does.
//!
//! A check starts out critical with no output, and a node's Consul passes on new output only when
//! the status changes, or else every few minutes. So the catalog cannot say why a check has never
//! passed. Whether it passes is still for Consul alone to say.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use chrono::Utc;
use nomadpaas_shared::model::app::{Component, Ingress, Probe, ProbeAction};
use reqwest::Client;
use reqwest::redirect::Policy;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::ObservedJob;
use crate::clients::consul::Check;
use crate::clients::nomad::Scoped;

/// How old an allocation must be to be probed, in nanoseconds. Most pass their checks sooner.
const QUIET_START: i64 = 5_000_000_000;

/// The longest that a probe may hold up a pass, in seconds.
const MAX_WAIT: u32 = 2;

/// Replaces the output of the failing check that the status reports, which is the newest replica's.
pub async fn refresh(nomad: Scoped<'_>, component: &Component, seen: &mut ObservedJob) {
    let Some((job, instances)) = seen.job.as_ref().zip(seen.instances.as_mut()) else { return };
    let mut failing = Vec::new();
    for instance in instances {
        let allocation = seen.allocations.iter().find(|it| instance.service.id.contains(&it.id));
        let allocation = allocation.filter(|it| {
            it.job_version == job.version && it.is_wanted() && it.client_status == "running"
        });
        let check = instance.checks.iter_mut().find(|it| it.status.is_critical());
        failing.extend(allocation.zip(check).map(|(it, check)| (it, instance.service.port, check)));
    }
    let now = Utc::now().timestamp_nanos_opt().unwrap_or(0);
    failing.retain(|(allocation, ..)| now.saturating_sub(allocation.create_time) >= QUIET_START);
    // `max_by_key` takes the last of equals, and the status reports an allocation's first failing
    // check.
    let newest = failing.into_iter().rev().max_by_key(|(allocation, ..)| allocation.create_index);
    let Some((allocation, service_port, check)) = newest else { return };
    // The address comes from Nomad, since a tenant can put any address in the catalog.
    let Ok(detail) = nomad.detail(allocation).await else { return };
    let mut addresses = (component.ports.iter())
        .filter_map(|port| Some((port.number, detail.address(port.name.as_str())?)));
    let finding = if let Some(probe) = probe_behind(component, check) {
        let Some((_, address)) = addresses.find(|it| Some(it.0) == probe.port()) else { return };
        ask(&probe.action, probe.timeout_seconds, address).await
    } else if check.name == "listening" {
        let Some((port, address)) = addresses.find(|it| it.1.port() == service_port) else {
            return;
        };
        ask(&ProbeAction::Tcp { port }, 1, address).await
    } else {
        return;
    };
    match finding {
        Finding::Cause(cause) => check.output = cause,
        Finding::Hint(hint) if check.output.is_empty() => check.output = hint,
        Finding::Hint(_) | Finding::Nothing => {}
    }
}

fn probe_behind(component: &Component, check: &Check) -> Option<Probe> {
    let (purpose, subject) = check.name.split_once(" of ")?;
    if purpose == "healthCheck" {
        let mut probes = component.ingresses.iter().filter_map(Ingress::probe);
        return probes.find(|(path, _)| path.as_str() == subject).map(|(_, probe)| probe);
    }
    let task = component.tasks.iter().find(|it| it.name.as_str() == subject)?;
    if purpose == "liveness" { task.liveness.clone() } else { task.readiness.clone() }
}

#[derive(Debug, PartialEq)]
enum Finding {
    /// Consul's check fails for this reason too.
    Cause(String),
    /// Consul's check goes further than this one, so its own output says more.
    Hint(String),
    Nothing,
}

async fn ask(action: &ProbeAction, timeout_seconds: u32, address: SocketAddr) -> Finding {
    let what = match action {
        ProbeAction::Http { path, .. } => {
            format!("HTTP GET {}", path.split('?').next().unwrap_or_default())
        }
        ProbeAction::Tcp { port } => format!("TCP port {port}"),
        ProbeAction::Grpc { port, .. } => format!("gRPC port {port}"),
        ProbeAction::Exec { .. } => return Finding::Nothing,
    };
    let wait = timeout_seconds.min(MAX_WAIT);
    let silence = format!("{what}: no answer within {wait} s");
    match timeout(Duration::from_secs(wait.into()), attempt(action, &what, address)).await {
        Ok(Ok(finding)) => finding,
        Ok(Err(error)) => Finding::Cause(format!("{what}: {}", root_cause(&*error))),
        Err(_) if wait < timeout_seconds => Finding::Hint(silence),
        Err(_) => Finding::Cause(silence),
    }
}

/// Only the status code of an answer is used, since all else in it is the app's own text.
async fn attempt(action: &ProbeAction, what: &str, address: SocketAddr) -> anyhow::Result<Finding> {
    let ProbeAction::Http { path, https, headers, .. } = action else {
        TcpStream::connect(address).await?;
        return Ok(match action {
            ProbeAction::Grpc { .. } => {
                Finding::Hint(format!("{what}: it is open, but does not answer SERVING"))
            }
            _ => Finding::Nothing,
        });
    };
    // Like the check, this dials an address that no certificate names.
    let client = Client::builder().tls_certs_only([]).tls_danger_accept_invalid_certs(true);
    let client = client.no_proxy().redirect(Policy::none()).build()?;
    let scheme = if *https { "https" } else { "http" };
    let path = path.strip_prefix('/').unwrap_or(path);
    let mut request = client.get(format!("{scheme}://{address}/{path}"));
    for (name, values) in headers {
        request = values.iter().fold(request, |request, value| request.header(name, value));
    }
    let status = request.send().await?.status();
    Ok(if status.is_success() {
        Finding::Nothing
    } else if status.is_redirection() {
        Finding::Hint(format!("{what}: {status}, to a page that fails"))
    } else {
        Finding::Cause(format!("{what}: {status}"))
    })
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use axum::http::StatusCode;
    use axum::response::Redirect;
    use axum::routing::get;
    use tokio::net::TcpListener;

    use super::*;

    fn http(path: &str) -> ProbeAction {
        ProbeAction::Http { port: 80, path: path.into(), https: false, headers: [].into() }
    }

    #[tokio::test]
    async fn a_probe_gives_its_status_line_and_neither_a_body_nor_a_redirects_target() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let app = Router::new()
            .route("/ok", get(async || "fine"))
            .route("/sick", get(async || (StatusCode::SERVICE_UNAVAILABLE, "hunter2")))
            .route("/moved", get(async || Redirect::temporary("/sick")));
        tokio::spawn(axum::serve(listener, app).into_future());

        assert_eq!(ask(&http("/ok"), 2, address).await, Finding::Nothing);
        assert_eq!(
            ask(&http("/sick?token=x"), 2, address).await,
            Finding::Cause("HTTP GET /sick: 503 Service Unavailable".into())
        );
        assert_eq!(
            ask(&http("/moved"), 2, address).await,
            Finding::Hint("HTTP GET /moved: 307 Temporary Redirect, to a page that fails".into())
        );
    }
}
