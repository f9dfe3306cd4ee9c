//! Names in Consul and Vault that both the writer and the agents' own policies refer to.

/// Apart from the agents' own keys, which every agent may read.
pub const STATES: &str = "nomadpaas-state/";

/// Followed by an agent's id, for the policy of the token that `join` made for that agent.
pub const AGENT_POLICIES: &str = "nomadpaas-agent-";
