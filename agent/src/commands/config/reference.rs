//! Checks the manual's pages on the config file, and on the metrics that `metricsListen` serves.

use std::time::Duration;

use axum::http::StatusCode;
use clap::Args;
use nomadpaas_reference::config::ConfigFile;
use tokio::net::TcpSocket;

use super::Flags;
use crate::model::metrics;
use crate::node::metrics::Exporter;
use crate::store::status::StatusReporter;

#[test]
fn the_reference_page_of_the_config_file_is_current() {
    let file = ConfigFile {
        program: "agent",
        sources: &[
            "agent/src/commands/config.rs",
            "agent/src/model/budget.rs",
            "agent/src/model/settings/firewall.rs",
            "agent/src/model/settings/issuers.rs",
            "agent/src/model/settings/mod.rs",
            "shared/src/model/app/task.rs",
            "shared/src/translate/mesh.rs",
        ],
        flags: Flags::augment_args(clap::Command::new("run")),
        required: "dataDir = 'data'\nmesh = {proxy = 'builtin', image = 'consul:1'}",
        load: |file| {
            let file = nomadpaas_daemon::parse_toml(file).unwrap();
            format!("{:?}", Flags::default().resolve(file).unwrap())
        },
    };
    file.check();
}

#[tokio::test]
async fn the_reference_page_of_metrics_is_current() {
    // A socket that is bound but does not listen keeps a free port for the exporter.
    let reserved = TcpSocket::new_v4().unwrap();
    reserved.set_reuseaddr(true).unwrap();
    reserved.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = reserved.local_addr().unwrap();
    let exporter = Exporter::bind(Some(address)).await.unwrap();

    let answers = [StatusCode::OK, StatusCode::FORBIDDEN, StatusCode::BAD_GATEWAY].map(Some);
    for server in ["Caddy", "Consul", "Nomad", "Vault"] {
        for status in answers.into_iter().chain([None]) {
            metrics::count_call(server, status, Some(Duration::ZERO));
        }
    }
    metrics::count_event("resource.drift");

    let reporter = StatusReporter::new(false);
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let answer = tokio::select! {
        never = exporter.serve(&reporter) => match never {},
        answer = client.get(format!("http://{address}/metrics")).send() => answer.unwrap(),
    };
    nomadpaas_reference::metrics::check_agent(&answer.text().await.unwrap());
}
