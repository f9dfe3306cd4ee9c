pub mod hosts;
pub mod rule;
