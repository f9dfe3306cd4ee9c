//! What the hub, the agent and the command line agree on.
//!
//! Everything here is a function from values to values: no sockets, no files and no clock.

pub mod api;
pub mod certificate;
pub mod edge;
pub mod format;
pub mod hosts;
pub mod model;
pub mod names;
pub mod oam;
pub mod seal;
pub mod text;
pub mod tls;
pub mod translate;
pub mod wire;
