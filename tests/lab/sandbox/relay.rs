//! Makes a port in the lab reachable from the user's own shell.

use std::fs::File;
use std::net::{self, Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::thread;

use anyhow::{Result, anyhow};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};

/// `launch.sh` leaves the machine's network namespace open here.
const MACHINE_NETWORK: &str = "/proc/1/fd/3";

/// Relays a free port on the machine's loopback to `target` for as long as the lab lives.
pub fn publish(target: SocketAddr, sandboxed: bool) -> Result<SocketAddr> {
    // A socket stays in the namespace that it was made in, so only this one thread has to leave.
    let bind = move || -> Result<net::TcpListener> {
        if sandboxed {
            let network = File::open(MACHINE_NETWORK)?;
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
        }
        Ok(net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)
    };
    let listener = thread::spawn(bind).join().map_err(|_| anyhow!("binding panicked"))??;
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let published = listener.local_addr()?;

    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                copy_bidirectional(&mut client, &mut TcpStream::connect(target).await?).await
            });
        }
    });
    Ok(published)
}
