//! Turns components into Nomad jobs.
