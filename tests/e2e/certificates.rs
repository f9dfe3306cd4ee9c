//! Certificates at the edge.
