//! The hub keeps what it has, and what was revoked stays revoked.
