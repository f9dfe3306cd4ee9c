//! Tasks and their drivers' configuration.

use std::collections::BTreeMap;

use super::spec::{self, Config, DockerConfig, Lifecycle, Seconds};
use super::{Target, escape, secrets, storage};
use crate::model::app::{Component, Kind, Resources, Role, Signal, Stop, Task, Value};

/// The task's name in Nomad, which reserves `alloc`. No other name can have an underscore.
pub(super) fn name(task: &Task) -> String {
    match task.name.as_str() {
        "alloc" => "alloc_".to_owned(),
        name => name.to_owned(),
    }
}

pub(super) fn task(target: &Target, component: &Component, task: &Task) -> spec::Task {
    let storage::Mounts { volumes, binds, docker, mut templates } =
        storage::mounts(target, component, task);
    templates.extend(secrets::environment(target, task));
    let once = secrets::renders_once(task);
    for template in &mut templates {
        template.once = once;
    }

    let command = task.command.iter().map(|word| escape::hcl(word));
    let args = task.args.iter().map(|word| escape::hcl(word));
    let config = if let Some(image) = task.runtime.image() {
        Config::Docker(DockerConfig {
            image: image.name.clone(),
            force_pull: image.always_pull,
            auth: image.pull_secret.as_ref().map(|_| [secrets::registry_auth()]),
            entrypoint: command.collect(),
            args: args.collect(),
            extra_hosts: hosts(component),
            network_mode: None,
            volumes: binds,
            mount: docker,
        })
    } else {
        let mut words = command.chain(args);
        Config::Process { command: words.next().unwrap_or_default(), args: words.collect() }
    };

    let Resources { cpu_mhz, memory_mb, memory_max_mb } = task.resources;
    spec::Task {
        name: name(task),
        driver: task.runtime.driver(),
        lifecycle: lifecycle(task.role),
        config,
        env: environment(component, task),
        meta: stop_meta(&task.stop),
        kill_timeout: Seconds(task.stop.seconds()),
        kill_signal: task.stop.signal.clone(),
        resources: spec::Resources { cpu: cpu_mhz, memory_mb, memory_max_mb },
        volume_mounts: volumes,
        templates,
        vault: secrets::vault(target, task),
        consul: None,
        identities: Vec::from_iter(secrets::identity(target, task)),
        secrets: Vec::from_iter(secrets::login(target, task)),
    }
}

/// Nomad changes a task's signal and timeout in place, but a running task keeps those that it was
/// started with. A change of its metadata replaces the task, so what a file sets is repeated there.
fn stop_meta(stop: &Stop) -> BTreeMap<&'static str, String> {
    if *stop == Stop::default() {
        return BTreeMap::new();
    }
    let signal = stop.signal.as_ref().map_or("default", Signal::as_str);
    BTreeMap::from([("nomadpaas_stop", format!("{signal} {}s", stop.seconds()))])
}

fn lifecycle(role: Role) -> Option<Lifecycle> {
    match role {
        Role::Init => Some(Lifecycle { hook: "prestart", sidecar: false }),
        Role::Before => Some(Lifecycle { hook: "prestart", sidecar: true }),
        Role::Main => None,
        Role::After => Some(Lifecycle { hook: "poststart", sidecar: true }),
    }
}

fn environment(component: &Component, task: &Task) -> BTreeMap<String, String> {
    let given = task.env.iter().filter_map(|(name, value)| match value {
        Value::Text(text) => Some((name.to_string(), escape::substitution(text))),
        Value::Secret(_) | Value::Issued(_) => None,
    });
    // Unlike `NOMAD_PORT_`, this variable keeps the hyphens of the port's name.
    let port = component.ports.first().filter(|_| !component.is_containerized());
    let port = port.map(|port| ("PORT".to_owned(), format!("${{NOMAD_ALLOC_PORT_{}}}", port.name)));
    given.chain(port).collect()
}

/// The tasks share one hosts file, which any of them may write, so each has the whole list.
fn hosts(component: &Component) -> Vec<String> {
    let peers = component.tasks.iter().filter(|_| component.kind == Kind::ServiceGroup);
    let peers = peers.map(|task| format!("{}:127.0.0.1", task.name));
    peers.chain(component.host_aliases.iter().map(|(host, ip)| format!("{host}:{ip}"))).collect()
}
