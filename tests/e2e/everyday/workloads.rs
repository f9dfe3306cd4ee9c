//! Workloads stop and store safely.
