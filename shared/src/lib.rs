//! The types and pure functions that the hub, the agent and the CLI share.
//!
//! Nothing here opens a socket or a file, or reads the clock. To follow an app, start at
//! [`oam::parse`], which reads a file into a [`model::app::Application`]. The hub signs each
//! cluster's part of it as a [`model::intent::Intent`], and the agent calls [`translate::job`].
//!
//! A module imports only from the rows below its own:
//!
//! | Modules | Hold |
//! | --- | --- |
//! | [`hosts`] | Rules on the hosts that an app may serve |
//! | [`oam`] | The reader of users' files |
//! | [`translate`], [`wire`] | Apps to Nomad jobs; the agent's protocol |
//! | [`api`], [`edge`], [`encryption`] | The HTTP API's bodies; proxy routes; encryption |
//! | [`tls`] | Mutual TLS between hub and agent |
//! | [`model`] | What is stored, signed and reported |
//! | [`certificate`] | Tenants' TLS certificates |
//! | [`names`], [`mod@format`], [`text`] | Checked names; versioned JSON; decoding bytes |

pub mod api;
pub mod certificate;
pub mod edge;
pub mod encryption;
pub mod format;
pub mod hosts;
pub mod model;
pub mod names;
pub mod oam;
pub mod text;
pub mod tls;
pub mod translate;
pub mod wire;
