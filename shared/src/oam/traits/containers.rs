//! The traits that add a container.

use crate::model::app::{AbsolutePath, Mount, Role, Source, Task};
use crate::names::VolumeName;
use crate::oam::container;
use crate::oam::draft::Draft;
use crate::oam::object::Object;

pub(super) fn sidecar<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>) {
    // In a batch job the sidecar is a prestart sidecar, so that the job ends with its main task.
    let role = if draft.component.kind.is_batch() { Role::Before } else { Role::Main };
    let task = add(properties, draft, role);
    properties.each("volumes", |volume| draft.mount_shared(volume, "path", task));
}

pub(super) fn init_container<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>) {
    if draft.component.tasks.iter().any(|task| task.role == Role::Init) {
        properties.field.warn("Nomad runs init containers side by side, not one after another");
    }
    let task = add(properties, draft, Role::Init);
    properties.each("extraVolumeMounts", |volume| draft.mount_shared(volume, "mountPath", task));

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

/// Moves tasks to later start phases, since an init container takes Nomad's first one.
pub(super) fn reorder_after_init(draft: &mut Draft) {
    let has = |role| draft.component.tasks.iter().any(|task| task.role == role);
    if !(has(Role::Init) && has(Role::Before)) {
        return;
    }
    let is_batch = draft.component.kind.is_batch();
    for (index, task) in draft.component.tasks.iter_mut().enumerate() {
        task.role = match task.role {
            // In the main stage, a sidecar would keep its task from ever finishing.
            Role::Before if is_batch => Role::After,
            Role::Before => Role::Main,
            Role::Main if !is_batch && index < draft.own_tasks => Role::After,
            Role::After => {
                draft.task_fields[index].at("needs").warn(
                    "Nomad starts containers in only three stages and the init container takes \
                     one, so a service starts at the same time as the one that it depends on",
                );
                Role::After
            }
            role => role,
        };
    }
}

fn add<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>, role: Role) -> Option<usize> {
    let name = properties.required("name");
    let mut task = Task { role, ..container::container(properties, name.clone()) };
    // As in a Kubernetes pod, the component's grace period holds for all of its containers.
    let own = draft.component.tasks.iter().take(draft.own_tasks);
    let shared = own.filter_map(|it| it.stop.grace_seconds).max();
    task.stop.grace_seconds = task.stop.grace_seconds.or(shared);
    if role == Role::Init || draft.component.kind.is_batch() {
        container::drop_probes(properties, &mut task);
    }
    name.and(draft.require_containers(properties.field))?;
    draft.add_task(properties.field, task)
}
