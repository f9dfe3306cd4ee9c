//! An app's logs: one JSON [`LogEntry`] a line. An empty line only keeps the connection open.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::names::{ClusterName, ComponentName};

pub const MEDIA_TYPE: &str = "application/x-ndjson";

#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum LogEntry {
    Line(LogLine),
    Notice(LogNotice),
}

/// Nomad keeps no times, so only the lines of one task's one stream are in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LogLine {
    pub cluster: ClusterName,
    pub component: ComponentName,
    pub instance: String,
    pub task: String,
    pub stream: LogStream,
    /// Without its line end. It is the app's own, and may hold markup and terminal escapes.
    pub text: String,
}

/// A notice from the platform that lines may be missing.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LogNotice {
    /// Null if it is about the whole stream.
    pub cluster: Option<ClusterName>,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum LogStream {
    Stdout,
    Stderr,
}
