//! The traits that add a container.

use crate::model::app::{AbsolutePath, Mount, Role, Source, Task};
use crate::names::VolumeName;
use crate::oam::container;
use crate::oam::draft::Draft;
use crate::oam::object::Object;

pub(super) fn sidecar<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>) {
    // A task is finished when its own container is, however long the sidecar would go on.
    let role = if draft.component.kind.is_batch() { Role::Before } else { Role::Main };
    let task = add(properties, draft, role);
    properties.each("volumes", |volume| draft.borrow(volume, "path", task));
}

pub(super) fn init_container<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>) {
    if draft.component.tasks.iter().any(|task| task.role == Role::Init) {
        properties.field.warn("Nomad runs init containers side by side, not one after another");
    }
    let task = add(properties, draft, Role::Init);
    properties.each("extraVolumeMounts", |volume| draft.borrow(volume, "mountPath", task));

    let name = properties.optional("mountName").unwrap_or_else(VolumeName::workdir);
    let app_path: Option<AbsolutePath> = properties.required("appMountPath");
    let init_path: Option<AbsolutePath> = properties.required("initMountPath");
    let (Some(task), Some(app_path), Some(init_path)) = (task, app_path, init_path) else { return };
    let source = Source::Ephemeral { name: name.clone(), sub_path: None };
    let mount = Mount { source: source.clone(), read_only: false };
    draft.volumes.insert(name.to_string(), source);
    draft.mount(properties.field.at("initMountPath"), task, &init_path, mount.clone());
    for own in 0..draft.own_tasks {
        // Several init containers may fill the same folder.
        if draft.component.tasks[own].mounts.get(&app_path) != Some(&mount) {
            draft.mount(properties.field.at("appMountPath"), own, &app_path, mount.clone());
        }
    }
}

fn add(properties: &mut Object, draft: &mut Draft, role: Role) -> Option<usize> {
    let name = properties.required("name");
    let mut task = Task { role, ..container::container(properties, name.clone()) };
    if role == Role::Init || draft.component.kind.is_batch() {
        container::drop_probes(properties, &mut task);
    }
    name.and(draft.require_containers(properties.field))?;
    draft.add_task(properties.field, task)
}
