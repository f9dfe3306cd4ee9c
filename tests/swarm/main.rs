//! Agents that have the real link and nothing behind it, for `make bench`.
//!
//! Each line on the standard input is a join token, which adds an agent, or is empty, which asks
//! for a line of JSON that says what the agents have seen. The argument is a folder for their keys.

mod memory;

use std::convert::Infallible;
use std::env;
use std::net::{Ipv4Addr, UdpSocket};
use std::path::PathBuf;
use std::process;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use memory::{Memory, Tally};
use nomadpaas_agent::FakeAgent;
use nomadpaas_shared::wire::JoinToken;
use quinn::udp::UdpSocketState;
use quinn::{Endpoint, EndpointConfig, TokioRuntime};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::sync::Semaphore;
use tokio::task::{LocalSet, spawn_local};

/// QUIC's buffers for a socket take megabytes.
const AGENTS_PER_SOCKET: usize = 500;

/// Room for a large batch to each of them at once.
const SOCKET_BYTES: usize = 8 * 1024 * 1024;

/// Each has a socket of its own meanwhile.
const JOINING_AT_ONCE: usize = 100;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    LocalSet::new().run_until(obey()).await
}

async fn obey() -> Result<()> {
    let dir: PathBuf = env::args_os().nth(1).context("name a folder for the keys")?.into();
    let (tally, joining) = (Rc::<Tally>::default(), Rc::new(Semaphore::new(JOINING_AT_ONCE)));
    let (mut lines, mut socket, mut agents) = (BufReader::new(stdin()).lines(), bind()?, 0_usize);
    while let Some(line) = lines.next_line().await? {
        if line.is_empty() {
            println!("{}", tally.report());
            continue;
        }
        let token: JoinToken = line.parse()?;
        let (dir, memory) = (dir.join(token.cluster.as_str()), Memory::new(Rc::clone(&tally)));
        let agent = live(token, dir, socket.clone(), memory, Rc::clone(&joining));
        spawn_local(async {
            let Err(error) = Box::pin(agent).await;
            eprintln!("an agent of the swarm failed: {error:#}");
            process::exit(1);
        });
        agents += 1;
        if agents.is_multiple_of(AGENTS_PER_SOCKET) {
            socket = bind()?;
        }
    }
    Ok(())
}

async fn live(
    token: JoinToken,
    dir: PathBuf,
    socket: Endpoint,
    memory: Memory,
    joining: Rc<Semaphore>,
) -> Result<Infallible> {
    let turn = joining.acquire().await?;
    let agent = FakeAgent::join(token, &dir, socket, memory).await?;
    drop(turn);
    agent.run().await
}

fn bind() -> Result<Endpoint> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    UdpSocketState::new((&socket).into())?.set_recv_buffer_size((&socket).into(), SOCKET_BYTES)?;
    Ok(Endpoint::new(EndpointConfig::default(), None, socket, Arc::new(TokioRuntime))?)
}
