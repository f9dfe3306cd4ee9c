//! The filters of lists. A filter that is not given matches everything.

use nomadpaas_shared::api::Labels;
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use utoipa::IntoParams;

/// The filter of a list that has no other.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ByName {
    /// Return only items whose name contains this text.
    #[param(value_type = Option<String>)]
    pub name: Substring,
}

/// Part of a name, matched regardless of case.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Substring(String);

impl Substring {
    pub fn is_in(&self, name: &str) -> bool {
        let part = self.0.as_bytes();
        part.is_empty()
            || name.as_bytes().windows(part.len()).any(|it| it.eq_ignore_ascii_case(part))
    }
}

/// Comma-separated values, of which any may match.
pub struct AnyOf<T>(Vec<T>);

impl<T> AnyOf<T> {
    pub fn any(&self, holds: impl FnMut(&T) -> bool) -> bool {
        self.0.is_empty() || self.0.iter().any(holds)
    }

    pub fn allows(&self, value: &T) -> bool
    where
        T: PartialEq,
    {
        self.any(|it| it == value)
    }
}

impl<T> Default for AnyOf<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for AnyOf<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let values = terms(&text)?.into_iter().map(|it| T::deserialize(StrDeserializer::new(it)));
        values.collect::<Result<_, _>>().map(Self)
    }
}

/// Return only clusters whose labels match all of these terms, separated by commas: `key=value`,
/// `key!=value`, `key` or `!key`.
#[derive(Default)]
pub struct Selector(Vec<Term>);

struct Term {
    key: String,
    /// `None` for any value.
    value: Option<String>,
    negated: bool,
}

impl Selector {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Term { key, value, negated }| {
            let found = labels.get(key);
            found.is_some_and(|found| value.as_ref().is_none_or(|it| it == found)) != *negated
        })
    }
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let term = |text: &str| {
            let (key, value, unnegated) = match text.split_once('=') {
                Some((key, value)) => (key, Some(value.to_owned()), key.strip_suffix('!')),
                None => (text, None, text.strip_prefix('!')),
            };
            match unnegated.unwrap_or(key) {
                "" => Err(de::Error::custom("write key=value, key!=value, key or !key")),
                key => Ok(Term { key: key.to_owned(), value, negated: unnegated.is_some() }),
            }
        };
        let text = String::deserialize(deserializer)?;
        terms(&text)?.into_iter().map(term).collect::<Result<_, _>>().map(Self)
    }
}

fn terms<E: de::Error>(text: &str) -> Result<Vec<&str>, E> {
    /// Bounds the cost, since each term is tried on every record of a list.
    const MAX: usize = 32;

    let terms: Vec<_> = text.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
    if terms.len() > MAX {
        return Err(E::custom(format!("give at most {MAX} terms")));
    }
    Ok(terms)
}
