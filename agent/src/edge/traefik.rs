//! Serves a [`Table`] through Traefik's file provider.

use std::path::Path;
use std::sync::Arc;

use nomadpaas_shared::edge::traefik::{Dynamic, entry};
use notify::RecommendedWatcher;
use secrecy::ExposeSecret;
use serde::Serialize;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use super::file;
use super::table::Table;

pub struct Traefik<'a> {
    path: &'a Path,
    bytes: Arc<Vec<u8>>,
    has_keys: bool,
    watcher: Option<RecommendedWatcher>,
    disturbed: Arc<Notify>,
}

impl<'a> Traefik<'a> {
    /// `disturbed` is signalled when someone changes or removes the file.
    pub fn new(path: &'a Path, disturbed: Arc<Notify>) -> Self {
        Self { path, bytes: Arc::default(), has_keys: false, watcher: None, disturbed }
    }

    /// `tagged` is what the tags of unmanaged services define.
    pub fn render(&mut self, table: &Table, tagged: Dynamic) {
        self.bytes = Arc::new(dynamic(table, tagged).to_file());
        self.has_keys = !table.certificates.is_empty();
    }

    /// Makes the file hold what was last rendered.
    pub async fn enforce(&mut self) -> anyhow::Result<()> {
        let (path, bytes) = (self.path.to_owned(), Arc::clone(&self.bytes));
        let mode = if self.has_keys { 0o640 } else { 0o644 };
        spawn_blocking(move || file::replace(&path, &bytes, mode)).await??;
        if self.watcher.is_none() {
            self.watcher = file::watch(self.path, Arc::clone(&self.disturbed)).ok();
        }
        Ok(())
    }
}

fn dynamic(table: &Table, mut dynamic: Dynamic) -> Dynamic {
    dynamic.reserve(&table.domains);
    for route in &table.routes {
        dynamic.add_route(route);
    }
    if !table.certificates.is_empty() {
        let inline = table
            .certificates
            .iter()
            .map(|it| InlineCertificate { cert_file: &it.chain, key_file: it.key.expose_secret() });
        dynamic.tls.insert("certificates".into(), entry(&inline.collect::<Vec<_>>()));
    }
    dynamic
}

/// Traefik takes PEM in place of a path, so a route and its certificate arrive in one rename.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct InlineCertificate<'a> {
    cert_file: &'a str,
    key_file: &'a str,
}
