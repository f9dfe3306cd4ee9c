//! The API's socket, and its certificate.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use axum_server::{Handle, from_tcp};
use nomadpaas_shared::text;
use tokio::time::{sleep, timeout};

use super::Middleware;
use crate::model::settings::TlsFiles;

/// How long a connection may take to send a request's headers, or be idle before it.
const HEAD_DEADLINE: Duration = Duration::from_mins(2);

/// How long an answer may wait for a client that takes none of it. Past that, the kernel ends the
/// connection, which frees whatever is queued for it.
#[cfg(target_os = "linux")]
const WRITE_DEADLINE: Duration = Duration::from_mins(2);

/// How often the certificate's files are read again.
const RELOAD: Duration = Duration::from_secs(2);

pub struct Tls {
    files: TlsFiles,
    config: RustlsConfig,
    /// The certificate and the key as last read.
    pem: (Vec<u8>, Vec<u8>),
}

impl Tls {
    pub async fn load(files: TlsFiles) -> anyhow::Result<Self> {
        let pem = read(&files).await.with_context(|| cannot_load(&files))?;
        let config = RustlsConfig::from_pem(pem.0.clone(), pem.1.clone()).await;
        Ok(Self { config: config.with_context(|| cannot_load(&files))?, files, pem })
    }

    /// Serves a renewed certificate once both of its files are in place.
    async fn follow(mut self) -> Infallible {
        loop {
            sleep(RELOAD).await;
            let pem = read(&self.files).await.unwrap_or_default();
            if pem != self.pem {
                self.pem = pem.clone();
                match self.config.reload_from_pem(pem.0, pem.1).await {
                    Ok(()) => tracing::info!("serving the API with a new certificate"),
                    Err(error) => tracing::warn!("{}: {error}", cannot_load(&self.files)),
                }
            }
        }
    }
}

async fn read(TlsFiles { certificate, key }: &TlsFiles) -> io::Result<(Vec<u8>, Vec<u8>)> {
    let read = async |path| {
        let bytes = tokio::fs::read(path).await?;
        io::Result::Ok(text::decode(&bytes).map_err(io::Error::other)?.as_bytes().to_vec())
    };
    Ok((read(certificate).await?, read(key).await?))
}

fn cannot_load(TlsFiles { certificate, key }: &TlsFiles) -> String {
    format!("cannot load {} and {}", certificate.display(), key.display())
}

/// Serves the API until `stop` resolves, and the requests in flight for up to `grace` more.
pub async fn serve(
    listener: TcpListener,
    tls: Option<Tls>,
    middleware: &Arc<Middleware>,
    stop: impl Future<Output = ()>,
    grace: Duration,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    // Each connection inherits it.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&listener).set_tcp_user_timeout(Some(WRITE_DEADLINE))?;
    let handle = Handle::new();
    let mut server =
        from_tcp(listener)?.handle(handle.clone()).first_request_timeout(HEAD_DEADLINE);
    server.http_builder().http1().header_read_timeout(HEAD_DEADLINE);
    let router = super::router(super::routes(), middleware);
    let service = router.into_make_service_with_connect_info::<SocketAddr>();

    let serving = async {
        let Some(tls) = tls else { return server.serve(service).await };
        let server = server.acceptor(RustlsAcceptor::new(tls.config.clone()));
        tokio::select! {
            ended = server.serve(service) => ended,
            never = tls.follow() => match never {},
        }
    };
    let stopping = async {
        stop.await;
        handle.graceful_shutdown(Some(grace));
        pending::<Infallible>().await
    };
    let ended = tokio::select! {
        ended = serving => ended,
        never = stopping => match never {},
        never = Box::pin(middleware.run()) => match never {},
    };
    let _ = timeout(grace, middleware.flush()).await;
    ended
}
