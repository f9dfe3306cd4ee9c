//! The fields that describe one container or process.

use std::collections::BTreeMap;

use super::field::Field;
use super::object::Object;
use super::probe;
use super::quantity::{Cpu, Memory};
use crate::model::app::{
    Driver, Image, ImageName, Resources, Runtime, SecretRef, Stop, Task, Value, VariableName,
};
use crate::names::{ComponentName, TaskName};

/// The task that a component's own properties describe.
pub(super) fn main(object: &mut Object, name: TaskName) -> Task {
    let drivers =
        [("docker", Driver::Docker), ("exec", Driver::Exec), ("raw_exec", Driver::RawExec)];
    let runtime = match object.choice("driver", &drivers) {
        None | Some(Driver::Docker) => return container(object, Some(name)),
        Some(Driver::Exec) => Runtime::Exec,
        Some(Driver::RawExec) => Runtime::RawExec,
    };
    for key in ["image", "imagePullPolicy", "imagePullSecrets"] {
        if let Some(field) = object.non_empty(key) {
            field.error("a plain process has no image; remove either this or `driver`");
        }
    }
    task(object, name, runtime)
}

/// Reads a Docker task. A bad name or image gets a placeholder, so the rest is still checked.
pub(super) fn container(object: &mut Object, name: Option<TaskName>) -> Task {
    let runtime = Runtime::Docker(image(object));
    task(object, name.unwrap_or_else(|| ComponentName::placeholder().into()), runtime)
}

fn image(object: &mut Object) -> Image {
    let name = object.required("image").unwrap_or_else(ImageName::placeholder);
    let policies = [("Always", Some(true)), ("IfNotPresent", Some(false)), ("Never", None)];
    let always_pull = object.get("imagePullPolicy").and_then(|field| {
        field.choice(&policies)?.or_else(|| {
            field.warn("Nomad has no Never policy: it pulls an image that the node does not have");
            None
        })
    });
    let pull_secret = object.at_most("imagePullSecrets", 1).pop().and_then(|field| {
        // KubeVela lists names, and Kubernetes maps with a `name`.
        if field.is_map() { field.object(|it| it.required("name")) } else { field.read() }
    });
    Image { name, always_pull: always_pull.unwrap_or(false), pull_secret }
}

fn task(object: &mut Object, name: TaskName, runtime: Runtime) -> Task {
    Task {
        command: object.or_default("cmd"),
        args: object.or_default("args"),
        env: object.get("env").map(env).unwrap_or_default(),
        resources: own_resources(object),
        readiness: probe::at(object, "readinessProbe", probe::READINESS_PERIOD_SECONDS),
        liveness: probe::at(object, "livenessProbe", probe::PERIOD_SECONDS),
        stop: stop(object),
        ..Task::new(name, runtime)
    }
}

pub(super) fn stop(object: &mut Object) -> Stop {
    const GRACE: &str = "terminationGracePeriodSeconds";
    const MAX_GRACE_SECONDS: u32 = 24 * 60 * 60;
    const LIMIT: u32 = Stop::NOMAD_LIMIT_SECONDS;

    let grace_seconds = object
        .warn_if_null(GRACE)
        .and_then(|field| field.strict_if_new(|it| it.number(0..=MAX_GRACE_SECONDS)));
    if let Some(seconds) = grace_seconds.filter(|seconds| *seconds > LIMIT) {
        object.field.at(GRACE).warn(format_args!(
            "Nomad kills the container after {LIMIT} s unless the cluster's operator has raised \
             `max_kill_timeout` in its clients' configuration; it must be at least {seconds}s"
        ));
    }
    let signal = object
        .warn_if_empty("stopSignal")
        .and_then(|field| field.strict_if_new(|it| it.convert(it.text()?)));
    Stop { grace_seconds, signal }
}

/// Removes the probes of a task that runs to completion, and warns if it had any.
pub(super) fn drop_probes(object: &mut Object, task: &mut Task) {
    object.ignore(&["readinessProbe", "livenessProbe"], "the exit code is what counts here");
    (task.readiness, task.liveness) = (None, None);
}

