//! Volumes, mounts and the files that Nomad renders for a task.

use std::collections::{BTreeMap, BTreeSet};

use super::spec::{
    BindOptions, Capability, DockerMount, HostVolume, Template, VolumeMount, VolumeRequest,
};
use super::{Target, placement, secrets};
use crate::model::app::{Component, CsiAccess, Mount, Propagation, RelativePath, Source, Task};
use crate::names::{AppId, VolumeName};

const HOST_ACCESS: Capability =
    Capability { access_mode: CsiAccess::SingleNodeWriter, attachment_mode: "file-system" };

/// The dynamic host volumes that must exist before the component's job can be placed.
pub fn volumes(target: &Target, component: &Component) -> Vec<HostVolume> {
    let app = target.app;
    let mut constraints = placement::node_constraints(&component.placement);
    constraints.extend(placement::in_datacenters(target.datacenters));
    let names = component.mounts().filter_map(|mount| match &mount.source {
        Source::Host { name } => Some(name),
        _ => None,
    });
    let volume = |name| HostVolume {
        name: app.host_volume(name),
        namespace: app.env_id().namespace(),
        node_id: None,
        plugin_id: "mkdir",
        // The image decides which user writes to it.
        parameters: BTreeMap::from([("mode", "0777")]),
        constraints: constraints.clone(),
        requested_capabilities: [HOST_ACCESS],
    };
    names.collect::<BTreeSet<_>>().into_iter().map(volume).collect()
}

/// The volumes that the group asks the scheduler for.
pub(super) fn requests(app: &AppId, component: &Component) -> BTreeMap<String, VolumeRequest> {
    let requests = component.mounts().filter_map(|mount| {
        let (r#type, source, capability) = match &mount.source {
            Source::Host { name } => ("host", app.host_volume(name), HOST_ACCESS),
            Source::Csi { id, access } => {
                ("csi", id.to_string(), Capability { access_mode: *access, ..HOST_ACCESS })
            }
            _ => return None,
        };
        let name = request_name(&mount.source)?;
        let read_only = capability.access_mode == CsiAccess::MultiNodeReaderOnly;
        Some((name.clone(), VolumeRequest { name, r#type, source, read_only, capability }))
    });
    requests.collect()
}

fn request_name(source: &Source) -> Option<String> {
    match source {
        Source::Host { name } => Some(format!("host-{name}")),
        Source::Csi { id, .. } => Some(format!("csi-{id}")),
        _ => None,
    }
}

/// One task's mounts, sorted by the part of the job that provides them.
#[derive(Default)]
pub(super) struct Mounts {
    pub volumes: Vec<VolumeMount>,
    /// Docker's `source:target` form, the only one that makes a missing source folder.
    pub binds: Vec<String>,
    pub docker: Vec<DockerMount>,
    pub templates: Vec<Template>,
}

pub(super) fn mounts(target: &Target, component: &Component, task: &Task) -> Mounts {
    let mut mounts = Mounts::default();
    for (index, (path, Mount { source, read_only })) in task.mounts.iter().enumerate() {
        let (path, read_only) = (path.to_string(), *read_only);
        match source {
            Source::Host { .. } | Source::Csi { .. } => {
                let mount = |volume| VolumeMount { volume, destination: path, read_only };
                mounts.volumes.extend(request_name(source).map(mount));
            }
            Source::Ephemeral { name, sub_path } => {
                let folder = below(&ephemeral_folder(component, name), sub_path.as_ref());
                mounts.binds.push(format!("{folder}:{path}{}", if read_only { ":ro" } else { "" }));
            }
            Source::Memory => mounts.docker.push(DockerMount::Tmpfs { target: path }),
            Source::HostPath { path: source, propagation } => {
                mounts.docker.push(DockerMount::Bind {
                    source: source.to_string(),
                    target: path,
                    readonly: read_only,
                    bind_options: propagation.map(|Propagation::HostToContainer| {
                        [BindOptions { propagation: "rslave" }]
                    }),
                });
            }
            Source::Folder(_) | Source::File(_) => {
                let files = source.files();
                // A task's `secrets` folder is in memory, and hidden from Nomad's file API.
                let is_secret = files.iter().any(|(_, file)| file.content.is_secret());
                let root = format!("{}/mount-{index}", if is_secret { "secrets" } else { "local" });
                mounts.templates.extend(files.into_iter().map(|(name, file)| Template {
                    dest_path: below(&root, name),
                    embedded_tmpl: secrets::template(target, &file.content, ""),
                    envvars: false,
                    perms: format!("{:03o}", file.mode),
                    once: false,
                }));
                mounts.binds.push(format!("{root}:{path}:ro"));
            }
        }
    }
    mounts
}

fn below(folder: &str, path: Option<&RelativePath>) -> String {
    path.map_or_else(|| folder.to_owned(), |path| format!("{folder}/{path}"))
}

/// Picks the folder for an ephemeral volume. The first two get Nomad's shared folders, which any
/// user can write to. Docker creates any others, and only root can write to those.
fn ephemeral_folder(component: &Component, name: &VolumeName) -> String {
    let names = component.mounts().filter_map(|mount| match &mount.source {
        Source::Ephemeral { name, .. } => Some(name),
        _ => None,
    });
    match names.filter(|other| *other < name).collect::<BTreeSet<_>>().len() {
        0 => "../alloc/data".to_owned(),
        1 => "../alloc/tmp".to_owned(),
        _ => format!("../alloc/volumes/{name}"),
    }
}
