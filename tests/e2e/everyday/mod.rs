//! Everyday changes never hurt a running app.

mod edge;
mod failures;
mod guards;
mod moves;
mod probes;
mod revisions;
mod routes;
mod secrets;
mod under_load;
mod workloads;
