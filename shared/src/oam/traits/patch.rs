//! The traits that change containers which the component already has.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use crate::model::app::{Label, Resources, VariableName};
use crate::names::Hostname;
use crate::oam::container::{self, ResourceAmounts};
use crate::oam::draft::Draft;
use crate::oam::field::Field;
use crate::oam::object::Object;
use crate::oam::{probe, protection};

pub(super) fn env(properties: &mut Object, draft: &mut Draft) {
    properties.each_or_itself("containers", |patch| {
        let env = patch.get("env").map(container::env).unwrap_or_default();
        let unset: BTreeSet<VariableName> = patch.or_default("unset");
        let replace = patch.or_default("replace");
        for task in draft.chosen_tasks(patch) {
            if replace {
                task.env.clear();
            }
            task.env.extend(env.clone());
            task.env.retain(|name, _| !unset.contains(name));
        }
    });
}

pub(super) fn command(properties: &mut Object, draft: &mut Draft) {
    properties.each_or_itself("containers", |patch| {
        let command: Option<Vec<String>> = patch.optional("command");
        let args: Option<Vec<String>> = patch.optional("args");
        let added: Vec<String> = patch.or_default("addArgs");
        let removed: BTreeSet<String> = patch.or_default("delArgs");
        if args.is_some() && !(added.is_empty() && removed.is_empty()) {
            patch.field.at("args").error("give either `args`, or `addArgs` and `delArgs`");
        }
        let task = match draft.chosen_tasks(patch) {
            [] => return,
            [task] => task,
            _ => return patch.field.error("say which service this is for with `containerName`"),
        };
        task.command = command.unwrap_or_else(|| std::mem::take(&mut task.command));
        task.args = args.unwrap_or_else(|| std::mem::take(&mut task.args));
        let present: BTreeSet<_> = task.args.iter().cloned().collect();
        task.args.retain(|arg| !removed.contains(arg));
        task.args.extend(added.into_iter().filter(|arg| !present.contains(arg)));
    });
}

pub(super) fn resource(properties: &mut Object, draft: &mut Draft) {
    /// What KubeVela reserves for whatever `requests` or `limits` leaves out.
    const KUBEVELA: Resources = Resources { cpu_mhz: 1000, memory_mb: 2048, memory_max_mb: None };

    let mut block = |key| properties.get(key)?.object(|block| Some(ResourceAmounts::read(block)));
    let (requests, limits) = (block("requests"), block("limits"));
    if let Some(amounts) = requests.or(limits) {
        properties.ignore(&["cpu", "memory"], "`requests` and `limits` replace it");
        let resources = amounts.with_limits(limits, KUBEVELA);
        draft.chosen_tasks(properties).iter_mut().for_each(|task| task.resources = resources);
    } else {
        let amounts = ResourceAmounts::read(properties);
        for task in draft.chosen_tasks(properties) {
            task.resources = amounts.with_limits(None, task.resources);
        }
    }
}

pub(super) fn startup_probe(properties: &mut Object, draft: &mut Draft) {
    properties.each_or_itself("probes", |probe| {
        let seconds = probe::startup_seconds(probe).unwrap_or(0);
        draft.chosen_tasks(probe).iter_mut().for_each(|task| task.startup_seconds = seconds);
    });
}

pub(super) fn labels(properties: &mut Object, draft: &mut Draft) {
    set_labels(properties.take_entries(), &mut draft.component.metadata.labels);
}

pub(super) fn annotations(properties: &mut Object, draft: &mut Draft) {
    set_labels(properties.take_entries(), &mut draft.component.metadata.annotations);
}

/// Sets labels or annotations. A null removes one.
pub(in crate::oam) fn set_labels(entries: Vec<(&str, Field)>, map: &mut BTreeMap<String, String>) {
    for (key, field) in entries {
        protection::check_label(key, field);
        if field.is_null() {
            map.remove(key);
        } else if key.to_lowercase().starts_with("nomadpaas") {
            field.error("keys that start with \"nomadpaas\" are the platform's; rename this one");
        } else if let (Some(_), Some(value)) = (field.convert::<Label>(key), field.text()) {
            if value.contains("${") {
                field.error("Nomad would replace what follows \"${\" here; put the text in `env`");
            }
            map.insert(key.to_owned(), value.to_owned());
        }
    }
}

/// Reads `hostAliases`, which a component's properties and the `hostalias` trait both have.
pub(in crate::oam) fn host_aliases(properties: &mut Object, draft: &mut Draft) {
    properties.each("hostAliases", |alias| {
        let ip: Option<IpAddr> = alias.required("ip");
        let hosts: Vec<Hostname> = alias.or_default("hostnames");
        let ip = draft.require_containers(alias.field).and(ip)?;
        draft.component.host_aliases.extend(hosts.into_iter().map(|host| (host, ip)));
        Some(())
    });
}
