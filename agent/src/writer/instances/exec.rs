//! Relays a command's input and output between the hub and Nomad.

mod session;
mod wrapper;

use std::time::Duration;

use nomadpaas_shared::api::exec::ExecInput;
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::wire::{Answer, ExecRequest, FrameError, Reader, Rejection, Writer};
use quinn::{RecvStream, SendStream};
use session::Session;
use tokio::time::{sleep, timeout};

use super::{App, StreamLimits};
use crate::clients::nomad::ExecWriter;

/// Long enough for a shell to get back to its prompt.
const KEYSTROKE: Duration = Duration::from_millis(300);

/// How long a command is given to end after its user has disconnected.
const HANG_UP_TIMEOUT: Duration = Duration::from_secs(2);

/// For starting a command's wrapper, and for ending it. The hub waits 30 s for the start.
const WRAPPER_TIMEOUT: Duration = Duration::from_secs(25);

/// `disconnected` resolves when the hub stops listening.
pub async fn serve(
    app: &App<'_>,
    request: &ExecRequest,
    limits: &StreamLimits,
    (mut reply, mut input): (Writer<SendStream>, Reader<RecvStream>),
    disconnected: impl Future<Output = ()>,
) -> Result<(), FrameError> {
    let nomad = app.cx.nomad;
    let start = async {
        let permit = limits.take(app.tenant)?;
        let found = app.running_instance(&request.instance).await?;
        let started = timeout(WRAPPER_TIMEOUT, Session::start(nomad, &found.allocation, request));
        let late = |_| Rejection::Unavailable("Nomad did not start the command in time".into());
        let started = started.await.map_err(late)??;
        Answer::Ok((permit, found.allocation, started))
    };
    let (_permit, allocation, (mut stdin, mut session)) = match start.await {
        Ok(started) => started,
        Err(rejection) => return reply.send(&Answer::<()>::Err(rejection)).await,
    };
    let typing = async {
        while let Ok(input) = input.receive().await {
            stdin.send(input).await;
        }
    };
    let has_ended = tokio::select! {
        shown = show(&mut session, &mut reply) => shown.is_ok(),
        () = typing => false,
        () = disconnected => false,
    };
    if !has_ended {
        let _ = timeout(HANG_UP_TIMEOUT, hang_up(&mut stdin, request.tty)).await;
    }
    let _ = timeout(WRAPPER_TIMEOUT, session.close(nomad, &allocation, request)).await;
    Ok(())
}

async fn show(session: &mut Session, reply: &mut Writer<SendStream>) -> Result<(), FrameError> {
    reply.send(&Answer::Ok(())).await?;
    loop {
        let output = session.next().await;
        reply.send(&output).await?;
        if output.is_last() {
            return Ok(());
        }
    }
}

/// Nomad cannot signal a command, and Docker lets one outlive its connection. So this does what a
/// person would: Ctrl-C, and then Ctrl-D.
async fn hang_up(stdin: &mut ExecWriter, has_terminal: bool) {
    if has_terminal {
        for key in [0x03, 0x04] {
            stdin.send(ExecInput::Stdin { data: Blob(vec![key]) }).await;
            sleep(KEYSTROKE).await;
        }
    }
    stdin.send(ExecInput::Eof).await;
}
