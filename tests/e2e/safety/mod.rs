//! No restore, clone or default loses data or lets anyone in.

mod hub;
mod keys;
mod network;
