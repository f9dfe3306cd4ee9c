//! The component types, and the properties of each.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::{Draft, MAX_TASKS};
use super::field::Field;
use super::graph::{self, Dependent};
use super::object::Object;
use super::ports::{self, PORTS};
use super::suggest::lookup;
use super::{container, mounts, traits};
use crate::model::app::{ClockChange, Cron, Kind, Port, Protocol, Retry, Role, Schedule, TimeZone};
use crate::names::TaskName;

type ReadProperties = for<'a> fn(&mut Object<'a>, &mut Draft<'a>);

const TYPES: [(&str, ReadProperties); 6] = [
    ("webservice", |properties, draft| server(Kind::Webservice, properties, draft)),
    ("worker", |properties, draft| server(Kind::Worker, properties, draft)),
    ("task", |properties, draft| _ = task(properties, draft)),
    ("cron-task", cron_task),
    ("daemon", |properties, draft| server(Kind::Daemon, properties, draft)),
    ("service-group", service_group),
];

const KUBERNETES_TYPES: [&str; 7] =
    ["k8s-objects", "ref-objects", "raw", "helm", "helmchart", "kustomize", "statefulset"];

/// Reads a component's `type` and `properties`.
pub(super) fn read<'a>(component: &mut Object<'a>, draft: &mut Draft<'a>) {
    let kind = component.require("type");
    let Some(read) = kind.and_then(|it| lookup(it, "component", &TYPES, &KUBERNETES_TYPES)) else {
        return component.skip(&["properties"]);
    };
    component.nested("properties", |properties| {
        properties.deny_near_misses("targetClusters", "`targetClusters`, beside `properties`");
        read(properties, draft);
        let metadata = &mut draft.component.metadata;
        for (key, map) in
            [("labels", &mut metadata.labels), ("annotations", &mut metadata.annotations)]
        {
            traits::set_labels(properties.get(key).map(Field::entries).unwrap_or_default(), map);
        }
        traits::host_aliases(properties, draft);
        Some(())
    });
}

fn only_task<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>) {
    let task = container::main(properties, draft.component.name.clone().into());
    draft.add_task(properties.field, task);
    draft.own_tasks = 1;
    mounts::read(properties, draft, 0);
}

fn server<'a>(kind: Kind, properties: &mut Object<'a>, draft: &mut Draft<'a>) {
    draft.component.kind = kind;
    only_task(properties, draft);
    ports::read(properties, draft);
    if properties.optional("addRevisionLabel") == Some(true) {
        properties
            .ignore(&["addRevisionLabel"], "a revision in the job would restart it each time");
    }
}

/// Also reads what a `cron-task` shares with a `task`.
fn task<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>) -> Retry {
    /// At five minutes apart, this many retries still fit in the day over which Nomad counts them.
    const MAX_ATTEMPTS: u32 = 100;

    let retry = Retry {
        attempts: properties.number("backoffLimit", 0..=MAX_ATTEMPTS).unwrap_or(6),
        in_place: properties.choice("restart", &[("Never", false), ("OnFailure", true)])
            == Some(true),
    };
    draft.component.kind = Kind::Task(retry);
    draft.component.scale.replicas = properties.number("count", traits::REPLICAS).unwrap_or(1);
    only_task(properties, draft);
    for task in &mut draft.component.tasks {
        container::drop_probes(properties, task);
    }
    properties.forbid(&["activeDeadlineSeconds"], "start the command with `timeout SECONDS`");
    properties.ignore(&["ttlSecondsAfterFinished"], "Nomad collects finished jobs by itself");
    retry
}

fn cron_task<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>) {
    let retry = task(properties, draft);
    if let Some(schedule) = schedule(properties) {
        draft.component.kind = Kind::CronTask(schedule, retry);
    }
}

fn service_group<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>) {
    draft.component.kind = Kind::ServiceGroup;
    let fields = properties.required_list("services", MAX_TASKS);
    let dependents: Vec<_> =
        fields.iter().filter_map(|field| field.object(|it| service(it, draft))).collect();
    draft.own_tasks = draft.component.tasks.len();
    let shared = container::stop(properties);
    for task in &mut draft.component.tasks {
        task.stop.grace_seconds = task.stop.grace_seconds.or(shared.grace_seconds);
        task.stop.signal = task.stop.signal.take().or_else(|| shared.signal.clone());
    }
    // A service that could not be read would look like an unknown name.
    if dependents.len() == fields.len() {
        let roles = start_order(&dependents);
        for task in &mut draft.component.tasks {
            task.role = roles.get(&task.name).copied().unwrap_or_default();
        }
    }
}

