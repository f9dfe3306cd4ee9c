//! Relays a command's input and output between the hub and Nomad.

use std::time::Duration;

use nomadpaas_shared::api::exec::ExecInput;
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::wire::{Answer, ExecRequest, FrameError, Reader, Writer};
use quinn::{RecvStream, SendStream};
use tokio::time::{sleep, timeout};

use super::{App, Seats};
use crate::clients::nomad::{Keyboard, Screen};

/// Long enough for a shell to get back to its prompt.
const KEYSTROKE: Duration = Duration::from_millis(300);

/// How long a command that nobody watches is given to end.
const FAREWELL: Duration = Duration::from_secs(2);

/// `left` resolves when the hub stops listening.
pub async fn serve(
    app: &App<'_>,
    request: &ExecRequest,
    seats: &Seats,
    (mut reply, mut input): (Writer<SendStream>, Reader<RecvStream>),
    left: impl Future<Output = ()>,
) -> Result<(), FrameError> {
    let start = async {
        let seat = seats.take(app.tenant)?;
        let found = app.running_instance(&request.instance).await?;
        Answer::Ok((seat, app.agent.nomad.exec(&found.allocation, request).await?))
    };
    let (_seat, (mut keyboard, mut screen)) = match start.await {
        Ok(started) => started,
        Err(declined) => return reply.send(&Answer::<()>::Err(declined)).await,
    };
    let typing = async {
        while let Ok(input) = input.receive().await {
            keyboard.send(input).await;
        }
    };
    let has_ended = tokio::select! {
        shown = show(&mut screen, &mut reply) => shown.is_ok(),
        () = typing => false,
        () = left => false,
    };
    if !has_ended {
        let _ = timeout(FAREWELL, hang_up(&mut keyboard, request.tty)).await;
    }
    Ok(())
}

async fn show(screen: &mut Screen, reply: &mut Writer<SendStream>) -> Result<(), FrameError> {
    reply.send(&Answer::Ok(())).await?;
    loop {
        let output = screen.next().await;
        reply.send(&output).await?;
        if output.is_last() {
            return Ok(());
        }
    }
}

/// Nomad cannot signal a command, and Docker lets one outlive its connection. So this does what a
/// person would: Ctrl-C, and then Ctrl-D.
async fn hang_up(keyboard: &mut Keyboard, has_terminal: bool) {
    if has_terminal {
        for key in [0x03, 0x04] {
            keyboard.send(ExecInput::Stdin { data: Blob(vec![key]) }).await;
            sleep(KEYSTROKE).await;
        }
    }
    keyboard.send(ExecInput::Eof).await;
}
