//! A command inside an allocation, over Nomad's WebSocket.

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use nomadpaas_shared::api::exec::{ExecInput, ExecOutput};
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::wire::ExecRequest;
use reqwest::header::{CONNECTION, HeaderValue, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{StatusCode, Upgraded};
use serde::{Deserialize, Serialize};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::{Allocation, Nomad, Result};

/// The default is 128 KiB, and Nomad sends 4 KiB at a time.
const READ_BUFFER_BYTES: usize = 16 * 1024;

const MAX_MESSAGE_BYTES: usize = 1024 * 1024;

pub struct ExecWriter(SplitSink<WebSocketStream<Upgraded>, Message>);

pub struct ExecReader(SplitStream<WebSocketStream<Upgraded>>);

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Input {
    Stdin(Pipe),
    TtySize { width: u16, height: u16 },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Output {
    stdout: Pipe,
    stderr: Pipe,
    exited: bool,
    result: Exit,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Pipe {
    data: Blob,
    close: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Exit {
    exit_code: i32,
}

impl Nomad {
    pub async fn exec(
        &self,
        allocation: &Allocation,
        ExecRequest { task, command, tty, .. }: &ExecRequest,
    ) -> Result<(ExecWriter, ExecReader)> {
        let command = serde_json::to_string(command).expect("strings can be written as JSON");
        // The request's time-out covers only the handshake, not the command.
        let request = self.get(["client", "allocation", &allocation.id, "exec"]).with(|request| {
            request
                .query(&[("task", task), ("command", &command), ("tty", &tty.to_string())])
                .header(CONNECTION, "Upgrade")
                .header(UPGRADE, "websocket")
                .header(SEC_WEBSOCKET_VERSION, HeaderValue::from(13))
                .header(SEC_WEBSOCKET_KEY, generate_key())
        });
        let response = request.send().await?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            self.http.check(response).await?;
            return Err(self.http.unreadable("it opened no WebSocket"));
        }
        let socket = response.upgrade().await.map_err(|error| self.http.unreachable(&error))?;
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .max_message_size(Some(MAX_MESSAGE_BYTES));
        let socket = WebSocketStream::from_raw_socket(socket, Role::Client, Some(config)).await;
        let (sink, stream) = socket.split();
        Ok((ExecWriter(sink), ExecReader(stream)))
    }
}

impl ExecWriter {
    /// Sends input to the command. Errors are ignored, since the [`ExecReader`] reports them.
    pub async fn send(&mut self, input: ExecInput) {
        let input = match input {
            ExecInput::Stdin { data } => Input::Stdin(Pipe { data, close: false }),
            ExecInput::Eof => Input::Stdin(Pipe { close: true, ..Pipe::default() }),
            ExecInput::Resize { columns, rows } => Input::TtySize { width: columns, height: rows },
        };
        let text = serde_json::to_string(&input).expect("an input can be written as JSON");
        let _ = self.0.send(Message::text(text)).await;
    }
}

impl ExecReader {
    pub async fn next(&mut self) -> ExecOutput {
        let message = loop {
            match self.0.next().await {
                Some(Ok(Message::Text(text))) => match serde_json::from_str(&text).map(output) {
                    Ok(Some(output)) => return output,
                    Ok(None) => {}
                    Err(error) => break format!("Nomad's answer cannot be read: {error}"),
                },
                Some(Ok(Message::Close(Some(frame)))) if !frame.reason.is_empty() => {
                    break format!("Nomad ended the command: {}", frame.reason);
                }
                Some(Ok(Message::Close(_))) | None => break "Nomad hung up".to_owned(),
                Some(Err(error)) => break format!("the connection to Nomad was lost: {error}"),
                Some(Ok(_)) => {}
            }
        };
        ExecOutput::Failed { message }
    }
}

/// `None` for a message that only closes a pipe.
fn output(Output { stdout, stderr, exited, result }: Output) -> Option<ExecOutput> {
    if !stdout.data.0.is_empty() {
        Some(ExecOutput::Stdout { data: stdout.data })
    } else if !stderr.data.0.is_empty() {
        Some(ExecOutput::Stderr { data: stderr.data })
    } else {
        exited.then_some(ExecOutput::Exited { code: result.exit_code })
    }
}
