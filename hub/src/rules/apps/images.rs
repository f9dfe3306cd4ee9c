//! Warns when an image's tag may have been pushed again, and the deploy does not pull it.

use std::collections::BTreeSet;

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::model::app::{Component, Image};
use nomadpaas_shared::oam::SourceMap;

use crate::model::{App, note};

/// A warning for each component that asks for the newest build of a tag, and that `new` leaves
/// running as it is. A task or a cron-task pulls at each run, and cannot be restarted.
pub(super) fn not_pulled(old: &App, new: &App, origins: &SourceMap) -> Vec<FieldNote> {
    let is_kept = |component: &&Component| {
        // Neither a new number of replicas nor a new route replaces an instance.
        old.spec.every_component().any(|it| {
            let (scale, ingresses) = (component.scale, component.ingresses.clone());
            Component { scale, ingresses, ..it.clone() } == **component
        })
    };
    let mut warnings = BTreeSet::new();
    for component in new.spec.every_component().filter(|it| !it.kind.is_batch()) {
        let images = component.tasks.iter().filter_map(|task| task.runtime.image());
        for Image { name: image, .. } in
            images.filter(|it| has_floating_tag(it) && is_kept(&component))
        {
            let (id, name) = (&new.id, &component.name);
            let warning = format!(
                "{name} is not restarted, so the old build still runs if {image} was pushed \
                 again; to roll out the newest, run `nomadpaas restart {id} --component {name}`"
            );
            warnings.insert((origins.component(name), warning));
        }
    }
    warnings.into_iter().map(|(location, warning)| note(location, warning)).collect()
}

/// Whether each new instance pulls the image, and may get another build. Nomad always pulls the
/// tag `latest`, which is also the tag of an image that names none.
fn has_floating_tag(Image { name, always_pull, .. }: &Image) -> bool {
    let name = name.as_str();
    let last_part = name.rsplit_once('/').map_or(name, |(_, last)| last);
    let is_latest = last_part.split_once(':').is_none_or(|(_, tag)| tag == "latest");
    !name.contains('@') && (*always_pull || is_latest)
}
