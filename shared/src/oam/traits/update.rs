//! KubeVela's `k8s-update-strategy`.

use crate::model::app::{Amount, UpdateStrategy};
use crate::oam::draft::Draft;
use crate::oam::object::Object;

pub(super) fn strategy(properties: &mut Object, draft: &mut Draft) {
    properties.skip(&["targetAPIVersion", "targetKind"]);
    let strategy = properties.nested("strategy", read);
    if draft.component.kind.is_batch() {
        properties.field.error("a task is run again, never updated; remove this trait");
    }
    draft.component.update = strategy.unwrap_or_default();
}

fn read(strategy: &mut Object) -> Option<UpdateStrategy> {
    let types = [("RollingUpdate", Some(false)), ("Recreate", Some(true)), ("OnDelete", None)];
    let recreate = strategy.get("type").and_then(|field| {
        let remedy = "OnDelete is Kubernetes-only; use RollingUpdate or Recreate";
        field.choice(&types)?.or_else(|| field.refuse(remedy))
    });
    if recreate == Some(true) {
        strategy.ignore(&["rollingStrategy"], "Recreate replaces every replica at once");
        return Some(UpdateStrategy::Recreate);
    }
    strategy.nested("rollingStrategy", rolling)
}

fn rolling(rolling: &mut Object) -> Option<UpdateStrategy> {
    const QUARTER: Amount = Amount::Percent(25);

    let surge = rolling.optional("maxSurge").unwrap_or(QUARTER);
    let unavailable = rolling.optional("maxUnavailable").unwrap_or(QUARTER);
    if rolling.number("partition", 0..=u32::MAX).is_some_and(|partition| partition > 0) {
        rolling.forbid(&["partition"], "use a `rollout` policy to update a part at a time");
    }
    if surge.is_zero() && unavailable.is_zero() {
        return rolling.field.refuse(
            "with both at zero, no instance could be replaced; raise maxSurge or maxUnavailable",
        );
    }
    Some(UpdateStrategy::Rolling { surge, unavailable })
}
