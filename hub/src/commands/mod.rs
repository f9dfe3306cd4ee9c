pub mod backup;
pub mod check_config;
pub mod recover;
pub mod rotate_key;
