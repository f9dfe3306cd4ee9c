//! Says which hosts a deploy takes from services that the platform does not manage.

use std::collections::BTreeSet;

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::hosts;
use nomadpaas_shared::model::status::UnmanagedHost;

use super::View;
use crate::model::{App, World, remark};

impl View<'_> {
    /// The view's world has the deploy of `app`, and `before` does not.
    pub fn takeovers(self, before: &World, app: &App) -> Vec<FieldNote> {
        let (placement, mut notes) = (self.world.placement(app).settled(), BTreeSet::new());
        for name in placement.clusters() {
            let writer = self.world.clusters.get(name).and_then(|cluster| self.writer(cluster));
            let unmanaged = writer.map_or(&[][..], |it| &it.health.unmanaged_hosts);
            if unmanaged.is_empty() {
                continue;
            }
            let share = placement.share(name);
            let claims =
                share.iter().flat_map(|it| hosts::routes(std::slice::from_ref(it.component)));
            for claimed in claims.map(|claim| claim.host) {
                let was_claimed = || {
                    let mut apps = before.apps_of(&app.id.tenant);
                    apps.any(|old| {
                        before.placement(old).includes(name)
                            && old
                                .variants_in_use()
                                .flat_map(hosts::routes)
                                .any(|it| it.host == claimed)
                    })
                };
                let taken = unmanaged.iter().filter(|it| claimed.overlaps(&it.host));
                for UnmanagedHost { host, service } in taken.filter(|_| !was_claimed()) {
                    let host = if host.covers(claimed) { claimed } else { host };
                    notes.insert(format!(
                        "on {name}, this takes {host} from the unmanaged service {service:?} as \
                         soon as the app can serve it"
                    ));
                }
            }
        }
        notes.into_iter().map(remark).collect()
    }
}
