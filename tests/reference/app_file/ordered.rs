//! JSON whose objects keep the order of their keys, as `serde_json::Value` does not.

use std::fmt;
use std::ops::Index;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Json {
    Object(#[serde(deserialize_with = "in_order")] Vec<(String, Json)>),
    Array(Vec<Json>),
    Scalar(Value),
}

impl Json {
    pub fn entries(&self) -> &[(String, Self)] {
        if let Self::Object(entries) = self { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The items of an array. Anything else but null counts as its own only item.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Array(items) => items,
            Self::Scalar(Value::Null) => &[],
            other => std::slice::from_ref(other),
        }
    }

    /// A string, number or boolean, as it would be written in YAML.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Scalar(Value::String(text)) if !text.is_empty() => Some(text.clone()),
            Self::Scalar(value) if !value.is_null() => Some(value.to_string()),
            _ => None,
        }
    }
}

/// Gives null for a missing key.
impl Index<&str> for Json {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        static NULL: Json = Json::Scalar(Value::Null);
        self.get(key).unwrap_or(&NULL)
    }
}

fn in_order<'de, D: Deserializer<'de>>(object: D) -> Result<Vec<(String, Json)>, D::Error> {
    struct Entries;

    impl<'de> Visitor<'de> for Entries {
        type Value = Vec<(String, Json)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    object.deserialize_map(Entries)
}