/// A map of names to values, or Kubernetes' list of `name` and `value`.
pub(super) fn env(field: Field<'_>) -> BTreeMap<VariableName, Value> {
    if field.is_map() {
        let entries = field.entries().into_iter();
        return entries.filter_map(|(name, value)| value.convert(name).zip(text(value))).collect();
    }
    let mut env = BTreeMap::new();
    for item in field.items() {
        if !item.is_map() {
            // What stands here is likely `NAME=value`, and the value may be a secret.
            item.error("write each variable as {name: NAME, value: VALUE}, or `env` as a map");
        } else if let Some((name, value)) = item.object(variable)
            && env.insert(name, value).is_some()
        {
            item.warn("this variable is set twice; the last value is used");
        }
    }
    env
}

/// A value that is left out is empty, as in Kubernetes.
pub(super) fn text(field: Field<'_>) -> Option<Value> {
    Some(Value::Text(if field.is_null() { "" } else { field.text()? }.into()))
}

fn variable(object: &mut Object) -> Option<(VariableName, Value)> {
    let name = object.required("name");
    let value = match (object.get("value"), object.get("valueFrom")) {
        (Some(value), Some(source)) if !value.node.is_empty() => {
            source.refuse("give either `value` or `valueFrom`")
        }
        (_, Some(source)) => source.object(value_from),
        (Some(value), None) => text(value),
        (None, None) => Some(Value::Text("".into())),
    };
    name.zip(value)
}

fn value_from(source: &mut Object) -> Option<Value> {
    const UNSUPPORTED: [&str; 3] = ["configMapKeyRef", "fieldRef", "resourceFieldRef"];

    source.forbid(
        &UNSUPPORTED[..1],
        "give a `value`, use `mountToEnv` on a `storage` trait's `configMap`, or store it and use \
         `secretKeyRef`",
    );
    source.forbid(&UNSUPPORTED[1..], "read Nomad's own variables, such as NOMAD_ALLOC_NAME");
    if UNSUPPORTED.iter().any(|key| source.field.node.get(key).is_some_and(|it| !it.is_empty())) {
        source.skip(&["secretKeyRef"]);
        return None;
    }
    source.require("secretKeyRef")?.object(|secret| {
        let (path, key) = (secret.required("name"), secret.required("key"));
        Some(Value::Secret(SecretRef { path: path?, key: key? }))
    })
}

fn own_resources(object: &mut Object) -> Resources {
    let limits =
        object.get("limit").and_then(|limits| limits.object(|it| Some(ResourceAmounts::read(it))));
    ResourceAmounts::read(object).with_limits(limits, Resources::default())
}

/// The `cpu` and `memory` of one map.
#[derive(Clone, Copy)]
pub(super) struct ResourceAmounts<'a> {
    field: Field<'a>,
    cpu: Option<Cpu>,
    memory: Option<Memory>,
}

impl<'a> ResourceAmounts<'a> {
    pub fn read(object: &mut Object<'a>) -> Self {
        Self { field: object.field, cpu: object.optional("cpu"), memory: object.optional("memory") }
    }

    /// Combines these requests with `limits`. As in Kubernetes, a request defaults to its limit.
    pub fn with_limits(self, limits: Option<Self>, otherwise: Resources) -> Resources {
        let limits = limits.unwrap_or(self);
        let cpu_mhz = self.cpu.or(limits.cpu).map_or(otherwise.cpu_mhz, |Cpu(mhz)| mhz);
        if limits.cpu.is_some_and(|Cpu(mhz)| mhz != cpu_mhz) {
            limits.field.at("cpu").warn("this has no effect: Nomad lets a task use any idle CPU");
        }
        let Some(Memory(memory_mb)) = self.memory.or(limits.memory) else {
            return Resources { cpu_mhz, ..otherwise };
        };
        let limit = limits.memory.map_or(memory_mb, |Memory(limit)| limit);
        if limit < memory_mb {
            let detail = format!("this is less than the {memory_mb}Mi reserved; raise it");
            limits.field.at("memory").error(detail);
        } else if limit > memory_mb {
            limits.field.at("memory").warn(format_args!(
                "unless the cluster has memory oversubscription on, Nomad kills the container at \
                 the {memory_mb}Mi reserved; to be sure of {limit}Mi, reserve that much"
            ));
        }
        Resources { cpu_mhz, memory_mb, memory_max_mb: (limit > memory_mb).then_some(limit) }
    }
}
