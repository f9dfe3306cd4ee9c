//! The native `volume` trait, and KubeVela's `storage`.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::model::app::{CsiAccess, Source, Value, VariableName};
use crate::names::{CsiVolumeId, SecretKey, SecretPath, VolumeName};
use crate::oam::draft::Draft;
use crate::oam::field::Field;
use crate::oam::files::{self, Contents, MAX_FILES};
use crate::oam::object::Object;
use crate::oam::{container, inline, mounts};

pub(super) fn volume(properties: &mut Object, draft: &mut Draft) {
    let types = ["host", "csi", "ephemeral"].map(|name| (name, name));
    let source = match properties.choice("type", &types) {
        Some("csi") => {
            let modes = [
                ("single-node-writer", CsiAccess::SingleNodeWriter),
                ("multi-node-reader-only", CsiAccess::MultiNodeReaderOnly),
                ("multi-node-multi-writer", CsiAccess::MultiNodeMultiWriter),
            ];
            let access =
                properties.choice("accessMode", &modes).unwrap_or(CsiAccess::SingleNodeWriter);
            let id: Option<CsiVolumeId> = properties.required("source");
            id.map(|id| (id.to_string(), Source::Csi { id, access }))
        }
        Some("ephemeral") => {
            let unnamed = || VolumeName::numbered(draft.volumes.len());
            let name = properties.optional("source").unwrap_or_else(unnamed);
            Some((name.to_string(), Source::Ephemeral { name, sub_path: None }))
        }
        _ => {
            let name: Option<VolumeName> = properties.required("source");
            name.map(|name| (name.to_string(), Source::Host { name }))
        }
    };
    let (tasks, (name, source)) = (draft.chosen(properties), source.unzip());
    draft.mount_as(name, properties, tasks, source);
}

pub(super) fn storage<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>) {
    let tasks = draft.chosen(properties);
    draft.mount_each(properties, "emptyDir", &tasks, mounts::empty_dir);
    draft.mount_each(properties, "pvc", &tasks, claim);
    draft.mount_each(properties, "hostPath", &tasks, host_path);
    properties.each("configMap", |volume| {
        let contents = config_map(volume);
        provide(volume, "configMapKey", contents.as_ref(), draft, tasks.clone())
    });
    properties.each("secret", |volume| {
        let contents = secret(volume, draft);
        provide(volume, "secretKey", contents.as_ref(), draft, tasks.clone())
    });
}

fn claim(volume: &mut Object) -> Option<Source> {
    const USE_CSI: &str = "register a CSI volume and mount it with a `volume` trait";

    volume.skip(&["mountOnly"]);
    volume.ignore(&["storageClassName", "resources"], "the volume is a folder on one node's disk");
    volume.forbid(&["volumeName", "dataSource", "dataSourceRef", "selector"], USE_CSI);
    volume.choice("volumeMode", &[("Filesystem", ())]);
    for mode in volume.items("accessModes") {
        if !matches!(mode.text(), Some("ReadWriteOnce" | "ReadWriteOncePod") | None) {
            mode.error(format_args!("a claim is a folder on one node; to share one, {USE_CSI}"));
        }
    }
    mounts::claim(volume, "name")
}

fn host_path(volume: &mut Object) -> Option<Source> {
    if volume.optional::<String>("type").is_some_and(|kind| kind.ends_with("OrCreate")) {
        volume.field.at("type").warn("the path is not created: it must exist on the node");
    }
    mounts::host_path(volume)
}

fn config_map(volume: &mut Object) -> Option<Contents> {
    let data = volume.get("data").map(Field::entries).unwrap_or_default();
    if volume.or_default("mountOnly") {
        return volume.field.at("mountOnly").refuse(files::NO_CONFIG_MAPS);
    }
    let values = data.into_iter().filter_map(|(key, it)| it.convert(key).zip(container::text(it)));
    given(volume, values.collect())
}

fn secret<'a>(volume: &mut Object<'a>, draft: &mut Draft<'a>) -> Option<Contents> {
    let path: Option<SecretPath> = volume.required("name");
    if volume.or_default("mountOnly") {
        volume.ignore(&["data", "stringData"], "`mountOnly` uses the secret that is stored");
        return path.map(Contents::Stored);
    }
    let inline = inline::read(volume, path.as_ref());
    let values = inline.iter().map(|it| (it.name.key.clone(), Value::Secret(it.name.clone())));
    let contents = given(volume, values.collect());
    draft.inline.extend(inline);
    path.and(contents)
}

fn given(volume: &Object, values: BTreeMap<SecretKey, Value>) -> Option<Contents> {
    let has = |key| volume.field.node.get(key).is_some_and(|it| !it.is_empty());
    if !has("data") && !has("stringData") {
        volume.field.warn(
            "there is no `data`, so this is empty; give some, or for a stored secret write \
             `mountOnly: true` under `secret`",
        );
    }
    if values.len() > MAX_FILES {
        return volume
            .field
            .refuse(format_args!("a volume has at most {MAX_FILES} keys; split it"));
    }
    Some(Contents::Given(values))
}

/// Gives `contents` to the tasks, as variables, as files or as both.
fn provide(
    volume: &mut Object,
    key_name: &'static str,
    contents: Option<&Contents>,
    draft: &mut Draft,
    tasks: Range<usize>,
) -> Option<()> {
    let wanted =
        volume.get("mountToEnv").into_iter().chain(volume.at_most("mountToEnvs", MAX_FILES));
    let variable = |entry: &mut Object| {
        let name: Option<VariableName> = entry.required("envName");
        name.zip(entry.require(key_name).and_then(|key| contents?.value(key)))
    };
    let variables: Vec<_> = wanted.filter_map(|entry| entry.object(variable)).collect();
    for task in &mut draft.component.tasks[tasks.clone()] {
        task.env.extend(variables.iter().cloned());
    }
    if volume.get("mountPath").is_none() {
        volume.ignore(&["items", "subPath", "defaultMode", "readOnly"], "there is no `mountPath`");
        return volume.require("name").map(drop);
    }
    let source = files::source(volume, contents);
    draft.mount_as(volume.required("name"), volume, tasks, source)
}
