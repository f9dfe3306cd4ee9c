//! Names in Consul and Vault that both the writer and the agents' own policies refer to.

/// The prefix of OpenTofu's states in Consul, apart from the keys that every agent may read.
pub const STATE_PREFIX: &str = "nomadpaas-state/";

/// The prefix of the Vault policy that `join` makes for one agent. The agent's id follows it.
pub const AGENT_POLICY_PREFIX: &str = "nomadpaas-agent-";
