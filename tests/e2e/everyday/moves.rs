//! An app leaves a cluster only once it is healthy on the next.
