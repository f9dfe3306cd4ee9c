//! Secret values written in the file. They are moved out of the app, which keeps their names.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};

use super::field::Field;
use super::object::Object;
use super::redact::HIDDEN;
use crate::model::app::SecretRef;
use crate::names::{SecretKey, SecretPath};

/// To be stored as the environment's secrets before the app that refers to them is deployed.
pub type InlineSecrets = BTreeMap<SecretPath, BTreeMap<SecretKey, SecretString>>;

pub(super) struct InlineValue<'a> {
    pub name: SecretRef,
    value: SecretString,
    field: Field<'a>,
}

/// Reads `data` and `stringData`. No message repeats a value.
pub(super) fn read<'a>(secret: &mut Object<'a>, path: Option<&SecretPath>) -> Vec<InlineValue<'a>> {
    let mut values = BTreeMap::new();
    // As in Kubernetes, `stringData` wins.
    for (key, is_encoded) in [("data", true), ("stringData", false)] {
        let Some(map) = secret.get(key) else { continue };
        if !map.is_map() {
            map.error("expected a map of `key: value`");
            continue;
        }
        for (key, field) in map.entries() {
            if field.text() == Some(HIDDEN) {
                field
                    .error("the hub hides this value; write it here again, or use a stored secret");
                continue;
            }
            let value = if is_encoded { decoded(field) } else { field.read::<String>() };
            if let (Some(path), Some(key), Some(value)) =
                (path, field.convert::<SecretKey>(key), value)
            {
                let name = SecretRef { path: path.clone(), key: key.clone() };
                values.insert(key, InlineValue { name, value: value.into(), field });
            }
        }
    }
    values.into_values().collect()
}

fn decoded(field: Field<'_>) -> Option<String> {
    let encoded: String = field.text()?.split_whitespace().collect();
    let Ok(bytes) = BASE64_STANDARD.decode(encoded) else {
        return field.refuse("this is not base64; encode it, or move it to `stringData`");
    };
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.or_else(|| field.refuse("a secret must be UTF-8 text; keep binary data encoded"))
}

impl InlineValue<'_> {
    pub fn move_into(self, secrets: &mut InlineSecrets) {
        let Self { name: SecretRef { path, key }, value, field } = self;
        let keys = secrets.entry(path).or_default();
        if keys.get(&key).is_some_and(|other| other.expose_secret() != value.expose_secret()) {
            field.error("this secret has another value elsewhere in the app; rename one of them");
        }
        keys.insert(key, value);
    }
}
