//! An admin's `kind: ResourceClass`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::parameter::Arguments;
use super::placeholder::{CLUSTER_PLACEHOLDERS, Placeholders};
use crate::api::resources::{ClassKind, Parameter};
use crate::model::app::{
    Component, Connection, Image, Module, Provider, RelativePath, Resources, Runtime, Scale,
    SecretRef, Task, Value, VariableName,
};
use crate::names::{AppName, ClassName, ParameterName, SecretKey, SecretPath};
use crate::oam::draft::Draft;
use crate::oam::field::Field;
use crate::oam::object::Object;
use crate::oam::quantity::{Cpu, Memory};
use crate::oam::{Diagnostics, component, yaml};

const KIND: &str = "ResourceClass";

/// A cluster's record of a claim holds the module twice, in one 512 KiB value of Consul.
const MAX_MODULE_BYTES: usize = 96 * 1024;

/// Each check is a job, and calls to the cloud's API.
const MIN_DRIFT_INTERVAL: Duration = Duration::from_secs(30);

/// The variable names that OpenTofu reserves.
const RESERVED_VARIABLES: [&str; 8] =
    ["count", "depends_on", "for_each", "lifecycle", "locals", "providers", "source", "version"];

const OPENTOFU_IMAGE: &str = "ghcr.io/opentofu/opentofu:1.11.5";

/// The large providers need several hundred megabytes just to start.
const OPENTOFU_RESOURCES: Resources =
    Resources { cpu_mhz: 200, memory_mb: 1024, memory_max_mb: None };

#[derive(Debug, Clone)]
pub struct Class {
    pub name: ClassName,
    pub description: String,
    pub kind: ClassKind,
    pub parameters: BTreeMap<ParameterName, Parameter>,
    /// The keys of the connection secret. Empty for a module, whose outputs are the keys.
    pub keys: Vec<SecretKey>,
    source: Arc<str>,
}

impl Class {
    /// The key of the generated password in its own secret.
    pub const PASSWORD_KEY: &str = "password";

    /// Reads a file that holds one class, and tries it with sample values.
    pub fn parse(bytes: &[u8]) -> Result<Self, Diagnostics> {
        let document = super::only(bytes, KIND)?;
        let (class, _) = super::read(&document, KIND, |root| {
            let name = root.require("metadata").and_then(|it| it.object(|it| it.required("name")));
            root.require("spec")?.object(|spec| Self::read(spec, name, &document.source))
        })?;
        Ok(class)
    }

