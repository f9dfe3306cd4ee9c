//! A server inside the test, for a proxy to send requests to.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::sandbox::network;

/// Answers with its name on one line and then the request's head, exactly as it arrived. A path
/// that ends in `/fail` gets 500, and an upgraded connection has its bytes echoed.
pub struct Backend {
    pub address: SocketAddr,
    is_unhealthy: Arc<AtomicBool>,
    _server: JoinSet<io::Result<()>>,
}

impl Backend {
    pub async fn start(name: &'static str) -> Result<Self> {
        let listener = TcpListener::bind((network::TEST, 0)).await?;
        let (address, is_unhealthy) = (listener.local_addr()?, Arc::new(AtomicBool::new(false)));
        let mut server = JoinSet::new();
        server.spawn(accept(listener, name, Arc::clone(&is_unhealthy)));
        Ok(Self { address, is_unhealthy, _server: server })
    }

    /// From now on `/healthz` fails.
    pub fn fail_health_check(&self) {
        self.is_unhealthy.store(true, Ordering::Relaxed);
    }
}

/// An instance in Consul's catalog, on a node that has no agent to run or undo its check.
#[derive(Clone)]
pub struct Registration {
    pub node: String,
    pub service: String,
    pub address: SocketAddr,
    pub tags: Vec<String>,
    pub status: &'static str,
}

impl Registration {
    pub fn new(service: &str, address: SocketAddr) -> Self {
        let (node, service) = ("external".to_owned(), service.to_owned());
        Self { node, service, address, tags: Vec::new(), status: "passing" }
    }

    fn id(&self) -> String {
        format!("{}-{}", self.service, self.address.port())
    }

    /// The body for `/catalog/register`.
    pub fn register(&self) -> Value {
        let (id, address) = (self.id(), self.address);
        json!({
            "Node": self.node,
            "Address": address.ip(),
            "Service": {"ID": id, "Service": self.service, "Port": address.port(), "Tags": self.tags},
            "Check": {"CheckID": id, "Name": "ready", "ServiceID": id, "Status": self.status},
        })
    }

    /// The body for `/catalog/deregister`.
    pub fn deregister(&self) -> Value {
        json!({"Node": self.node, "ServiceID": self.id()})
    }
}

async fn accept(
    listener: TcpListener,
    name: &'static str,
    is_unhealthy: Arc<AtomicBool>,
) -> io::Result<()> {
    let mut connections = JoinSet::new();
    loop {
        connections.spawn(serve(listener.accept().await?.0, name, Arc::clone(&is_unhealthy)));
        while connections.try_join_next().is_some() {}
    }
}

async fn serve(stream: TcpStream, name: &str, is_unhealthy: Arc<AtomicBool>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        if head.to_ascii_lowercase().contains("upgrade: websocket") {
            let switch = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
            stream.write_all(switch.as_bytes()).await?;
            let (mut from, mut to) = tokio::io::split(stream);
            return tokio::io::copy(&mut from, &mut to).await.map(drop);
        }
        let path = head.split(' ').nth(1).unwrap_or_default();
        let fails =
            path.ends_with("/fail") || path == "/healthz" && is_unhealthy.load(Ordering::Relaxed);
        let (status, body) =
            (if fails { "500 Failed" } else { "200 OK" }, format!("{name}\n{head}"));
        let response = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(response.as_bytes()).await?;
    }
}
