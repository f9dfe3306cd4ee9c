//! The stores, and several hubs on one of them.

mod calls;
mod failover;
mod stores;

use anyhow::{Result, ensure};
use nomadpaas_lab::programs::Finished;
use nomadpaas_lab::{Engine, Hub, Lab, StoreServer};

/// Two replicas, of which the first holds the lease.
async fn replicas(lab: &Lab, engine: Engine) -> Result<(StoreServer, [Hub; 2])> {
    let server = lab.store(engine).await?;
    let first = lab.hub_on(&server.url()).await?;
    let second = lab.twin_of(&first, "second", &server.url())?;
    second.start().await?;
    Ok((server, [first, second]))
}

fn refused(ended: &Finished, cause: &str) -> Result<()> {
    ensure!(ended.code == Some(1) && ended.stderr.contains(cause), "not {cause:?}: {ended:?}");
    Ok(())
}
