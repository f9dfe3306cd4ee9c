//! Checks that this node can run the firewall that keeps tenants apart.

use super::Finding;
use crate::model::settings::firewall::Settings;
use crate::node::firewall;

pub(super) async fn findings(settings: &Settings) -> Vec<Finding> {
    if settings.is_off() {
        let what = "it is turned off, so a container on this node can call every tenant's ports";
        return vec![Finding::Warning(what.to_owned())];
    }
    let lacks = firewall::lacks(settings).await;
    if lacks.is_empty() {
        return vec![Finding::Fine("this node can keep tenants apart".to_owned())];
    }
    // The agent's systemd unit may have a capability and a PATH that this command lacks.
    if !rustix::process::geteuid().is_root() {
        let what = "it is on if the agent has nft and CAP_NET_ADMIN, which only root can check";
        return vec![Finding::Unchecked(what.to_owned())];
    }
    lacks.into_iter().map(Finding::Warning).collect()
}
