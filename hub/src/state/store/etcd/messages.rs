//! The few of etcd's messages that the store uses. A field that has its zero value is left out.

use nomadpaas_shared::model::Blob;
use serde::{Deserialize, Serialize};

#[derive(Serialize)]
pub struct Txn {
    pub compare: Vec<Compare>,
    pub success: Vec<Op>,
}

impl Txn {
    pub fn only_reads(&self) -> bool {
        self.success.iter().all(|op| matches!(op, Op::Range { .. }))
    }
}

#[derive(Serialize)]
#[serde(tag = "target", rename_all = "UPPERCASE")]
pub enum Compare {
    Value {
        key: Blob,
        value: Blob,
    },
    /// 0 for a key that is absent.
    Version {
        key: Blob,
        version: i64,
    },
}

#[derive(Clone, Serialize)]
pub enum Op {
    /// A `revision` of 0 is the latest.
    #[serde(rename = "request_range")]
    Range { key: Blob, range_end: Blob, limit: u32, revision: i64 },
    #[serde(rename = "request_put")]
    Put { key: Blob, value: Blob },
    #[serde(rename = "request_delete_range")]
    Delete { key: Blob, range_end: Blob },
}

impl Op {
    pub fn bytes(&self) -> usize {
        let (Self::Range { key, range_end: more, .. }
        | Self::Put { key, value: more }
        | Self::Delete { key, range_end: more }) = self;
        key.0.len() + more.0.len()
    }
}

#[derive(Deserialize)]
pub struct TxnAnswer {
    pub header: Header,
    #[serde(default)]
    pub succeeded: bool,
    #[serde(default)]
    responses: Vec<OpAnswer>,
}

impl TxnAnswer {
    pub fn pages(self) -> impl Iterator<Item = Page> {
        self.responses.into_iter().map(|answer| answer.response_range)
    }
}

#[derive(Deserialize)]
pub struct Header {
    /// A number, which protobuf's JSON writes as text.
    pub revision: String,
}

#[derive(Deserialize)]
struct OpAnswer {
    #[serde(default)]
    response_range: Page,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Page {
    pub kvs: Vec<Pair>,
    pub more: bool,
}

#[derive(Deserialize)]
pub struct Pair {
    pub key: Blob,
    #[serde(default)]
    pub value: Blob,
}

#[derive(Deserialize)]
pub struct Watched {
    result: Changes,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Changes {
    canceled: bool,
    events: Vec<Change>,
}

#[derive(Deserialize)]
struct Change {
    kv: Pair,
}

impl Watched {
    /// `None` once etcd has ended the watch.
    pub fn pairs(self) -> Option<Vec<Pair>> {
        let Changes { canceled, events } = self.result;
        (!canceled).then(|| events.into_iter().map(|change| change.kv).collect())
    }
}
