//! Allocations that Nomad lists as running although they have ended.
//!
//! A node reports an allocation's end only once. A server that is restored from an earlier snapshot
//! never hears of it again, and whatever waits for that allocation would wait for ever.

use chrono::{DateTime, TimeDelta, Utc};

use super::{Allocation, Scoped};

/// Most allocations stop within this time. A node is asked only about those that take longer.
const USUAL_STOP: TimeDelta = TimeDelta::seconds(30);

impl Scoped<'_> {
    /// Marks as complete those that their nodes show to have ended.
    pub(super) async fn mark_stale_as_complete(self, mut all: Vec<Allocation>) -> Vec<Allocation> {
        for it in all.iter_mut().filter(|it| it.is_active() && it.desired_status != "run") {
            if self.has_ended_on_node(&it.id, it.modify_time).await {
                "complete".clone_into(&mut it.client_status);
            }
        }
        all
    }

    /// Whether an allocation that was told to stop, and last changed at `modify_time`, has ended.
    ///
    /// Nomad has no call for a node's own view of an allocation. So this asks the node to collect
    /// it, which works only once it has ended, and then checks whether its files are gone.
    pub(super) async fn has_ended_on_node(self, id: &str, modify_time: i64) -> bool {
        if modify_time == 0 || Utc::now() - DateTime::from_timestamp_nanos(modify_time) < USUAL_STOP
        {
            return false;
        }
        drop(self.collect(id).await);
        let folder = self.get(["client", "fs", "stat", id]).query(&[("path", "/")]);
        folder.success().await.is_err_and(|error| {
            error.says("no such file or directory") || error.says("Unknown allocation")
        })
    }
}
