//! The writes of every replica's commits, in order, for what is not kept in the world.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::broadcast;

use crate::model::Write;

/// Commits that a reader may trail by: some seconds at the disk's best rate.
const CAPACITY: usize = 1024;

/// Sending fails only when nobody is listening.
pub struct Feed(broadcast::Sender<Option<Arc<[Write]>>>);

impl Default for Feed {
    fn default() -> Self {
        Self(broadcast::Sender::new(CAPACITY))
    }
}

impl Feed {
    pub fn publish(&self, writes: Vec<Write>) {
        let _ = self.0.send(Some(writes.into()));
    }

    /// Some commits were missed.
    pub fn interrupt(&self) {
        let _ = self.0.send(None);
    }

    /// The stream ends where it would have to skip a commit.
    pub fn subscribe(&self) -> BoxStream<'static, Arc<[Write]>> {
        stream::unfold(self.0.subscribe(), |mut feed| async {
            Some((feed.recv().await.ok()??, feed))
        })
        .boxed()
    }
}
