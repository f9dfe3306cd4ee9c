//! Kubernetes-style volumes, in a component's properties and in the `storage` trait.

use std::ops::Range;

use super::draft::Draft;
use super::field::{Field, listing, quoted};
use super::files;
use super::object::Object;
use crate::model::app::{
    AbsolutePath, CsiAccess, Driver, Kind, Mount, Propagation, RelativePath, Source,
};

/// Each is a mount that Docker sets up on every start.
const MAX_MOUNTS: usize = 32;

/// Reads the keys that are particular to one kind of volume.
pub(super) type ReadSource = fn(&mut Object) -> Option<Source>;

const KINDS: [(&str, ReadSource); 5] = [
    ("emptyDir", empty_dir),
    ("pvc", |volume| claim(volume, "claimName")),
    ("configMap", config_map),
    ("secret", secret),
    ("hostPath", host_path),
];

/// A mount of a volume that the component defines elsewhere, perhaps in a later trait.
pub(super) struct SharedMount<'a> {
    task: usize,
    name: &'a str,
    path: AbsolutePath,
    field: Field<'a>,
}

/// Reads a component's `volumeMounts`, or the older `volumes`, for one task.
pub(super) fn read(properties: &mut Object, draft: &mut Draft, task: usize) {
    let tasks = task..task + 1;
    let Some(lists) = properties.get("volumeMounts") else {
        return draft.mount_each(properties, "volumes", &tasks, |volume| {
            volume.choice("type", &KINDS).unwrap_or_else(|| untyped(volume))(volume)
        });
    };
    properties.ignore(&["volumes"], "`volumeMounts` replaces it");
    lists.object(|lists| {
        for (key, read_source) in KINDS {
            draft.mount_each(lists, key, &tasks, read_source);
        }
        Some(())
    });
}

/// Picks the reader for a volume with no `type`. That means an empty folder, so a key of another
/// type, such as `claimName`, is an error.
fn untyped(volume: &Object) -> ReadSource {
    const TYPE_BY_KEY: [(&str, &str); 8] = [
        ("claimName", "pvc"),
        ("persistentVolumeClaim", "pvc"),
        ("cmName", "configMap"),
        ("configMap", "configMap"),
        ("secretName", "secret"),
        ("secret", "secret"),
        ("path", "hostPath"),
        ("hostPath", "hostPath"),
    ];

    let has = |key| volume.field.node.get(key).is_some_and(|it| !it.is_empty());
    let Some((key, meant)) = TYPE_BY_KEY.into_iter().find(|(key, _)| has(key)) else {
        return empty_dir;
    };
    if !has("type") {
        volume.field.at(key).error(format_args!(
            "with no `type` this volume would be an empty folder; add `type: {meant}`"
        ));
    }
    KINDS.into_iter().find(|(kind, _)| *kind == meant).map_or(empty_dir, |(_, read)| read)
}

pub(super) fn empty_dir(volume: &mut Object) -> Option<Source> {
    if volume.choice("medium", &[("", false), ("Memory", true)]) == Some(true) {
        volume.ignore(&["subPath"], "each mount in memory is a folder of its own");
        return Some(Source::Memory);
    }
    let sub_path = volume.non_empty("subPath").and_then(Field::read);
    Some(Source::Ephemeral { name: volume.required("name")?, sub_path })
}

/// A Kubernetes PersistentVolumeClaim becomes a host volume of the same name.
pub(super) fn claim(volume: &mut Object, name_key: &'static str) -> Option<Source> {
    volume.forbid(&["subPath"], "use a volume of its own for each folder");
    Some(Source::Host { name: volume.required(name_key)? })
}

pub(super) fn host_path(volume: &mut Object) -> Option<Source> {
    let modes = [("None", None), ("HostToContainer", Some(Propagation::HostToContainer))];
    let propagation = volume.choice("mountPropagation", &modes).flatten();
    let sub_path: Option<RelativePath> = volume.non_empty("subPath").and_then(Field::read);
    let mut path: AbsolutePath = volume.required("path")?;
    if let Some(sub_path) = sub_path {
        path = volume.field.at("subPath").convert(&format!("{path}/{sub_path}"))?;
    }
    Some(Source::HostPath { path, propagation })
}

fn config_map(volume: &mut Object) -> Option<Source> {
    volume.skip(&["cmName", "defaultMode", "items", "subPath"]);
    volume.field.at("cmName").refuse(files::NO_CONFIG_MAPS)
}

fn secret(volume: &mut Object) -> Option<Source> {
    let path = volume.required("secretName");
    files::source(volume, path.map(files::Contents::Stored).as_ref())
}

