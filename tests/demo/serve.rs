//! The web server of the `raw_exec` example, since no other is sure to be on the machine.

use std::env;

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::get;
use tokio::net::TcpListener;

/// Answers `/` with `$BODY` and `/healthz` with `ok`, as the container example does. It listens on
/// `$PORT` of the address that Nomad gave the task.
pub async fn run() -> Result<()> {
    let variable = |name| env::var(name).with_context(|| format!("read ${name}"));
    let body = variable("BODY")? + "\n";
    let address = (variable("NOMAD_IP_http")?, variable("PORT")?.parse::<u16>()?);
    let app =
        Router::new().route("/", get(async move || body)).route("/healthz", get(async || "ok\n"));
    Ok(axum::serve(TcpListener::bind(address).await?, app).await?)
}
