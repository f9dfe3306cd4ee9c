//! Requests that outlast a minute, behind the packaged configuration of each proxy.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::body::Bytes;
use axum::http::Request;
use futures_util::future::join_all;
use nomadpaas_lab::{self as lab, ClusterSpec};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::{HOST, start_app};
use crate::acme;
use crate::edge::{Proxy, route};

const RPC_HOST: &str = "rpc.acme.example";

/// Traefik's own limit is 60 s.
const SECONDS: usize = 65;

#[test]
fn a_steady_upload_and_a_grpc_stream_go_on_past_a_minute() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (node, app) = (aws.node(), start_app().await?);
        let proxies = [node.web(), node.caddy().await?.web];
        acme::create(&hub).await?;
        route(&hub, &aws, "shop", json!({"host": HOST}), &[app]).await?;
        route(&hub, &aws, "rpc", json!({"host": RPC_HOST, "protocol": "grpc"}), &[app]).await?;
        for web in proxies {
            Proxy { node, web }.answers(RPC_HOST, "/", 200).await?;
        }

        let outcomes = tokio::join!(join_all(proxies.map(upload)), join_all(proxies.map(stream)));

        assert!(outcomes.0.iter().chain(&outcomes.1).all(Result::is_ok), "{outcomes:?}");
        for name in ["web", "websecure"] {
            let loaded = node.traefik_api().get(&format!("/entrypoints/{name}")).await?;
            let timeouts = &loaded["transport"]["respondingTimeouts"];
            assert_eq!([&timeouts["readTimeout"], &timeouts["idleTimeout"]], ["24h0m0s", "3m0s"]);
        }
        Ok(())
    });
}

/// Sends a body at one byte a second.
async fn upload(proxy: SocketAddr) -> Result<()> {
    let mut socket = TcpStream::connect(proxy).await?;
    let head = format!(
        "POST /upload HTTP/1.1\r\nHost: {HOST}\r\nConnection: close\r\nContent-Length: {SECONDS}\r\n\r\n"
    );
    socket.write_all(head.as_bytes()).await?;
    for second in 0..SECONDS {
        sleep(Duration::from_secs(1)).await;
        socket.write_all(b".").await.with_context(|| format!("the upload, after {second} s"))?;
    }
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await?;
    ensure!(answer.contains(&format!("got {SECONDS} bytes")), "{answer}");
    Ok(())
}

/// Sends a message each second on one HTTP/2 stream, and reads its echo, as a gRPC client would.
async fn stream(proxy: SocketAddr) -> Result<()> {
    let (client, connection) = h2::client::handshake(TcpStream::connect(proxy).await?).await?;
    tokio::spawn(connection);
    let request = Request::post(format!("http://{RPC_HOST}/echo"))
        .header("content-type", "application/grpc")
        .body(())?;
    let (response, mut sender) = client.ready().await?.send_request(request, false)?;
    sender.send_data(Bytes::from_static(b"."), false)?;
    let mut echoes = response.await?.into_body();
    for second in 0..=SECONDS {
        let echo = echoes.data().await.transpose().map_err(anyhow::Error::from);
        let echo = echo.and_then(|echo| echo.context("it has ended"));
        echo.with_context(|| format!("the stream, after {second} s"))?;
        sleep(Duration::from_secs(1)).await;
        sender.send_data(Bytes::from_static(b"."), false)?;
    }
    Ok(())
}
