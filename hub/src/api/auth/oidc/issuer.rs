//! A small OpenID Connect provider on loopback.

use std::sync::{Arc, Mutex, MutexGuard};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize, PublicKeyComponents};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub struct Issuer {
    pub url: String,
    shown: Arc<Mutex<Shown>>,
}

#[derive(Default)]
pub struct Shown {
    pub keys: Vec<Value>,
    pub is_down: bool,
    pub fetches: usize,
}

impl Issuer {
    pub async fn start(keys: Vec<Value>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shown = Arc::new(Mutex::new(Shown { keys, ..Shown::default() }));
        let discovery = json!({"issuer": url, "jwks_uri": format!("{url}/keys")});
        let router = Router::new()
            .route("/.well-known/openid-configuration", get(async || Json(discovery)))
            .route("/keys", get(serve_keys))
            .with_state(Arc::clone(&shown));
        tokio::spawn(async { axum::serve(listener, router).await });
        Self { url, shown }
    }

    pub fn shown(&self) -> MutexGuard<'_, Shown> {
        self.shown.lock().unwrap()
    }
}

async fn serve_keys(State(shown): State<Arc<Mutex<Shown>>>) -> Result<Json<Value>, StatusCode> {
    let mut shown = shown.lock().unwrap();
    shown.fetches += 1;
    if shown.is_down { Err(StatusCode::BAD_GATEWAY) } else { Ok(Json(json!({"keys": shown.keys}))) }
}

/// Signs with RS256, without the library that the hub verifies with.
pub struct Signer {
    pub id: &'static str,
    pair: KeyPair,
}

impl Signer {
    pub fn new(id: &'static str) -> Self {
        Self { id, pair: KeyPair::generate(KeySize::Rsa2048).unwrap() }
    }

    pub fn jwk(&self) -> Value {
        let PublicKeyComponents::<Vec<u8>> { n, e } = self.pair.public_key().into();
        let (n, e) = (BASE64.encode(n), BASE64.encode(e));
        json!({"kty": "RSA", "use": "sig", "alg": "RS256", "kid": self.id, "n": n, "e": e})
    }

    pub fn sign(&self, claims: &Value) -> String {
        token(&json!({"alg": "RS256", "kid": self.id}), claims, |message| {
            let mut signature = vec![0; self.pair.public_modulus_len()];
            self.pair
                .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature)
                .unwrap();
            signature
        })
    }
}

pub fn token(header: &Value, claims: &Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let message = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
    format!("{message}.{}", BASE64.encode(sign(message.as_bytes())))
}
