//! One command in an allocation. It ends with an exit code only if all of its output was read.

use nomadpaas_shared::api::exec::{ExecInput, ExecOutput};
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::wire::{Answer, ExecRequest, Rejection};

use super::wrapper::Wrapper;
use crate::clients::Nomad;
use crate::clients::nomad::{Allocation, ExecReader, ExecWriter};

/// How often the wrapper is started while Nomad reports it ended before Docker has begun it.
const ATTEMPTS: usize = 10;

const UNVERIFIED: &str = "the command exited with 0, but its output may be incomplete: Nomad can \
                          drop the end of it, and the image has no /bin/sh to prevent that";

pub struct Session {
    reader: ExecReader,
    /// `None` in an image that has no shell, and once Nomad says that the shell has ended.
    wrapper: Option<Wrapper>,
    has_terminal: bool,
}

impl Session {
    pub async fn start(
        nomad: &Nomad,
        allocation: &Allocation,
        request: &ExecRequest,
    ) -> Answer<(ExecWriter, Self)> {
        let has_terminal = request.tty;
        for _ in 0..ATTEMPTS {
            let mut wrapper = Wrapper::new(has_terminal);
            let sent = ExecRequest { command: wrapper.around(&request.command), ..request.clone() };
            let (mut stdin, mut reader) = nomad.exec(allocation, &sent).await?;
            match await_ready(&mut reader, &mut wrapper).await? {
                None => {
                    stdin.send(ExecInput::Stdin { data: Blob(vec![b'\n']) }).await;
                    return Ok((stdin, Self { reader, wrapper: Some(wrapper), has_terminal }));
                }
                // The command has not run, since the wrapper never got its line.
                Some(0) => {}
                Some(_) => {
                    let (stdin, reader) = nomad.exec(allocation, request).await?;
                    return Ok((stdin, Self { reader, wrapper: None, has_terminal }));
                }
            }
        }
        Err(Rejection::Unavailable("the node is too busy to start the command; try again".into()))
    }

    pub async fn next(&mut self) -> ExecOutput {
        let Some(wrapper) = &mut self.wrapper else {
            return match self.reader.next().await {
                // At a terminal, a person reads the output and no program relies on it.
                ExecOutput::Exited { code: 0 } if !self.has_terminal => {
                    ExecOutput::Failed { message: UNVERIFIED.to_owned() }
                }
                output => output,
            };
        };
        loop {
            if let Some(code) = wrapper.exit_code() {
                return ExecOutput::Exited { code };
            }
            let output = match self.reader.next().await {
                ExecOutput::Stdout { data } => wrapper.stdout(&data.0),
                ExecOutput::Stderr { data } => wrapper.stderr(&data.0),
                ExecOutput::Exited { code } => {
                    self.wrapper = None;
                    let message = format!(
                        "the command was cut off with the status {code}, so its output may be \
                         incomplete; its instance may have stopped"
                    );
                    return ExecOutput::Failed { message };
                }
                other => Some(other),
            };
            if let Some(output) = output {
                return output;
            }
        }
    }

    /// Ends the wrapper, which otherwise sleeps on after its command.
    pub async fn close(self, nomad: &Nomad, allocation: &Allocation, request: &ExecRequest) {
        let Some(command) = self.wrapper.and_then(|wrapper| wrapper.release()) else { return };
        let request = ExecRequest { command, tty: false, ..request.clone() };
        match nomad.exec(allocation, &request).await {
            Ok((mut stdin, mut reader)) => {
                stdin.send(ExecInput::Eof).await;
                while !reader.next().await.is_last() {}
            }
            Err(error) => tracing::debug!("a command's wrapper is left to end by itself: {error}"),
        }
    }
}

/// Returns the exit code if Nomad reports one first.
async fn await_ready(reader: &mut ExecReader, wrapper: &mut Wrapper) -> Answer<Option<i32>> {
    while !wrapper.is_ready() {
        match reader.next().await {
            ExecOutput::Stdout { data } => drop(wrapper.stdout(&data.0)),
            ExecOutput::Exited { code } => return Ok(Some(code)),
            ExecOutput::Failed { message } => return Err(Rejection::Unavailable(message)),
            ExecOutput::Stderr { .. } | ExecOutput::Started(_) => {}
        }
    }
    Ok(None)
}
