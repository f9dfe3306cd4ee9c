//! Which nodes have room for a job whose replicas must all run beside one volume.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use nomadpaas_shared::model::capacity::Compute;
use nomadpaas_shared::translate::Job;
use tokio::time::Instant;

use crate::clients::nomad::{JobKey, NodeUsage, Reservation};

/// A job that waits for its volume renews its reservation every few seconds, and has its
/// allocations within seconds of the last time. The limit frees the capacity of a job that was
/// never registered.
const LIFETIME: Duration = Duration::from_secs(30);

/// The capacity that jobs will use on their volumes' nodes, before Nomad has allocations to show
/// it.
///
/// It is kept only in memory. A new writer learns it again in its first pass over each app.
#[derive(Default)]
pub struct PendingReservations(BTreeMap<JobKey, PendingReservation>);

struct PendingReservation {
    node: String,
    demand: Compute,
    expires: Instant,
}

impl PendingReservations {
    pub fn renew(&mut self, job: &Job, node: &str, now: Instant) {
        self.0.retain(|_, reservation| reservation.expires > now);
        let (demand, expires) = (demand(job), now + LIFETIME);
        self.0.insert(key(job), PendingReservation { node: node.to_owned(), demand, expires });
    }

    /// The IDs of the nodes that have room for `job`, from the most free memory to the least. A job
    /// cannot leave its volume's node, so it goes where it has the most room to grow.
    pub fn rank(&self, job: &Job, nodes: BTreeMap<String, NodeUsage>, now: Instant) -> Vec<String> {
        let (own, demand) = (key(job), demand(job));
        let free = nodes.into_iter().map(|(id, NodeUsage { total, mut reserved })| {
            for (job, reservation) in
                self.0.iter().filter(|(_, it)| it.node == id && it.expires > now)
            {
                let taken = reserved.entry(job.clone()).or_default();
                *taken = taken.larger(reservation.demand);
            }
            // The job's present allocations are replaced.
            reserved.remove(&own);
            (id, total.less(reserved.into_values().sum()))
        });
        let mut free: Vec<_> = free.filter(|(_, free)| free.larger(demand) == *free).collect();
        free.sort_by_key(|(_, free)| Reverse((free.memory_mb, free.cpu_mhz)));
        free.into_iter().map(|(id, _)| id).collect()
    }
}

pub fn key(job: &Job) -> JobKey {
    (job.namespace.to_string(), job.id.to_string())
}

/// What all of the job's replicas reserve. One that is scaled to none still needs room for one.
pub fn demand(job: &Job) -> Compute {
    let mut replica = Reservation::default();
    for task in &job.group().tasks {
        let (cpu_mhz, memory_mb) = (task.resources.cpu.into(), task.resources.memory_mb.into());
        let lifecycle = task.lifecycle.as_ref().map(|it| (it.hook, it.sidecar));
        replica.add_task(lifecycle, Compute { cpu_mhz, memory_mb });
    }
    replica.total() * job.count().max(1)
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::translate::{self, Target};

    use super::*;
    use crate::model::fixtures::{components, shop};

    fn job(name: &str, memory: u32, traits: &str) -> Job {
        let yaml = format!(
            "{{name: {name}, type: worker, properties: {{image: a, memory: {memory}Mi}}, \
             traits: [{traits}]}}"
        );
        translate::job(&Target::new(&shop()), &components(&yaml)[0])
    }

    /// Two nodes of 1,000 MiB, with these jobs running on the first.
    fn nodes(running: &[&Job]) -> BTreeMap<String, NodeUsage> {
        let total = Compute { cpu_mhz: 1000, memory_mb: 1000 };
        let reserved = running.iter().map(|job| (key(job), demand(job))).collect();
        let empty = NodeUsage { total, ..NodeUsage::default() };
        [("a".to_owned(), NodeUsage { total, reserved }), ("b".to_owned(), empty)].into()
    }

    #[test]
    fn a_promise_takes_room_until_it_expires_and_is_not_counted_twice() {
        let (mut pending, now) = (PendingReservations::default(), Instant::now());
        let (first, small, large) = (job("one", 400, ""), job("two", 600, ""), job("two", 601, ""));
        pending.renew(&first, "a", now);
        assert_eq!(pending.rank(&large, nodes(&[]), now), ["b"]);
        assert_eq!(pending.rank(&small, nodes(&[&first]), now), ["b", "a"]);
        assert_eq!(pending.rank(&large, nodes(&[]), now + LIFETIME), ["a", "b"]);
    }

    #[test]
    fn a_job_does_not_stand_in_its_own_way() {
        let running = job("web", 900, "");
        assert_eq!(
            PendingReservations::default().rank(&running, nodes(&[&running]), Instant::now()),
            ["a", "b"]
        );
    }

    #[test]
    fn every_replica_counts_and_an_init_container_only_where_it_is_the_larger() {
        let traits = "{type: scaler, properties: {replicas: 3}}, {type: init-container, \
                      properties: {name: i, image: a, memory: 200Mi, appMountPath: /a, initMountPath: /a}}";
        assert_eq!(demand(&job("web", 300, traits)).memory_mb, 900);
        assert_eq!(demand(&job("web", 100, traits)).memory_mb, 600);
    }
}