fn service<'a>(service: &mut Object<'a>, draft: &mut Draft<'a>) -> Option<Dependent<'a, TaskName>> {
    let name: Option<TaskName> = service.required("name");
    let task = container::container(service, name.clone());
    let (port, needs) = (service.number("port", PORTS), service.or_default("needs"));
    let name = name?;
    draft.add_task(service.field, task)?;
    if let Some(number) = port {
        let port = Port { name: name.clone().into(), ..Port::new(number, Protocol::Tcp) };
        draft.declare(service.field.at("port"), port);
    }
    Some(Dependent { name, needs, field: service.field.at("needs") })
}

/// Assigns each service to one of Nomad's three start phases. In a chain A, B, C, D, both C and D
/// start in the third.
fn start_order(services: &[Dependent<TaskName>]) -> BTreeMap<TaskName, Role> {
    let depths = graph::depths(services);
    let needed: BTreeSet<_> = services.iter().flat_map(|service| &service.needs).collect();
    let role = |Dependent { name, field, .. }: &Dependent<TaskName>| match depths.get(name) {
        Some(0) if needed.contains(name) => Role::Before,
        Some(0 | 1) | None => Role::Main,
        Some(2) => Role::After,
        Some(_) => {
            field.warn(
                "Nomad starts containers in only three stages, so this one starts at the same \
                 time as the one that it depends on",
            );
            Role::After
        }
    };
    services.iter().map(|service| (service.name.clone(), role(service))).collect()
}

/// Reads when a `cron-task` runs.
fn schedule(properties: &mut Object) -> Option<Schedule> {
    let policies = [("Allow", Some(false)), ("Forbid", Some(true)), ("Replace", None)];
    let forbid_overlap = properties.get("concurrencyPolicy").and_then(|field| {
        field.choice(&policies)?.or_else(|| field.refuse("Replace is Kubernetes-only; use Forbid"))
    });
    let forbid_overlap = forbid_overlap.unwrap_or(false);
    let (time_zone, suspended) =
        (properties.optional("timeZone"), properties.or_default("suspend"));
    properties.ignore(&["startingDeadlineSeconds"], "Nomad starts a missed run as soon as it can");
    properties.ignore(
        &["successfulJobsHistoryLimit", "failedJobsHistoryLimit"],
        "Nomad collects finished jobs by itself",
    );
    let cron = properties.required::<Cron>("schedule")?.with_plain_weekdays();
    for warning in schedule_warnings(&cron, time_zone.as_ref()) {
        properties.field.at("schedule").warn(warning);
    }
    Some(Schedule { cron, time_zone, forbid_overlap, suspended })
}

/// Each way in which Nomad would not run the schedule as cron does.
fn schedule_warnings(cron: &Cron, zone: Option<&TimeZone>) -> Vec<String> {
    let mut warnings = Vec::new();
    if cron.steps_days_beside_weekdays() {
        warnings.push(
            "Nomad runs this when either the day or the weekday matches, where cron would need \
             both; write * for one of them, or list the days if either is meant"
                .to_owned(),
        );
    }
    let Some(zone) = zone else { return warnings };
    warnings.extend(cron.clock_changes(zone).into_iter().map(|change| match change {
        ClockChange::Skips(time) => format!(
            "Nomad skips the run at {time:.5} on the day that the clocks go forward in {zone}; \
             choose another hour, or leave out `timeZone` for UTC",
            time = time.to_string(),
        ),
        ClockChange::Repeats(time) => format!(
            "Nomad starts the run at {time:.5} twice on the day that the clocks go back in \
             {zone}; choose another hour, or leave out `timeZone` for UTC",
            time = time.to_string(),
        ),
        ClockChange::AddsDay(day) => format!(
            "the clocks in {zone} go forward at midnight, and Nomad can then run this on that \
             {day} too; leave out `timeZone` for UTC"
        ),
    }));
    warnings
}
