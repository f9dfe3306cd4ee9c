use axum::Router;
use axum::http::{StatusCode, Uri};
use nomadpaas_daemon::Sources;
use tokio::net::{TcpListener, TcpSocket};

use super::*;
use crate::clients::{Consul, Nomad, Vault};
use crate::model::settings::Access;

const SERVERS: [&str; 3] = ["Nomad", "Consul", "Vault"];

/// What `doctor` prints and its closing error, when all three servers are at `address`.
async fn doctor(address: &str, token: Option<&str>) -> (String, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, token.unwrap_or_default()).unwrap();
    let token_file = token.map(|_| file.path().display().to_string());
    let access = Access { address: Some(address.into()), token_file, ..Access::default() };
    let sources = &mut Sources::default();
    let clients = (
        Nomad::new(&access, sources).unwrap().into(),
        Consul::new(&access, sources).unwrap().into(),
        Some(Vault::new(&access, sources).unwrap()),
    );
    let report = check_servers(&clients, Role::Writer, &"aws".parse().unwrap()).await;
    (report.to_string(), report.failure(Role::Writer).unwrap())
}

/// Runs `doctor` against a plain HTTP server that answers each path with `answer`.
async fn doctor_against(
    scheme: &str,
    token: Option<&str>,
    answer: fn(&str) -> (u16, &'static str),
) -> (String, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("{scheme}://{}", listener.local_addr().unwrap());
    let router = Router::new().fallback(async move |uri: Uri| {
        let (status, body) = answer(uri.path());
        (StatusCode::from_u16(status).unwrap(), body)
    });
    tokio::select! {
        ended = axum::serve(listener, router) => panic!("{ended:?}"),
        outcome = Box::pin(doctor(&address, token)) => outcome,
    }
}

#[tokio::test]
async fn an_absent_server_is_reported_with_its_address_and_no_token_is_blamed() {
    // The port is bound and does not listen, so it refuses connections.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let (printed, error) = doctor(&format!("http://ada:hunter2@{address}"), None).await;
    for (table, variable) in
        [("nomad", "NOMAD_ADDR"), ("consul", "CONSUL_HTTP_ADDR"), ("vault", "VAULT_ADDR")]
    {
        assert!(printed.contains(&format!("Tried {address}, from {table}.address")), "{printed}");
        assert!(printed.contains(&format!("set {variable}")), "{printed}");
    }
    assert!(error.starts_with("cannot connect to Consul, Nomad and Vault;"), "{error}");
    let all = (printed + &error).to_lowercase();
    assert!(!all.contains("token") && !all.contains("hunter2"), "{all}");
}

#[tokio::test]
async fn a_mismatch_of_http_and_https_is_a_tls_failure_in_both_directions() {
    let answer = |_: &str| (400, "Client sent an HTTP request to an HTTPS server.");
    for scheme in ["https", "http"] {
        let (printed, error) = doctor_against(scheme, None, answer).await;
        for server in SERVERS {
            assert!(printed.contains(&format!("{}_CACERT", server.to_uppercase())), "{printed}");
        }
        assert!(error.starts_with("TLS to ") && error.lines().count() == 1, "{error}");
    }
}

#[tokio::test]
async fn a_missing_token_is_told_from_a_rejected_one() {
    let deny = |_: &str| (403, r#"{"errors": ["permission denied"]}"#);
    let (printed, error) = doctor_against("http", None, deny).await;
    assert_eq!(printed.matches("none is set").count(), 3, "{printed}");
    assert!(error.starts_with("no token is set for") && error.lines().count() == 1, "{error}");

    let (printed, error) = doctor_against("http", Some("hunter2"), deny).await;
    assert_eq!(printed.matches("MISSING  a valid token").count(), 3, "{printed}");
    assert!(printed.contains("Vault answered permission denied\n"), "{printed}");
    assert!(printed.contains("(consul.tokenFile)") && !printed.contains("hunter2"), "{printed}");
    assert_eq!(error, "Consul, Nomad and Vault rejected the token; use a valid one");
}

#[tokio::test]
async fn a_valid_token_without_rights_is_told_which_to_add() {
    let (printed, error) = doctor_against("http", Some("weak"), |path| match path {
        "/v1/acl/token/self" => (200, r#"{"Name": "weak", "Type": "client", "Global": false}"#),
        "/v1/sys/capabilities-self" => (200, r#"{"data": {}}"#),
        _ => (403, "Permission denied"),
    })
    .await;
    assert!(printed.contains(r#"node { policy = "read" }"#), "{printed}");
    assert!(printed.contains("this cannot be checked until Nomad passes"), "{printed}");
    assert!(error.starts_with("the token for Consul and Nomad lacks rights"), "{error}");
}

#[tokio::test]
async fn a_server_that_answers_but_cannot_serve_is_not_blamed_on_the_address_or_the_token() {
    let (printed, error) = doctor_against("http", None, |_| (500, "No cluster leader")).await;
    assert!(printed.contains("Check that Nomad has a leader"), "{printed}");
    assert!(error.contains("cannot serve requests") && error.lines().count() == 1, "{error}");

    let (printed, _) = doctor_against("http", None, |_| (404, "Not Found")).await;
    assert!(printed.contains("If that is not Consul's HTTP API"), "{printed}");
}
