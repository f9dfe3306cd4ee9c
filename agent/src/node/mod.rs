pub mod catalog;
pub mod certificates;
pub mod edge;
pub mod firewall;
pub mod metrics;
pub mod operator;
pub mod ports;
pub mod tokens;
