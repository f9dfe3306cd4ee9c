//! The streams that an agent opens on each connection.

use anyhow::{Context, bail};
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::wire::{Hello, IDLE_TIMEOUT, Open, Reader, Writer};
use quinn::{Connection, RecvStream, SendStream};
use tokio::time::timeout;

pub type Stream = (Writer<SendStream>, Reader<RecvStream>);

pub struct Streams {
    pub sync: Stream,
    pub reports: Reader<RecvStream>,
    pub trust: Stream,
    pub events: Stream,
}

/// What an agent has connected for.
pub enum Opening {
    /// With the encrypted recovery data that the agent keeps, if any.
    Stay(Box<(Hello, Option<Blob>, Streams)>),
    Leave(Box<Stream>),
}

impl Streams {
    pub async fn accept(connection: &Connection) -> anyhow::Result<Opening> {
        let next = || accept_one(connection);
        let first = match next().await? {
            (Open::Leave, stream) => return Ok(Opening::Leave(Box::new(stream))),
            first => first,
        };
        let (
            (Open::Sync(hello), sync),
            (Open::Status, (_, reports)),
            (Open::Trust(recovery_data), trust),
            (Open::Journal, events),
        ) = (first, next().await?, next().await?, next().await?)
        else {
            bail!("the streams are not for sync, status, trust and the journal, in that order");
        };
        Ok(Opening::Stay(Box::new((hello, recovery_data, Self { sync, reports, trust, events }))))
    }
}

async fn accept_one(connection: &Connection) -> anyhow::Result<(Open, Stream)> {
    let open = async {
        let (send, receive) = connection.accept_bi().await?;
        let mut reader = Reader::new(receive);
        Ok((reader.receive().await?, (Writer::new(send), reader)))
    };
    timeout(IDLE_TIMEOUT, open).await.context("the agent opened no stream")?
}
