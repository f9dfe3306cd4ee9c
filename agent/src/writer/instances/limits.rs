//! Limits how many log streams and commands one agent serves at a time.

use nomadpaas_shared::wire::{Answer, Rejection};
use parking_lot::Mutex;
use uuid::Uuid;

/// Each may hold one of the 100 connections that Nomad allows an address, and one of the link's 100
/// streams.
const MAX_STREAMS: usize = 48;

const MAX_STREAMS_PER_TENANT: usize = 16;

/// The tenant of each open stream.
#[derive(Default)]
pub struct StreamLimits(Mutex<Vec<Uuid>>);

pub struct Permit<'a> {
    limits: &'a StreamLimits,
    tenant: Uuid,
}

impl StreamLimits {
    pub fn take(&self, tenant: Uuid) -> Answer<Permit<'_>> {
        let mut taken = self.0.lock();
        let (limit, whose) = if taken.len() >= MAX_STREAMS {
            (MAX_STREAMS, "in all")
        } else if taken.iter().filter(|it| **it == tenant).count() >= MAX_STREAMS_PER_TENANT {
            (MAX_STREAMS_PER_TENANT, "for this tenant")
        } else {
            taken.push(tenant);
            return Ok(Permit { limits: self, tenant });
        };
        Err(Rejection::Unavailable(format!(
            "{limit} log streams and commands are open {whose}, which is the limit; close one, or \
             try again later"
        )))
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut taken = self.limits.0.lock();
        if let Some(position) = taken.iter().position(|it| *it == self.tenant) {
            taken.swap_remove(position);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_tenant_cannot_take_every_seat_and_a_seat_comes_back() {
        let limits = StreamLimits::default();
        let all_of = |tenant| -> Vec<_> {
            std::iter::from_fn(|| limits.take(Uuid::from_u128(tenant)).ok()).collect()
        };
        let mut taken: Vec<_> = (1..=4).map(all_of).collect();
        assert_eq!(taken.iter().map(Vec::len).collect::<Vec<_>>(), [16, 16, 16, 0]);
        taken[0].pop();
        assert_eq!(all_of(4).len(), 1);
    }
}
