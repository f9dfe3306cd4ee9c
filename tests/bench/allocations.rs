//! A stand-in for Nomad, which lists an allocation at the benchmark's backend for every tenant.
//!
//! The edge routes only to ports that Nomad gave an environment, and a real Nomad could not run
//! thousands of apps on the lab's one node.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use axum::extract::RawQuery;
use axum::routing::get;
use axum::{Json, Router};
use nomadpaas_lab::sandbox::TEST;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::time::sleep;

/// Returns its URL. The tenants are `t0`, `t1` and so on.
pub async fn serve(tenants: usize, backend: SocketAddr) -> Result<String> {
    let ports = json!([{"Label": "http", "Value": backend.port(), "HostIP": backend.ip()}]);
    let allocation = |index| {
        let resources = json!({"Shared": {"Ports": ports}});
        json!({"Namespace": format!("tenant-t{index}"), "AllocatedResources": resources})
    };
    let all: Value = (0..tenants).map(allocation).collect();
    let list = async move |RawQuery(query): RawQuery| {
        // The list never changes, so a query that waits for a change gets a late answer.
        if query.is_some_and(|it| it.contains("index=") && !it.contains("index=0")) {
            sleep(Duration::from_secs(20)).await;
        }
        Json(all)
    };
    let listener = TcpListener::bind((TEST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(
        axum::serve(listener, Router::new().route("/v1/allocations", get(list))).into_future(),
    );
    Ok(url)
}
