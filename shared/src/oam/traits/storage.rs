//! The native `volume` trait, and KubeVela's `storage`.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::model::app::{CsiAccess, Source, Value, VariableName};
use crate::names::{CsiVolumeId, SecretKey, SecretPath, VolumeName};
use crate::oam::draft::Draft;
use crate::oam::field::Field;
use crate::oam::files::{self, Contents, MAX_FILES};
use crate::oam::mounts::{self, ReadSource};
use crate::oam::object::Object;
use crate::oam::{container, inline};

pub(super) fn volume(properties: &mut Object, draft: &mut Draft) {
    #[derive(Clone, Copy)]
    enum Type {
        Host,
        Csi,
        Ephemeral,
    }

    let types = [("host", Type::Host), ("csi", Type::Csi), ("ephemeral", Type::Ephemeral)];
    let (source, name) = match properties.choice("type", &types).unwrap_or(Type::Host) {
        Type::Host => {
            let name: Option<VolumeName> = properties.required("source");
            (name.clone().map(|name| Source::Host { name }), name.map(|it| it.to_string()))
        }
        Type::Csi => {
            let modes = [
                ("single-node-writer", CsiAccess::SingleNodeWriter),
                ("multi-node-reader-only", CsiAccess::MultiNodeReaderOnly),
                ("multi-node-multi-writer", CsiAccess::MultiNodeMultiWriter),
            ];
            let access =
                properties.choice("accessMode", &modes).unwrap_or(CsiAccess::SingleNodeWriter);
            let id: Option<CsiVolumeId> = properties.required("source");
            (id.clone().map(|id| Source::Csi { id, access }), id.map(|it| it.to_string()))
        }
        Type::Ephemeral => {
            let unnamed = || VolumeName::numbered(draft.volumes.len());
            let name = properties.optional("source").unwrap_or_else(unnamed);
            (Some(Source::Ephemeral { name: name.clone(), sub_path: None }), Some(name.to_string()))
        }
    };
    let tasks = draft.chosen(properties);
    draft.mount_as(name, properties, tasks, source);
}

pub(super) fn storage<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>) {
    let tasks = draft.chosen(properties);
    let plain: [(_, ReadSource); 3] =
        [("emptyDir", mounts::empty_dir), ("pvc", claim), ("hostPath", host_path)];
    for (key, read_source) in plain {
        properties.each(key, |volume| {
            let source = read_source(volume);
            draft.mount_named(volume, tasks.clone(), source)
        });
    }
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
    draft.mount_named(volume, tasks, source)
}
