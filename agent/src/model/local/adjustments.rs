//! Scales and restarts: what a tenant changes in a running app without a deploy.
//!
//! They are applied to the components before planning. So they roll out as a deploy would, and are
//! never mistaken for drift.

use std::borrow::Cow;
use std::collections::BTreeMap;

use nomadpaas_shared::model::app::{Autoscale, Component, Scale};
use nomadpaas_shared::names::ComponentName;
use serde::{Deserialize, Serialize};

/// The restart count's key in a group's `Meta`, where a change makes Nomad replace allocations.
const RESTARTS_KEY: &str = "nomadpaas_restarts";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Adjustments {
    pins: BTreeMap<ComponentName, PinnedScale>,
    restarts: BTreeMap<ComponentName, u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct PinnedScale {
    replicas: u32,
    /// The scale in the app's document when the pin was made. A deploy that changes it ends the
    /// pin.
    over: Scale,
}

impl Adjustments {
    pub fn restart(&mut self, component: &Component) {
        *self.restarts.entry(component.name.clone()).or_default() += 1;
    }

    pub fn pin(&mut self, Component { name, scale, .. }: &Component, replicas: Option<u32>) {
        self.pins.remove(name);
        self.pins.extend(
            replicas.map(|replicas| (name.clone(), PinnedScale { replicas, over: *scale })),
        );
    }

    pub fn pinned(&self, component: &Component) -> Option<u32> {
        let pin = self.pins.get(&component.name)?;
        (component.kind.has_replicas() && pin.over == component.scale).then_some(pin.replicas)
    }

    /// Drops the pins and restart counts that `components` has outdated, so that they never return.
    pub fn retain_for(&mut self, components: &[Component]) {
        let named = |name: &ComponentName| components.iter().find(|it| it.name == *name);
        self.pins.retain(|name, pin| named(name).is_some_and(|it| it.scale == pin.over));
        self.restarts.retain(|name, _| named(name).is_some());
    }

    pub fn applied_to<'a>(&self, components: &'a [Component]) -> Cow<'a, [Component]> {
        if *self == Self::default() {
            return components.into();
        }
        components.iter().map(|component| self.adjust(component.clone())).collect()
    }

    fn adjust(&self, mut component: Component) -> Component {
        if let Some(replicas) = self.pinned(&component) {
            let auto = component.scale.auto;
            let auto = auto.map(|auto| Autoscale { min: replicas, max: replicas, ..auto });
            component.scale = Scale { replicas, auto };
        }
        if let Some(count) = self.restarts.get(&component.name)
            && !component.kind.is_batch()
        {
            component.metadata.labels.insert(RESTARTS_KEY.to_owned(), count.to_string());
        }
        component
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::components;

    fn web(image: &str, scaler: &str) -> Vec<Component> {
        components(&format!(
            "{{name: web, type: worker, properties: {{image: '{image}'}}, \
             traits: [{{type: scaler, properties: {{{scaler}}}}}]}}"
        ))
    }

    #[test]
    fn a_scale_outlasts_a_new_image_and_ends_for_good_with_a_new_scaler() {
        let mut adjustments = Adjustments::default();
        adjustments.pin(&web("a:1", "replicas: 2")[0], Some(5));
        for (image, scaler, replicas) in
            [("a:2", "replicas: 2", 5), ("a:2", "replicas: 3", 3), ("a:2", "replicas: 2", 2)]
        {
            let revision = web(image, scaler);
            assert_eq!(adjustments.applied_to(&revision)[0].scale.replicas, replicas);
            adjustments.retain_for(&revision);
        }
    }

    #[test]
    fn a_scale_leaves_the_autoscaler_no_room_until_it_is_reset() {
        let (mut adjustments, revision) = (Adjustments::default(), web("a:1", "min: 2, max: 4"));
        adjustments.pin(&revision[0], Some(3));
        let auto = adjustments.applied_to(&revision)[0].scale.auto.unwrap();
        assert_eq!((auto.min, auto.max), (3, 3));
        adjustments.pin(&revision[0], None);
        assert_eq!(adjustments.applied_to(&revision), revision);
    }

    #[test]
    fn each_restart_changes_the_component_but_never_a_task_of_its_name() {
        let (mut adjustments, revision) = (Adjustments::default(), web("a:1", "replicas: 1"));
        adjustments.restart(&revision[0]);
        let first = adjustments.applied_to(&revision);
        adjustments.restart(&revision[0]);
        assert!(first != revision && first != adjustments.applied_to(&revision));

        let task = components("{name: web, type: task, properties: {image: 'a:1'}}");
        assert_eq!(adjustments.applied_to(&task), task);
    }
}
