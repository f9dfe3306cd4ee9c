//! A node's identity and keys: clones, joining, leaving and rotation.
