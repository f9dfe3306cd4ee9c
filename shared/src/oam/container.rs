//! The fields that describe one container or process.

use std::collections::BTreeMap;

use super::field::Field;
use super::object::Object;
use super::probe;
use super::quantity::{Cpu, Memory};
use crate::model::app::{
    Driver, Image, ImageName, Resources, Runtime, SecretRef, Task, Value, VariableName,
};
use crate::names::TaskName;

/// The task that a component's own properties describe.
pub(super) fn main(object: &mut Object, name: TaskName) -> Task {
    let drivers =
        [("docker", Driver::Docker), ("exec", Driver::Exec), ("raw_exec", Driver::RawExec)];
    let runtime = match object.choice("driver", &drivers) {
        None | Some(Driver::Docker) => return container(object, name),
        Some(Driver::Exec) => Runtime::Exec,
        Some(Driver::RawExec) => Runtime::RawExec,
    };
    let remedy = "a process has no image, so remove either this or `driver`";
    object.forbid(&["image", "imagePullPolicy", "imagePullSecrets"], remedy);
    let task = task(object, name, runtime);
    if task.command.first().is_none_or(String::is_empty) {
        object
            .field
            .at("cmd")
            .error("this driver needs a `cmd` that starts with the program to run");
    }
    task
}

/// A Docker task. Without a usable image there is an error, and the rest is still checked.
pub(super) fn container(object: &mut Object, name: TaskName) -> Task {
    let runtime = Runtime::Docker(image(object));
    task(object, name, runtime)
}

fn image(object: &mut Object) -> Image {
    let name = object.required("image").unwrap_or_else(ImageName::placeholder);
    let policies = [("Always", Some(true)), ("IfNotPresent", Some(false)), ("Never", None)];
    let always_pull = object.get("imagePullPolicy").and_then(|field| {
        field.choice(&policies)?.or_else(|| {
            field.warn("Nomad has no Never: it pulls an image that the node does not have");
            None
        })
    });
    let pull_secret = object.at_most("imagePullSecrets", 1).pop().and_then(Field::read);
    Image { name, always_pull: always_pull.unwrap_or(false), pull_secret }
}

fn task(object: &mut Object, name: TaskName, runtime: Runtime) -> Task {
    Task {
        command: object.or_default("cmd"),
        args: object.or_default("args"),
        env: object.get("env").map(env).unwrap_or_default(),
        resources: resources(object),
        readiness: object.get("readinessProbe").and_then(probe::readiness),
        liveness: object.get("livenessProbe").and_then(probe::liveness),
        ..Task::new(name, runtime)
    }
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

fn text(field: Field<'_>) -> Option<Value> {
    if field.is_null() { Some(Value::Text(String::new())) } else { field.read().map(Value::Text) }
}

fn variable(object: &mut Object) -> Option<(VariableName, Value)> {
    let name = object.required("name");
    let value = match (object.get("value"), object.get("valueFrom")) {
        (Some(value), Some(source)) if !value.node.is_empty() => {
            source.refuse("give either `value` or `valueFrom`")
        }
        (_, Some(source)) => source.object(value_from),
        (Some(value), None) => text(value),
        (None, None) => Some(Value::Text(String::new())),
    };
    name.zip(value)
}

fn value_from(source: &mut Object) -> Option<Value> {
    const UNSUPPORTED: [&str; 3] = ["configMapKeyRef", "fieldRef", "resourceFieldRef"];

    source.forbid(&UNSUPPORTED[..1], "give a `value`, or store it and use `secretKeyRef`");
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

fn resources(object: &mut Object) -> Resources {
    let mut resources = Resources::default();
    reserve(object, &mut resources);
    object.nested("limit", |limits| {
        limit(limits, &mut resources);
        Some(())
    });
    resources
}

/// Reads `cpu` and `memory` as what to reserve.
pub(super) fn reserve(object: &mut Object, resources: &mut Resources) {
    if let Some(Cpu(mhz)) = object.optional("cpu") {
        resources.cpu_mhz = mhz;
    }
    if let Some(Memory(megabytes)) = object.optional("memory") {
        resources.memory_mb = megabytes;
        resources.memory_max_mb = None;
    }
}

/// Reads `cpu` and `memory` as limits above what is reserved.
pub(super) fn limit(object: &mut Object, resources: &mut Resources) {
    if object.optional("cpu").is_some_and(|Cpu(mhz)| mhz != resources.cpu_mhz) {
        object.field.at("cpu").warn("this has no effect: Nomad lets a task use any idle CPU");
    }
    if let Some(Memory(megabytes)) = object.optional("memory") {
        let reserved = resources.memory_mb;
        if megabytes < reserved {
            let detail = format!("this is less than the {reserved}Mi reserved; lower `memory` too");
            object.field.at("memory").error(detail);
        }
        resources.memory_max_mb = (megabytes > reserved).then_some(megabytes);
    }
}
