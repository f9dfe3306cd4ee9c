//! The messages of an `exec` WebSocket. Each is one JSON text message, with its `data` in base64.

use serde::{Deserialize, Serialize};

use crate::model::Blob;
use crate::names::{ClusterName, ComponentName};

/// The largest message that the hub takes. 32 KiB of input fit in one.
pub const MAX_MESSAGE_BYTES: usize = 64 * 1024;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ExecInput {
    Stdin {
        data: Blob,
    },
    /// The input has ended.
    Eof,
    /// The terminal's size, at the start and when it changes.
    Resize {
        columns: u16,
        rows: u16,
    },
}

/// `Started` comes first. `Exited` or `Failed` comes last, and then the hub closes the socket.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ExecOutput {
    Started(ExecTarget),
    /// With a terminal, standard error arrives here too.
    Stdout {
        data: Blob,
    },
    Stderr {
        data: Blob,
    },
    Exited {
        code: i32,
    },
    /// The command could not start, or its exit code will never be known.
    Failed {
        message: String,
    },
}

impl ExecOutput {
    pub fn is_last(&self) -> bool {
        matches!(self, Self::Exited { .. } | Self::Failed { .. })
    }
}

/// Where a command runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExecTarget {
    pub cluster: ClusterName,
    pub component: ComponentName,
    pub instance: String,
    pub task: String,
}
