//! Answers HTTP-01 challenges, whichever node of whichever cluster placed the order.
//!
//! The answer is the token and the account's thumbprint. Only a holder of the account's key can
//! make use of it, so there is no need to know which tokens are expected.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::clients::acme;
use crate::store::data_dir;
use crate::store::identity::Identity;

/// The file that remembers the port, so that a restart of the agent changes no proxy's routes.
const PORT_FILE: &str = "challenge.port";

/// RFC 8555 asks for 128 bits or more. Authorities use 256, which take 43 characters.
const TOKEN_LENGTH: std::ops::RangeInclusive<usize> = 22..=256;

pub async fn bind(data_dir: &std::path::Path) -> anyhow::Result<TcpListener> {
    let file = data_dir.join(PORT_FILE);
    let last = data_dir::read(&file)?.and_then(|text| str::from_utf8(&text).ok()?.parse().ok());
    let choices = [last.unwrap_or(0), 0].map(|it| SocketAddr::from((Ipv4Addr::LOCALHOST, it)));
    let listener =
        TcpListener::bind(&choices[..]).await.context("cannot listen for ACME challenges")?;
    let port = listener.local_addr()?.port();
    if last != Some(port) {
        data_dir::write_async(&file, port.to_string().into()).await?;
    }
    Ok(listener)
}

pub async fn serve(listener: TcpListener, identity: &Identity) -> io::Result<()> {
    let mut rotations = identity.rotated.follow();
    let current = || acme::thumbprint(&identity.acme_key());
    let (update, thumbprint) = watch::channel(current());
    let follow = async {
        loop {
            rotations.next().await;
            update.send_replace(current());
        }
    };
    let respond = async move |Path(token): Path<String>| {
        answer(&token, &thumbprint.borrow()).ok_or(StatusCode::NOT_FOUND)
    };
    let router = Router::new().route("/.well-known/acme-challenge/{token}", get(respond));
    tokio::select! {
            ended = axum::serve(listener, router).into_future() => ended,
            never = follow => never,
    }
}

/// The token is echoed under a tenant's host, so it must be nothing but base64url.
fn answer(token: &str, thumbprint: &str) -> Option<String> {
    let is_base64url = token.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'_'));
    (is_base64url && TOKEN_LENGTH.contains(&token.len())).then(|| format!("{token}.{thumbprint}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_certificate_challenge_is_answered() {
        let token = "aZ09-_".repeat(7);
        assert_eq!(answer(&token, "print"), Some(format!("{token}.print")));
        for token in ["short", &format!("<b>{token}"), &format!("{token}="), &token.repeat(7)] {
            assert_eq!(answer(token, "print"), None, "{token}");
        }
    }
}