pub(super) fn resolve_shared_mounts(draft: &mut Draft) {
    for SharedMount { task, name, path, field } in std::mem::take(&mut draft.shared_mounts) {
        // KubeVela's `storage` trait puts the kind before each volume's name.
        let bare = KINDS.iter().find_map(|(kind, _)| {
            name.strip_prefix(&kind.to_lowercase()).and_then(|rest| rest.strip_prefix('-'))
        });
        match draft.volumes.get(name).or_else(|| draft.volumes.get(bare?)).cloned() {
            Some(Source::Memory) => {
                field.error("containers cannot share a volume in memory; remove its `medium`");
            }
            Some(source) => draft.mount(field, task, &path, Mount { source, read_only: false }),
            None => field.at("name").error(format_args!(
                "the component has no volume named {}; its volumes are [{}]",
                quoted(name),
                listing(draft.volumes.keys().take(MAX_MOUNTS))
            )),
        }
    }
}

/// Refuses a volume that the component's replicas could not all have.
pub(super) fn check_replicas(draft: &Draft) {
    let component = &draft.component;
    let replicas = component.scale.ceiling();
    if replicas <= 1 {
        return;
    }
    let must_spread = component.placement.apart.iter().any(|apart| apart.weight.is_none());
    for mount in component.mounts() {
        match &mount.source {
            Source::Csi { id, access: CsiAccess::SingleNodeWriter } => {
                draft.field.error(format_args!(
                    "the CSI volume \"{id}\" is single-node-writer, which Nomad gives to one \
                     replica and not {replicas}; run one, or give a multi-node `accessMode`"
                ));
            }
            Source::Host { name } if must_spread => draft.field.error(format_args!(
                "the volume \"{name}\" keeps all {replicas} replicas on one node, and the required \
                 anti-affinity keeps them apart; remove that, run one, or use a multi-node CSI volume"
            )),
            _ => {}
        }
    }
}

impl<'a> Draft<'a> {
    /// Mounts each volume in the list at `key`.
    pub fn mount_each(
        &mut self,
        lists: &mut Object,
        key: &'static str,
        tasks: &Range<usize>,
        read: ReadSource,
    ) {
        lists.each(key, |volume| {
            let source = read(volume);
            self.mount_as(volume.required("name"), volume, tasks.clone(), source)
        });
    }

    /// Mounts `source` at the volume's `mountPath`, and lets sidecars mount it too by `name`.
    pub fn mount_as(
        &mut self,
        name: Option<String>,
        volume: &mut Object,
        tasks: Range<usize>,
        source: Option<Source>,
    ) -> Option<()> {
        let (path, read_only) = (volume.required("mountPath"), volume.or_default("readOnly"));
        let (path, source) = (path?, source?);
        // Rendered files are always read-only, so `readOnly` must not change the component's hash.
        let read_only = read_only || matches!(source, Source::Folder(_) | Source::File(_));
        for task in tasks {
            self.mount(volume.field, task, &path, Mount { source: source.clone(), read_only });
        }
        self.volumes.entry(name?).or_insert(source);
        Some(())
    }

    /// Records that `task` mounts a named volume, which is looked up after the last trait.
    pub fn mount_shared(
        &mut self,
        volume: &mut Object<'a>,
        path_key: &'static str,
        task: Option<usize>,
    ) -> Option<()> {
        let (name, path) =
            (volume.require("name").and_then(Field::text), volume.required(path_key));
        self.shared_mounts.push(SharedMount {
            task: task?,
            name: name?,
            path: path?,
            field: volume.field,
        });
        Some(())
    }

    pub fn mount(&mut self, field: Field<'_>, task: usize, path: &AbsolutePath, mount: Mount) {
        let is_daemon = self.component.kind == Kind::Daemon;
        let task = &mut self.component.tasks[task];
        let is_scheduled = matches!(mount.source, Source::Host { .. } | Source::Csi { .. });
        let problem = match task.runtime.driver() {
            Driver::RawExec => "raw_exec cannot mount anything; use another `driver`".to_owned(),
            Driver::Exec if !is_scheduled => "exec mounts only host and CSI volumes".to_owned(),
            _ if is_daemon && is_scheduled && mount.is_exclusive() => {
                "this volume is on one node and a daemon is on all; use a hostPath".to_owned()
            }
            _ if path.as_str() == "/" => "nothing can be mounted at /; name a folder".to_owned(),
            _ if task.mounts.contains_key(path) => format!("{path} is mounted twice; change one"),
            _ if task.mounts.len() == MAX_MOUNTS => {
                format!("a container has at most {MAX_MOUNTS} mounts; remove some")
            }
            _ => {
                task.mounts.insert(path.clone(), mount);
                return;
            }
        };
        field.error(problem);
    }
}
