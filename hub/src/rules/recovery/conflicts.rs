//! Reports hosts and domains that have two owners after a recovery.
//!
//! A restored hub can give away a name that a lost change had taken. Both owners may be serving by
//! then, so both are kept. On a cluster that has both, the edge gives the route to the newer
//! revision. The hub refuses any change to either that does not give the name up.

use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::oam::SourceMap;
use tracing::Level;

use crate::model::{Draft, EventKind, Result, World};
use crate::rules::hosts;

/// Logs an event for each of `recovered` that the hub would refuse if it were submitted now.
///
/// Call it after all of an agent's intents are merged, since a name that changed hands has two
/// owners midway.
pub fn report(draft: &mut Draft, recovered: &[ObjectKey]) {
    for key in recovered {
        if let Err(conflict) = check(draft, key) {
            draft.log.push((Level::WARN, format!("{key} was recovered, but {conflict}")));
            let message = format!(
                "it was recovered, but {conflict}. Where two apps on a cluster have one route, the \
                 newer revision serves it; change or delete one of the two"
            );
            draft.event(EventKind::HubConflict, key, message);
        }
    }
}

fn check(world: &World, key: &ObjectKey) -> Result<()> {
    let Some(owner) = world.live_tenant(key.tenant()) else { return Ok(()) };
    match key {
        ObjectKey::Tenant(_) => hosts::check_domain(world, &owner.tenant),
        ObjectKey::App(id) => world.live_app(id).map_or(Ok(()), |app| {
            hosts::check_app(world, &owner.tenant, app, &SourceMap::default())
        }),
        ObjectKey::Certificate(_) | ObjectKey::Secret(_) => Ok(()),
    }
}
