//! JSON messages in length-prefixed frames.

use std::io;

use bytes::{Bytes, BytesMut};
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

/// Room for the digest of 50,000 objects, the largest message there is.
const MAX_FRAME_BYTES: usize = 8 * 1024 * 1024;

/// A hub has four streams each way to every agent, nearly all idle, so a stream keeps no larger
/// buffer than this between frames.
const IDLE_BYTES: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the peer closed the stream")]
    Closed,
    #[error("the peer sent a message that this release cannot read")]
    Json(#[from] serde_json::Error),
}

fn codec(limit: usize) -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder().max_frame_length(limit).new_codec()
}

pub struct Reader<R>(FramedRead<R, LengthDelimitedCodec>);

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(stream: R) -> Self {
        Self::with_limit(stream, MAX_FRAME_BYTES)
    }

    pub fn with_limit(stream: R, max_frame_bytes: usize) -> Self {
        Self(FramedRead::with_capacity(stream, codec(max_frame_bytes), IDLE_BYTES))
    }

    /// Cancel-safe: a frame that has half arrived is kept for the next call.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, FrameError> {
        self.receive_sized().await.map(|(message, _)| message)
    }

    /// The next message, and how many bytes it took.
    pub async fn receive_sized<T: DeserializeOwned>(&mut self) -> Result<(T, usize), FrameError> {
        let frame = self.0.next().await.ok_or(FrameError::Closed)??;
        let rest = self.0.read_buffer_mut();
        if frame.len() > IDLE_BYTES && rest.is_empty() {
            *rest = BytesMut::with_capacity(IDLE_BYTES);
        }
        Ok((serde_json::from_slice(&frame)?, frame.len()))
    }
}

pub struct Writer<W>(FramedWrite<W, LengthDelimitedCodec>);

impl<W: AsyncWrite + Unpin> Writer<W> {
    pub fn new(stream: W) -> Self {
        Self(FramedWrite::with_capacity(stream, codec(MAX_FRAME_BYTES), 0))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<(), FrameError> {
        let frame = serde_json::to_vec(message).expect("wire types have string keys");
        self.0.send(Bytes::from(frame)).await?;
        *self.0.write_buffer_mut() = BytesMut::new();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_frame_past_the_limit_is_refused_from_its_length_alone() {
        let mut sent = Vec::new();
        let mut writer = Writer::new(&mut sent);
        writer.send(&"short").await.unwrap();
        writer.send(&"rather longer than the limit").await.unwrap();

        let mut reader = Reader::with_limit(&sent[..15], 16);
        assert_eq!(reader.receive::<String>().await.unwrap(), "short");
        let error = reader.receive::<String>().await.unwrap_err();
        assert!(error.to_string().contains("too big"), "{error}");
    }
}
