//! No restore, clone or default loses data or lets anyone in.

mod binding;
mod hub;
mod keys;
mod network;
mod restores;
mod volumes;
