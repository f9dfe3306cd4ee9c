//! The files that a Kubernetes ConfigMap or Secret volume lays out.

use std::collections::BTreeMap;

use super::field::{Field, listing};
use super::object::Object;
use crate::model::app::{File, RelativePath, SecretRef, Source, Value};
use crate::names::{SecretKey, SecretPath};

/// Each is a template that Nomad renders and watches.
pub(super) const MAX_FILES: usize = 64;

pub(super) const NO_CONFIG_MAPS: &str = "there are no stored ConfigMaps on Nomad; give the `data` \
    in a `storage` trait's `configMap`, or store it as a secret";

/// Where a volume's keys and values come from.
pub(super) enum Contents {
    /// The document lists the keys.
    Given(BTreeMap<SecretKey, Value>),
    /// A stored secret, whose keys are not known here.
    Stored(SecretPath),
}

impl Contents {
    /// The value of the key that `field` names.
    pub fn value(&self, field: Field<'_>) -> Option<Value> {
        let key = field.read()?;
        match self {
            Self::Stored(path) => Some(Value::Secret(SecretRef { path: path.clone(), key })),
            Self::Given(values) => values.get(&key).cloned().or_else(|| {
                field.expected(format_args!("one of the keys [{}]", listing(values.keys())))
            }),
        }
    }
}

/// Reads `items`, `defaultMode` and `subPath`.
pub(super) fn source(volume: &mut Object, contents: Option<&Contents>) -> Option<Source> {
    let default_mode = volume.get("defaultMode").and_then(mode);
    let (items, sub_path) = (volume.at_most("items", MAX_FILES), volume.non_empty("subPath"));
    let contents = contents?;
    let plain = |content| File { content, mode: default_mode.unwrap_or(0o644) };

    let mut files: BTreeMap<RelativePath, File> = match (contents, sub_path) {
        _ if !items.is_empty() => items
            .iter()
            .filter_map(|field| field.object(|it| item(it, contents, default_mode)))
            .collect(),
        (_, Some(key)) => return contents.value(key).map(plain).map(Source::File),
        (Contents::Given(values), None) => {
            let file = |(key, value): (&SecretKey, &Value)| {
                Some((volume.field.convert(key.as_str())?, plain(value.clone())))
            };
            values.iter().filter_map(file).collect()
        }
        (Contents::Stored(_), None) => {
            return volume
                .field
                .refuse("list the secret's keys to mount as `items`, each with a `path`");
        }
    };
    match sub_path {
        Some(field) => files.remove(&field.read()?).map(Source::File).or_else(|| {
            field.expected(format_args!("one of the paths [{}]", listing(files.keys())))
        }),
        None => Some(Source::Folder(files)),
    }
}

fn item(
    item: &mut Object,
    contents: &Contents,
    default_mode: Option<u16>,
) -> Option<(RelativePath, File)> {
    let content = item.require("key").and_then(|key| contents.value(key));
    let mode = item.get("mode").and_then(mode).or(default_mode).unwrap_or(0o777);
    Some((item.required("path")?, File { content: content?, mode }))
}

/// Decimal as in JSON (420), or octal as in YAML (0644 or 0o644).
fn mode(field: Field<'_>) -> Option<u16> {
    let text = field.text()?;
    let (digits, radix) = match text.strip_prefix("0o") {
        Some(digits) => (digits, 8),
        None => (text, if text.starts_with('0') { 8 } else { 10 }),
    };
    let mode = u16::from_str_radix(digits, radix).ok().filter(|mode| *mode <= 0o777);
    mode.or_else(|| field.expected("a file mode, in octal as 0644 or in decimal as 420"))
}
