//! Serves a [`Table`] through Traefik's file provider.

use std::path::Path;
use std::sync::Arc;

use nomadpaas_shared::edge::traefik::Dynamic;
use notify::RecommendedWatcher;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use super::file;
use super::table::Table;

pub struct Traefik<'a> {
    path: &'a Path,
    bytes: Arc<Vec<u8>>,
    watcher: Option<RecommendedWatcher>,
    disturbed: Arc<Notify>,
}

impl<'a> Traefik<'a> {
    /// `disturbed` is signalled when someone changes or removes the file.
    pub fn new(path: &'a Path, disturbed: Arc<Notify>) -> Self {
        Self { path, bytes: Arc::default(), watcher: None, disturbed }
    }

    pub fn render(&mut self, table: &Table) {
        self.bytes = Arc::new(dynamic(table).to_file());
    }

    /// Makes the file hold what was last rendered.
    pub async fn enforce(&mut self) -> anyhow::Result<()> {
        let (path, bytes) = (self.path.to_owned(), Arc::clone(&self.bytes));
        spawn_blocking(move || file::replace(&path, &bytes)).await??;
        if self.watcher.is_none() {
            self.watcher = file::watch(self.path, Arc::clone(&self.disturbed)).ok();
        }
        Ok(())
    }
}

fn dynamic(table: &Table) -> Dynamic {
    let mut dynamic = Dynamic::default();
    for route in &table.routes {
        dynamic.add_route(route);
    }
    for domain in &table.domains {
        dynamic.reserve(domain);
    }
    dynamic
}
