//! The roll call: the wait after a restore or a rebuild, until the agents have said what was revoked.
//!
//! A backup has the API keys and the clusters of its day. While the roll call lasts, those keys are
//! suspended, no cluster is sent anything, and neither Git sources nor rollouts move.

use crate::model::trust::Singleton;
use crate::model::{About, Draft, EventKind, RollCall};

/// `is_rebuild` says that the whole store was lost, so the hub knows of no agent.
pub fn begin(draft: &mut Draft, is_rebuild: bool) {
    let began = draft.generation();
    draft.put(RollCall { id: Singleton, began, is_rebuild });
}

/// Ends the roll call. `absent` is how many clusters have not answered.
pub fn end(draft: &mut Draft, absent: usize) {
    let Some(roll_call) = draft.roll_call().cloned() else { return };
    draft.remove(&roll_call);
    let message = format!("ended the roll call, with {absent} clusters absent");
    draft.event(EventKind::HubRollCall, About::Hub, message);
}
