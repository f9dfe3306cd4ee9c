//! The traits that set how many replicas run.

use std::ops::RangeInclusive;

use crate::model::app::{Autoscale, Kind, Scale};
use crate::oam::draft::Draft;
use crate::oam::object::Object;

pub(in crate::oam) const REPLICAS: RangeInclusive<u32> = 0..=Scale::MAX_REPLICAS;

/// A task may use more than it reserves, so a target may be above 100.
const PERCENT: RangeInclusive<u32> = 1..=1000;

/// The CPU use that a `scaler` aims for by default. It leaves room for a burst while replicas
/// start.
const SCALER_CPU_PERCENT: u32 = 70;
/// The same for KubeVela's scaling traits, which keep KubeVela's own default.
const KUBEVELA_CPU_PERCENT: u32 = 50;

pub(super) fn scaler(properties: &mut Object, draft: &mut Draft) {
    let replicas = properties.number("replicas", REPLICAS);
    let (min, max) = (properties.number("min", REPLICAS), properties.number("max", REPLICAS));
    let cpu_percent = properties.number("cpuUtil", PERCENT);
    let memory_percent = properties.number("memoryUtil", PERCENT);
    if let Some(max) = max {
        let (min, cpu_percent) = (min.unwrap_or(1), cpu_percent.unwrap_or(SCALER_CPU_PERCENT));
        autoscale(properties, draft, Autoscale { min, max, cpu_percent, memory_percent });
        if let Some(replicas) = replicas.filter(|it| min <= max && !(min..=max).contains(it)) {
            let detail = format!("{replicas} is outside the range of {min} to {max}; change one");
            return properties.field.at("replicas").error(detail);
        }
    } else if min.or(cpu_percent).or(memory_percent).is_some() {
        properties.require("max");
    }
    if draft.component.kind == Kind::Daemon && max.is_none() {
        return properties.field.error("a daemon runs once on every node; remove this trait");
    }
    let scale = &mut draft.component.scale;
    let asked = replicas.unwrap_or(scale.replicas);
    scale.replicas = scale.auto.map_or(asked, |auto| asked.clamp(auto.min, auto.max));
    if let Some(Autoscale { min, max, .. }) = scale.auto.filter(|_| scale.replicas != asked) {
        properties.field.at("replicas").warn(format_args!(
            "an earlier trait autoscales from {min} to {max}, so this starts {}; change one of them",
            scale.replicas
        ));
    }
}

/// KubeVela's autoscaler for CPU alone.
pub(super) fn cpuscaler(properties: &mut Object, draft: &mut Draft) {
    let cpu_percent = properties.number("cpuUtil", PERCENT).unwrap_or(KUBEVELA_CPU_PERCENT);
    kubevela_autoscale(properties, draft, cpu_percent, None);
}

pub(super) fn hpa(properties: &mut Object, draft: &mut Draft) {
    let mut target = |key| properties.get(key)?.object(utilization);
    let (cpu_percent, memory_percent) =
        (target("cpu").unwrap_or(KUBEVELA_CPU_PERCENT), target("mem"));
    properties.forbid(&["podCustomMetrics"], "scale on `cpu` or `mem`");
    kubevela_autoscale(properties, draft, cpu_percent, memory_percent);
}

fn utilization(target: &mut Object) -> Option<u32> {
    let percent = target.get("value");
    if target.choice("type", &[("Utilization", false), ("AverageValue", true)]) == Some(true) {
        let remedy = "use Utilization, as a percentage of what is reserved";
        return target.field.at("type").refuse(format_args!("Nomad has no AverageValue; {remedy}"));
    }
    percent.map_or(Some(KUBEVELA_CPU_PERCENT), |percent| percent.number(PERCENT))
}

fn kubevela_autoscale(properties: &mut Object, draft: &mut Draft, cpu: u32, memory: Option<u32>) {
    properties.skip(&["targetAPIVersion", "targetKind"]);
    let min = properties.number("min", REPLICAS).unwrap_or(1);
    let max = properties.number("max", REPLICAS).unwrap_or(10);
    autoscale(properties, draft, Autoscale { min, max, cpu_percent: cpu, memory_percent: memory });
}

fn autoscale(properties: &Object, draft: &mut Draft, auto: Autoscale) {
    let Autoscale { min, max, .. } = auto;
    let kind = &draft.component.kind;
    if kind.is_batch() || *kind == Kind::Daemon {
        let kind = kind.name();
        return properties.field.error(format_args!("a {kind} cannot autoscale; remove the range"));
    }
    if max == 0 {
        return properties.field.at("max").error("nothing could run; write `replicas: 0` instead");
    }
    if min > max {
        return properties
            .field
            .at("min")
            .error(format_args!("min {min} is above max {max}; swap them"));
    }
    let scale = &mut draft.component.scale;
    if scale.replicas > max {
        properties.field.at("max").warn(format_args!(
            "an earlier trait asks for {} replicas, and this allows {max}; change one of them",
            scale.replicas
        ));
    }
    scale.replicas = scale.replicas.clamp(min, max);
    scale.auto = Some(auto);
}
