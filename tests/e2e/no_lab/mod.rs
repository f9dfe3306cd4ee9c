//! Tests of the programs and shipped files that need neither root nor a server.
//! `make check` runs this module, and leaves out the rest of the binary.

mod alerts;
mod manual;
pub mod openapi;
mod settings;
mod setup;
pub mod wire;
