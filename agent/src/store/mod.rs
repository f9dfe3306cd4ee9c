pub mod charter;
pub mod cluster;
#[cfg(test)]
pub mod crashes;
pub mod data_dir;
pub mod identity;
pub mod journal;
pub mod ledger;
pub mod status;
