//! `make demo`: a hub and two real clusters serving an example, until Ctrl-C.

mod control;
mod serve;
mod shell;
mod show;

use std::env;
use std::process::{self, ExitCode};

use anyhow::Result;
use nomadpaas_lab::sandbox::{self, Sandbox};
use nomadpaas_lab::{Lab, logs};
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    if env::args().nth(1).is_some_and(|command| command == "serve") {
        serve::run().await?;
        return Ok(ExitCode::SUCCESS);
    }
    if env::args().len() > 1 {
        eprintln!("Usage: nomadpaas-demo\n\nRuns a hub and two clusters until Ctrl-C.");
        return Ok(ExitCode::from(2));
    }
    if Lab::is_in_sandbox() {
        let shown = show_until(&Lab::sandboxed().await?, sandbox::parent_gone()).await;
        // Returning would wait for the thread that `parent_gone` has blocked on standard input.
        process::exit(i32::from(!shown));
    }

    let interrupted = interruption()?;
    let shown = match sandbox::check_support() {
        Ok(()) => Sandbox::spawn(&[])?.wait(interrupted).await?.success(),
        Err(reason) => {
            println!("Running plain processes instead of containers: {reason}.");
            show_until(&Lab::on_loopback()?, interrupted).await
        }
    };
    Ok(if shown { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Returns true when `stop` does, or false once it has explained why the demo could not start.
async fn show_until(lab: &Lab, stop: impl Future<Output = ()>) -> bool {
    tokio::select! {
        // Ctrl-C also ends whatever command is being waited for, and that is no failure.
        biased;
        () = stop => true,
        Err(error) = show::run(lab) => {
            if let Err(unreadable) = logs::print(&lab.logs()) {
                eprintln!("cannot read the logs: {unreadable:#}");
            }
            eprintln!("\nThe demo failed: {error:#}");
            false
        }
    }
}

/// Starts listening at once, so that no signal can end the demo before it has cleaned up.
fn interruption() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}
