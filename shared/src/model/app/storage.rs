//! What a task mounts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{AbsolutePath, RelativePath, Value, is_default};
use crate::names::{CsiVolumeId, VolumeName};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    pub source: Source,
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Source {
    /// A folder that lives as long as the allocation, shared by the tasks that name it.
    Ephemeral {
        name: VolumeName,
        #[serde(default, skip_serializing_if = "is_default")]
        sub_path: Option<RelativePath>,
    },
    /// A folder in one task's memory.
    Memory,
    /// A folder on one node, made on demand. It belongs to the app and outlives it.
    Host { name: VolumeName },
    /// A CSI volume that is registered in the environment's namespace.
    Csi { id: CsiVolumeId, access: CsiAccess },
    /// A path of the node itself, where the agent's configuration allows it.
    HostPath {
        path: AbsolutePath,
        #[serde(default, skip_serializing_if = "is_default")]
        propagation: Option<Propagation>,
    },
    /// A folder of files that Nomad renders from the app's document or from secrets.
    Folder(BTreeMap<RelativePath, File>),
    /// One such file.
    File(File),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub content: Value,
    pub mode: u16,
}

/// Spelled as Nomad spells it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CsiAccess {
    SingleNodeWriter,
    MultiNodeReaderOnly,
    MultiNodeMultiWriter,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Propagation {
    HostToContainer,
}

impl Source {
    /// The files to render, each with its path below the mount. A single file has no path.
    pub fn files(&self) -> Vec<(Option<&RelativePath>, &File)> {
        match self {
            Self::Folder(files) => files.iter().map(|(path, file)| (Some(path), file)).collect(),
            Self::File(file) => vec![(None, file)],
            _ => Vec::new(),
        }
    }
}

impl Mount {
    /// Whether an old and a new replica must not mount this volume at the same time.
    pub fn is_exclusive(&self) -> bool {
        match self.source {
            Source::Host { .. } => !self.read_only,
            Source::Csi { access, .. } => access == CsiAccess::SingleNodeWriter,
            _ => false,
        }
    }
}
