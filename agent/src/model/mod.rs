pub mod budget;
pub mod catalog;
pub mod certificates;
pub mod error;
#[cfg(test)]
pub mod fixtures;
pub mod intents;
pub mod local;
pub mod mesh;
pub mod metrics;
pub mod names;
pub mod owner;
pub mod settings;
pub mod traefik;
