//! The connection over which a request reaches an agent.

use quinn::Connection;
use uuid::Uuid;

#[derive(Clone)]
pub enum AgentRoute {
    Direct(Connection),
    /// Through the replica that the cluster's writer is connected to.
    Relayed {
        replica: Connection,
        cluster: Uuid,
    },
}
