//! The arguments that several commands take.

mod consent;
mod locator;
mod past_git;
mod source;
mod waiting;

pub use consent::Consent;
pub use locator::{App, EnvFlags, Locator, Named, Scope, TenantFlag};
pub use past_git::PastGit;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};
pub use source::{DEFAULT_FILE, Document, Input, Source};
pub use waiting::{Deadline, Timeout, Waiting};

/// Reads a variant by the name that the API has for it.
pub fn variant<T: DeserializeOwned>(name: &str) -> Result<T, Error> {
    T::deserialize(StrDeserializer::new(name))
}

/// Values of which any may match, as the API's filters take them.
pub fn any_of(values: &[impl std::fmt::Display]) -> Option<String> {
    let values: Vec<_> = values.iter().map(ToString::to_string).collect();
    (!values.is_empty()).then(|| values.join(","))
}
