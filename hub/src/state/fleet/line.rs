//! The way to an agent, for a request.

use std::io;

use quinn::{Connection, RecvStream, SendStream};
use uuid::Uuid;

use crate::link::replicas::Purpose;

#[derive(Clone)]
pub enum Line {
    Direct(Connection),
    /// Through the replica that the cluster's writer is connected to.
    Relayed {
        replica: Connection,
        cluster: Uuid,
    },
}

impl Line {
    /// A stream whose other end is the agent's.
    pub async fn open_bi(&self) -> io::Result<(SendStream, RecvStream)> {
        match self {
            Self::Direct(agent) => Ok(agent.open_bi().await?),
            Self::Relayed { replica, cluster } => Purpose::Forward(*cluster).open(replica).await,
        }
    }
}