    fn read(spec: &mut Object, name: Option<ClassName>, source: &str) -> Option<Self> {
        spec.deny_unknown_keys();
        spec.skip(&["job", "connection", "opentofu"]);
        let description = spec.or_default("description");
        let parameters: BTreeMap<ParameterName, Parameter> = spec.or_default("parameters");
        let samples = parameters.iter().map(|(name, it)| (name.clone(), it.sample())).collect();
        let placeholders = Placeholders { parameters: &parameters, arguments: &samples };
        let claim = "sample".parse().expect("it is a name");
        let (kind, keys) = match provision(spec, name.as_ref()?, &claim, &placeholders)? {
            (_, Provider::Job(connection)) => {
                (ClassKind::Cluster, connection.into_keys().collect())
            }
            (_, Provider::Module(_)) => (ClassKind::Cloud, Vec::new()),
        };
        Some(Self { name: name?, description, kind, parameters, keys, source: source.into() })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Fills in one claim's arguments, and returns the component that it runs.
    pub(super) fn fill(
        &self,
        claim: &AppName,
        arguments: &Arguments,
    ) -> Result<(Component, Provider), Diagnostics> {
        let placeholders = Placeholders { parameters: &self.parameters, arguments };
        let (parts, _) = super::read(&super::only(self.source.as_bytes(), KIND)?, KIND, |root| {
            root.require("spec")?.object(|spec| provision(spec, &self.name, claim, &placeholders))
        })?;
        Ok(parts)
    }
}

fn provision(
    spec: &mut Object,
    class: &ClassName,
    claim: &AppName,
    placeholders: &Placeholders,
) -> Option<(Component, Provider)> {
    match (spec.get("job"), spec.get("opentofu")) {
        (Some(field), None) => {
            let connection = connection(spec, placeholders);
            Some((job(field, class, claim, placeholders)?, Provider::Job(connection?)))
        }
        (None, Some(field)) => {
            if let Some(connection) = spec.get("connection") {
                connection.error("a module's outputs are its connection secret; remove this");
            }
            reserve(spec, &["claim"], "the platform");
            reserve(spec, &RESERVED_VARIABLES, "OpenTofu");
            field.object(|object| module(object, class))
        }
        _ => spec.field.refuse("give either a `job` or an `opentofu` module"),
    }
}

fn reserve(spec: &Object, names: &[&str], owner: &str) {
    let parameters = spec.field.at("parameters");
    for name in names.iter().filter(|name| parameters.node.get(name).is_some()) {
        parameters
            .at(name)
            .error(format_args!("{owner} keeps this name for itself; rename the parameter"));
    }
}

/// Reads a class's `job`, which is a `webservice` component without `name` and `type`.
fn job(
    field: Field<'_>,
    class: &ClassName,
    claim: &AppName,
    placeholders: &Placeholders,
) -> Option<Component> {
    let variable: VariableName = field.object(|job| {
        job.deny_unknown_keys();
        job.skip(&["properties", "traits"]);
        job.required("passwordEnv")
    })?;
    let text = |text: &str| field.node.with_value(yaml::Value::Scalar(text.into()));
    let node = placeholders.tree(field, false).only(&["properties", "traits"]);
    let node = node.with("name", text(class.as_str())).with("type", text("webservice"));
    let mut draft = component::read_all(&[Field { node: &node, ..field }]).pop()?;

    let key = Class::PASSWORD_KEY.parse().expect("it is a key");
    let password = Value::Secret(SecretRef { path: SecretPath::of_password(claim), key });
    draft.component.tasks.first_mut()?.env.insert(variable, password);
    draft.check_tasks();
    let Draft { component, inline, .. } = draft;
    let faults = [
        (
            component.ports.first().is_none_or(|port| port.unlisted),
            "give it a port for apps to call",
        ),
        (component.scale != Scale::default(), "it has one instance; remove its scaler"),
        (!component.ingresses.is_empty(), "only its environment may call it; remove its ingress"),
        (!inline.is_empty(), "every tenant would get its inline secrets; remove them"),
    ];
    for (_, remedy) in faults.into_iter().filter(|(is_so, _)| *is_so) {
        field.error(remedy);
    }
    Some(component)
}

fn connection(spec: &mut Object, placeholders: &Placeholders) -> Option<Connection> {
    reserve(spec, &CLUSTER_PLACEHOLDERS.map(|(name, _)| name), "the cluster");
    let field = spec.require("connection")?;
    if field.node.is_empty() {
        return field.refuse("this is empty; give the secret at least one key");
    }
    let entries = field.entries().into_iter();
    Some(
        entries.filter_map(|(key, it)| it.convert(key).zip(placeholders.value_parts(it))).collect(),
    )
}

fn module(object: &mut Object, class: &ClassName) -> Option<(Component, Provider)> {
    object.deny_unknown_keys();
    let usual = || OPENTOFU_IMAGE.parse().expect("it is an image");
    let name = object.optional("image").unwrap_or_else(usual);
    let image = Image { name, always_pull: false, pull_secret: None };
    let mut task = Task::new(class.component().into(), Runtime::Docker(image));
    task.resources = Resources {
        cpu_mhz: object.optional("cpu").map_or(OPENTOFU_RESOURCES.cpu_mhz, |Cpu(mhz)| mhz),
        memory_mb: object.optional("memory").map_or(OPENTOFU_RESOURCES.memory_mb, |Memory(mb)| mb),
        ..OPENTOFU_RESOURCES
    };
    let drift_interval = object.optional("driftInterval").unwrap_or(Duration::from_hours(1));
    if drift_interval < MIN_DRIFT_INTERVAL {
        object
            .field
            .at("driftInterval")
            .error(format_args!("this must be at least {MIN_DRIFT_INTERVAL:?}"));
    }
    let repairs_drift = object.optional("repairDrift").unwrap_or(true);
    let (credentials, files) =
        (object.required("credentials"), object.require("files").and_then(files));
    let module = Module { files: files?, credentials: credentials?, drift_interval, repairs_drift };

    let mut component = Draft::new(object.field, class.component()).component;
    component.tasks.push(task);
    Some((component, Provider::Module(module)))
}

/// Reads a module's files. They have no placeholders: parameters arrive as OpenTofu variables.
fn files(field: Field<'_>) -> Option<BTreeMap<RelativePath, String>> {
    let files: BTreeMap<RelativePath, String> = field.read()?;
    if let Some(path) = files.keys().find(|it| it.as_str().starts_with(Module::OWN_FILES)) {
        return field
            .at(path.as_str())
            .refuse("the platform adds files with such names; rename this one");
    }
    if files.is_empty() {
        return field.refuse("this is empty; give at least a main.tf");
    }
    if serde_json::to_vec(&files).is_ok_and(|json| json.len() > MAX_MODULE_BYTES) {
        let limit = MAX_MODULE_BYTES / 1024;
        return field
            .refuse(format_args!("these are over {limit} KiB; call a module by its `source`"));
    }
    Some(files)
}
