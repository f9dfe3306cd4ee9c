//! The traits that set how many replicas run.

use std::ops::RangeInclusive;

use crate::model::app::{Autoscale, Kind};
use crate::oam::component::Draft;
use crate::oam::object::Object;

/// Enough for any one cluster, and few enough that a slip of the finger does not swamp it.
pub(in crate::oam) const REPLICAS: RangeInclusive<u32> = 0..=1000;

/// A task may use more than it reserves, so a target may be above 100.
const PERCENT: RangeInclusive<u32> = 1..=1000;

pub(super) fn scaler(properties: &mut Object, draft: &mut Draft) -> Option<()> {
    let replicas = properties.number("replicas", REPLICAS);
    let (min, max) = (properties.number("min", REPLICAS), properties.number("max", REPLICAS));
    let cpu_percent = properties.number("cpuUtil", PERCENT);
    let memory_percent = properties.number("memoryUtil", PERCENT);
    if let Some(max) = max {
        let (min, cpu_percent) = (min.unwrap_or(1), cpu_percent.unwrap_or(70));
        autoscale(properties, draft, Autoscale { min, max, cpu_percent, memory_percent })?;
        if let Some(replicas) = replicas.filter(|replicas| !(min..=max).contains(replicas)) {
            let detail = format!("{replicas} is outside the range of {min} to {max}; change one");
            return properties.field.at("replicas").refuse(detail);
        }
    } else if min.or(cpu_percent).or(memory_percent).is_some() {
        properties.require("max");
    }
    if draft.component.kind == Kind::Daemon {
        return properties.field.refuse("a daemon runs once on every node; remove this trait");
    }
    let scale = &mut draft.component.scale;
    let replicas = replicas.unwrap_or(scale.replicas);
    scale.replicas = scale.auto.map_or(replicas, |auto| replicas.clamp(auto.min, auto.max));
    Some(())
}

fn autoscale(properties: &Object, draft: &mut Draft, auto: Autoscale) -> Option<()> {
    let Autoscale { min, max, .. } = auto;
    let kind = &draft.component.kind;
    if kind.is_batch() || *kind == Kind::Daemon {
        let kind = kind.name();
        return properties
            .field
            .refuse(format_args!("a {kind} cannot autoscale; remove the range"));
    }
    if min > max {
        return properties
            .field
            .at("min")
            .refuse(format_args!("min {min} is above max {max}; swap them"));
    }
    let scale = &mut draft.component.scale;
    scale.replicas = scale.replicas.clamp(min, max);
    scale.auto = Some(auto);
    Some(())
}
