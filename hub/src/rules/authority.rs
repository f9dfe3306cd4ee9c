//! Rotating and retiring the CAs that issue the certificates of agents.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use nomadpaas_shared::api::{AuthorityPatch, AuthorityView, Retirement};
use nomadpaas_shared::tls::{Epoch, Pin};

use super::members;
use super::recovery::recovery_data::RecoveryData;
use crate::model::{About, Draft, EventKind, Keys, Member, Refusal, Result, Trust, World};

/// Certificates count in whole seconds, and the last third of one is for renewing it.
const MIN_LIFETIME: Duration = Duration::from_secs(3);

const MAX_LIFETIME: Duration = Duration::from_hours(24 * 366);

pub fn view(world: &World, keys: &Keys) -> AuthorityView {
    let Trust { epoch, oldest, lifetime, .. } = *world.trust();
    let agents_behind = behind(world).count();
    AuthorityView {
        epoch,
        pin: keys.authority.anchor(epoch).pin.to_string(),
        oldest,
        lifetime,
        agents_current: members::active(world).count() - agents_behind,
        agents_behind,
    }
}

pub fn patch(draft: &mut Draft, &AuthorityPatch { lifetime }: &AuthorityPatch) -> Result<()> {
    if !(MIN_LIFETIME..=MAX_LIFETIME).contains(&lifetime) {
        return Err(Refusal::Invalid.at("/lifetime", "the lifetime must be from 3s to 366 days"));
    }
    if lifetime != draft.trust().lifetime {
        edit(draft, |trust| trust.lifetime = lifetime);
        let lifetime = humantime_serde::re::humantime::format_duration(lifetime);
        let message = format!("certificates now last {lifetime}");
        draft.event(EventKind::AuthorityUpdate, About::Hub, message);
    }
    Ok(())
}

/// Begins a new CA. Each agent then makes a new key as soon as it is connected.
pub fn rotate(draft: &mut Draft) {
    let epoch = draft.trust().epoch.next();
    edit(draft, |trust| trust.epoch = epoch);
    draft.event(EventKind::AuthorityRotate, About::Hub, format!("rotated to CA {epoch}"));
}

/// Retires every CA but the current one, and with them their join tokens.
pub fn retire(draft: &mut Draft, &Retirement { revoke_behind }: &Retirement) -> Result<()> {
    let Trust { epoch, oldest, .. } = *draft.trust();
    if epoch == Epoch::FIRST {
        return Err(Refusal::Conflict.because("there is no older CA to retire; rotate first"));
    }
    if oldest < epoch {
        let awaited = behind(draft).map(|member| member.current_key).collect();
        edit(draft, |trust| (trust.oldest, trust.awaited) = (epoch, awaited));
        let message = format!("retired the CAs before CA {epoch}");
        draft.event(EventKind::AuthorityRetire, About::Hub, message);
    }
    if revoke_behind {
        let behind: Vec<_> = behind(draft).cloned().collect();
        members::revoke_all(draft, &behind);
    }
    Ok(())
}

fn behind(world: &World) -> impl Iterator<Item = &Arc<Member>> {
    let epoch = world.trust().epoch;
    members::active(world).filter(move |member| member.epoch < epoch)
}

pub fn edit(draft: &mut Draft, change: impl FnOnce(&mut Trust)) {
    let mut trust = Trust::clone(&draft.trust());
    change(&mut trust);
    draft.put(trust);
}

/// Whether the list of awaited keys is complete. [`RecoveryData`] truncates a long one, and a key's
/// absence then proves nothing.
pub(super) fn is_complete(awaited: &BTreeSet<Pin>) -> bool {
    awaited.len() < RecoveryData::MAX_KEYS
}

/// Drops the replaced keys from the awaited ones. A list that may be truncated is left alone, since
/// a shorter one would look complete.
pub(super) fn stop_awaiting(draft: &mut Draft, is_replaced: impl Fn(&Pin) -> bool) {
    let known = draft.trust();
    if is_complete(&known.awaited) && known.awaited.iter().any(&is_replaced) {
        edit(draft, |trust| trust.awaited.retain(|key| !is_replaced(key)));
    }
}
