//! Tenants are apart under the default settings, and routes outlast trouble on the node.
