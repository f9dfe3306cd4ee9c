//! The `failover` policy.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Lets the hub start the app on another cluster when its own has been lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failover {
    /// How long the cluster must have been offline.
    #[serde(with = "humantime_serde")]
    pub after: Duration,
}

impl Failover {
    /// The default for `after`. It outlasts a reboot and most network faults.
    pub const DEFAULT_GRACE: Duration = Duration::from_mins(5);

    /// The minimum for `after`. An agent may take 10 s to reconnect once the network is back.
    pub const MIN_GRACE: Duration = Duration::from_secs(15);
}
