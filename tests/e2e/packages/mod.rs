//! The packages and their units, under real systemd.

mod contents;
mod fleet;
mod membership;

use anyhow::{Result, ensure};
use nomadpaas_lab::programs::{self, Finished};
use nomadpaas_lab::{Lab, Machine};
use tokio::process::Command;

const BUILD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/build");

/// Packages the programs under test into what the machines see as `/srv/{revision}`.
pub async fn package(lab: &Lab, revision: u32, formats: &[&str]) -> Result<()> {
    let inherited = std::env::var("PATH")?;
    let mut build = Command::new(BUILD);
    build
        .arg(programs::product_dir())
        .arg(lab.served().join(revision.to_string()))
        .args(formats)
        .env("PATH", format!("{inherited}:{}", programs::tools_dir().join("bin").display()))
        .env("TMPDIR", lab.dir())
        .env("REVISION", revision.to_string())
        .env("COMPRESSION", "0");
    Finished::run(&mut build).await?.success().map(drop)
}

/// One property of a unit, as `systemctl show` has it.
async fn property(machine: &Machine, unit: &str, name: &str) -> Result<String> {
    let value = machine.run(&format!("systemctl show --value --property {name} {unit}")).await?;
    Ok(value.trim().to_owned())
}

/// Fails unless the script does, for `reason`.
async fn refused(machine: &Machine, script: &str, reason: &str) -> Result<()> {
    let ended = machine.attempt(script).await?;
    ensure!(ended.code != Some(0) && ended.stderr.contains(reason), "not {reason:?}: {ended:#?}");
    Ok(())
}
