//! The arguments that several commands take.

mod confirm;
mod force_git;
mod source;
mod target;
mod wait;

pub use confirm::Confirm;
pub use force_git::ForceGit;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};
pub use source::{DEFAULT_FILE, Document, Input, Source};
pub use target::{App, AppArgs, AppRef, EnvFlags, Scope, TenantFlag};
pub use wait::{Deadline, Timeout, WaitFlags};

/// Reads a variant by the name that the API has for it.
pub fn variant<T: DeserializeOwned>(name: &str) -> Result<T, Error> {
    T::deserialize(StrDeserializer::new(name))
}

/// Values of which any may match, as the API's filters take them.
pub fn any_of(values: &[impl std::fmt::Display]) -> Option<String> {
    let values: Vec<_> = values.iter().map(ToString::to_string).collect();
    (!values.is_empty()).then(|| values.join(","))
}
