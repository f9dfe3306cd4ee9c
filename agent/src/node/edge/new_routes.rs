//! Remembers which routes are new: they have not yet had a passing instance.
//!
//! Such a route waits while something else serves its requests: an unmanaged service, or a route
//! with a shorter path. Once it has been served it never falls back, because an app that is down
//! must answer 503 and not hand its visitors to another. The catalog cannot tell "not yet" from
//! "no longer", so each node remembers.

use std::collections::BTreeSet;

use nomadpaas_shared::format::Stored;
use serde::{Deserialize, Serialize};

/// Routes, each by its Traefik rule.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RouteRules(pub BTreeSet<String>);

impl Stored for RouteRules {}
