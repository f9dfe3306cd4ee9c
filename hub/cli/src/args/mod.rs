//! The arguments that several commands take, and the code that acts on them.
//!
//! Start at `target.rs`, which picks the tenant, environment and app. This module may use any other
//! but `commands`. Doc comments on the fields of clap types are the command's help.

mod confirm;
mod source;
mod target;
mod wait;

pub use confirm::Confirm;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};
pub use source::{DEFAULT_FILE, Document, Input, Source, local_app};
pub use target::{App, AppArgs, AppRef, EnvFlags, Scope, TenantFlag};
pub use wait::{Deadline, Timeout, WaitFlags};

/// Parses an enum's variant by its name in the API.
pub fn variant<T: DeserializeOwned>(name: &str) -> Result<T, String> {
    T::deserialize(StrDeserializer::<Error>::new(name)).map_err(|error| {
        let text = error.to_string();
        text.rsplit_once(", expected ")
            .map_or_else(|| text.clone(), |(_, known)| format!("use {known}"))
    })
}

/// Joins values with commas, for an API filter that matches any of them.
pub fn any_of(values: &[impl std::fmt::Display]) -> Option<String> {
    let values: Vec<_> = values.iter().map(ToString::to_string).collect();
    (!values.is_empty()).then(|| values.join(","))
}

#[derive(clap::Args)]
pub struct ForceGit {
    /// Make the change even if it would harm a running app, or a Git source owns the object (which
    /// then goes out of sync)
    #[arg(long)]
    pub force: bool,
}
