//! A component while it is being read.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::field::{Field, listing, quoted};
use super::inline::{InlineSecrets, InlineValue};
use super::mounts::SharedMount;
use super::object::Object;
use super::origins::{ComponentOrigins, SourceMap};
use super::ports::ServicePort;
use crate::model::app::{
    Component, Kind, Metadata, Placement, Scale, Source, Task, UpdateStrategy, Value,
};
use crate::names::{ClusterName, ComponentName, SecretPath};

/// A component's tasks all have to fit on one node.
pub(super) const MAX_TASKS: usize = 16;

/// The component so far, with the places in the file that later traits and checks report on.
pub(super) struct Draft<'a> {
    pub component: Component,
    pub field: Field<'a>,
    /// How many of the tasks come from the component's own properties. They are the first.
    pub own_tasks: usize,
    /// Where each of the component's ingresses names its host.
    pub hosts: Vec<Field<'a>>,
    /// The map that describes each of the component's tasks.
    pub task_fields: Vec<Field<'a>>,
    pub service_ports: Vec<ServicePort>,
    /// Where the mesh's proxy listens for each upstream.
    pub upstream_ports: Vec<(u16, Field<'a>)>,
    /// The volumes mounted so far, by the name under which a sidecar can mount them too.
    pub volumes: BTreeMap<String, Source>,
    pub shared_mounts: Vec<SharedMount<'a>>,
    pub sibling_upstreams: Vec<(ComponentName, Field<'a>)>,
    pub inline: Vec<InlineValue<'a>>,
    clusters: Vec<(ClusterName, Field<'a>)>,
}

impl<'a> Draft<'a> {
    pub fn new(field: Field<'a>, name: ComponentName) -> Self {
        let component = Component {
            name,
            kind: Kind::Worker,
            target_clusters: BTreeSet::new(),
            depends_on: BTreeSet::new(),
            tasks: Vec::new(),
            ports: Vec::new(),
            ingresses: Vec::new(),
            scale: Scale::default(),
            update: UpdateStrategy::default(),
            placement: Placement::default(),
            host_aliases: BTreeSet::new(),
            metadata: Metadata::default(),
            mesh: None,
            bindings: BTreeSet::new(),
        };
        Self {
            component,
            field,
            own_tasks: 0,
            hosts: Vec::new(),
            task_fields: Vec::new(),
            service_ports: Vec::new(),
            upstream_ports: Vec::new(),
            volumes: BTreeMap::new(),
            shared_mounts: Vec::new(),
            sibling_upstreams: Vec::new(),
            inline: Vec::new(),
            clusters: Vec::new(),
        }
    }

    pub fn read_target_clusters(&mut self, component: &mut Object<'a>) {
        component.deny_near_misses("targetClusters", "`targetClusters`");
        let items = component.warn_if_empty("targetClusters").into_iter().flat_map(Field::items);
        self.clusters = items.filter_map(|field| Some((field.read()?, field))).collect();
        self.component.target_clusters = self.clusters.iter().map(|(it, _)| it.clone()).collect();
    }

    /// Adds a task, and gives its index.
    pub fn add_task(&mut self, field: Field<'a>, task: Task) -> Option<usize> {
        let (tasks, name) = (&mut self.component.tasks, &task.name);
        if tasks.iter().any(|other| other.name == *name) {
            let detail =
                format!("two containers of this component are named \"{name}\"; rename one");
            return field.at("name").refuse(detail);
        }
        if tasks.len() == MAX_TASKS {
            return field.refuse(format_args!("a component has at most {MAX_TASKS} containers"));
        }
        tasks.push(task);
        self.task_fields.push(field);
        Some(tasks.len() - 1)
    }

    /// The indexes of the tasks that a trait is for: the one that its `containerName` names, or
    /// else the component's own.
    pub fn chosen(&self, properties: &mut Object) -> Range<usize> {
        let Some(field) = properties.non_empty("containerName") else { return 0..self.own_tasks };
        let names = || self.component.tasks.iter().map(|task| task.name.as_str());
        let found = field.text().and_then(|name| {
            names().position(|known| known == name).or_else(|| {
                let (name, names) = (quoted(name), listing(names()));
                field.refuse(format_args!("no container is named {name} so far; there are {names}"))
            })
        });
        found.map_or(0..0, |index| index..index + 1)
    }

    pub fn chosen_tasks(&mut self, properties: &mut Object) -> &mut [Task] {
        let chosen = self.chosen(properties);
        &mut self.component.tasks[chosen]
    }

    /// Refuses `field` on a plain process, which shares its node's network and files.
    pub fn require_containers(&self, field: Field<'_>) -> Option<()> {
        if self.component.is_containerized() {
            return Some(());
        }
        field.refuse("this needs a container; remove it, or use an `image` in place of `driver`")
    }

    /// Runs the checks that need every trait to have been applied.
    pub fn check_tasks(&self) {
        for task in &self.component.tasks {
            let is_set = |name: &str| task.env.keys().any(|key| key.as_str() == name);
            if task.runtime.image().is_none() {
                if task.command.first().is_none_or(String::is_empty) {
                    let detail = "this driver needs a `cmd` that starts with the program to run";
                    self.field.at("properties").at("cmd").error(detail);
                }
                if is_set("PORT") && !self.component.ports.is_empty() {
                    let detail = "a process is told its port in PORT; remove that variable";
                    self.field.at("properties").at("env").error(detail);
                }
            }
            let secrets = task.env.iter().filter(|(_, value)| value.is_secret());
            for (name, _) in secrets.filter(|(name, _)| !name.can_hold_secret()) {
                self.field.error(format_args!(
                    "Nomad cannot put a secret in the variable {name}; use letters, digits and _"
                ));
            }
            self.warn_of_references(task);
        }
    }

    /// Kubernetes replaces `$(NAME)` with the variable's value, so an author may expect that.
    fn warn_of_references(&self, task: &Task) {
        let values = task.env.values().filter_map(|value| match value {
            Value::Text(text) => Some(&**text),
            Value::Secret(_) | Value::Issued(_) => None,
        });
        let texts = task.command.iter().chain(&task.args).map(String::as_str).chain(values);
        let mut names = texts.flat_map(|text| text.split("$(").skip(1)).filter_map(|rest| {
            let name = rest.split_once(')')?.0.parse().ok()?;
            task.env.contains_key(&name).then_some(name)
        });
        if let Some(name) = names.next() {
            self.field.at("properties").warn(format_args!(
                "$({name}) is passed on as it is; to use the variable, run a shell and write ${name}"
            ));
        }
    }

    /// Records the file positions for the hub's own errors, such as an unknown cluster.
    pub fn record_origins(&self, origins: &mut SourceMap) {
        for (cluster, field) in &self.clusters {
            origins.record_cluster(cluster, field.location());
        }
        let own = ComponentOrigins {
            component: self.field.location(),
            depends_on: self.field.at("dependsOn").location(),
            hosts: self.hosts.iter().map(|host| host.location()).collect(),
        };
        origins.components.insert(self.component.name.clone(), own);
    }

    /// The component, with its inline secrets moved to `secrets`.
    pub fn finish(self, secrets: &mut InlineSecrets) -> Component {
        for value in self.inline {
            value.move_into(secrets);
        }
        let bindings = self.component.secrets().into_iter().filter_map(SecretPath::claim).collect();
        Component { bindings, ..self.component }
    }
}
