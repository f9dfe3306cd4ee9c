//! The request and response bodies of the hub's HTTP API, one file for each subject.
//!
//! The doc comments of `ToSchema` types are published in the OpenAPI document. Start at
//! [`AppView`]. This module uses `tls`, `model` and what is below them. The hub has the handlers.

pub mod access;
mod app;
pub mod catalog;
mod cluster;
pub mod components;
pub mod consul_token;
mod cordon;
mod event;
pub mod exec;
pub mod fleet;
pub mod instances;
pub mod inventory;
pub mod logs;
pub mod plan;
pub mod resources;
pub mod rollout;
mod secret;
pub mod sign_in;
pub mod site;
pub mod source;
mod tenant;
mod trust;
pub mod volumes;

use std::collections::BTreeMap;

pub use app::*;
pub use cluster::*;
pub use cordon::*;
pub use event::Event;
pub use secret::*;
use serde::{Deserialize, Serialize};
pub use tenant::*;
pub use trust::{AuthorityPatch, AuthorityView, EnrolledAgent, Retirement, RevokedAgent, Rotation};
use utoipa::ToSchema;

pub type Labels = BTreeMap<String, String>;

/// One page of a list.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass this as `cursor` to get the next page. Null on the last page.
    pub next: Option<String>,
}

/// An RFC 9457 problem document.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub r#type: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
    pub errors: Vec<FieldNote>,
}

/// An error or a warning about one field of a request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FieldNote {
    /// A JSON pointer into the request's body; empty for the request as a whole.
    pub pointer: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    pub detail: String,
}
