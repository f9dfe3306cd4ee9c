//! `make bench`: the edge beside Traefik's own catalog provider, how long a cluster's repairs take,
//! and the hub under a whole fleet.
//!
//! Arguments such as `managed-1000`, `fanout-500` or `fleet` choose among the scenarios.

mod allocations;
mod choice;
mod contenders;
mod fleet;
mod repairs;
mod scenario;

use std::env;
use std::process::{self, ExitCode};

use anyhow::{Context, Result};
use choice::Bench;
use nomadpaas_lab::sandbox::{self, Sandbox};
use nomadpaas_lab::{Lab, logs};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let benches = choice::parse(&env::args().skip(1).collect::<Vec<_>>())?;
    if Lab::is_in_sandbox() {
        let bench = benches.first().context("no scenario was named")?;
        let lab = match bench {
            Bench::Edge(_) | Bench::Repairs => Lab::sandboxed().await?,
            Bench::Fleet(_) => Lab::sandboxed_on_disk().await?,
        };
        let run = async {
            match bench {
                Bench::Edge(edge) => edge.run(&lab).await,
                Bench::Repairs => repairs::run(&lab).await,
                Bench::Fleet(rows) => rows.run(&lab).await,
            }
        };
        let outcome = tokio::select! {
            outcome = Box::pin(run) => outcome,
            () = sandbox::parent_gone() => Ok(()),
        };
        if let Err(error) = &outcome {
            logs::print(&lab.logs())?;
            eprintln!("{} failed: {error:#}", bench.names().join(" "));
        }
        // Returning would wait for the thread that `parent_gone` has blocked on standard input.
        process::exit(i32::from(outcome.is_err()));
    }

    for names in benches.iter().map(Bench::names) {
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let interrupted = async { drop(tokio::signal::ctrl_c().await) };
        if !Sandbox::spawn(&names)?.wait(interrupted).await?.success() {
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}
