pub mod config;
pub mod doctor;
pub mod membership;
pub mod setup;
pub mod site;
