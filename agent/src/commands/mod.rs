pub mod config;
pub mod doctor;
pub mod membership;
pub mod operator;
pub mod setup;
