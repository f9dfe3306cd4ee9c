//! The lists that grow with the fleet.

pub mod apps;
pub mod clusters;
