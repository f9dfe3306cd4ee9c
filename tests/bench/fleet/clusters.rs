//! The fleet benchmarks that need many clusters.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::Lab;
use tokio::time::{Instant, sleep};

use super::Row;
use super::figures::{Times, Usage, line};
use super::rig::{Reading, Rig};

const BULK_APPS: usize = 50;

/// What each cluster runs in the other rows.
const STANDING_APPS: usize = 5;

/// For the hub to finish with one row before the next.
const REST: Duration = Duration::from_secs(5);

/// How long the idle hub is measured. Each agent connection has work that runs once a minute.
const IDLE: Duration = Duration::from_mins(1);

pub async fn bulk(lab: &Lab, size: usize) -> Result<()> {
    let mut rig = Rig::set(lab, size).await?;
    println!("\nbulk-{size}: {BULK_APPS} apps to every cluster (target at 2000: 20 s, 512 MiB)");
    let (before, start) = (rig.read()?, Instant::now());
    let times = Times(rig.deploy(0..BULK_APPS, 0).await?);
    rig.await_healthy(BULK_APPS - 1).await?;
    line("all acknowledged after", format_args!("{:.1?}", times.percentile(100)));
    line("the last shows healthy", format_args!("{:.1?}", start.elapsed()));
    rig.account(&before).map(drop)
}

pub async fn run(lab: &Lab, rows: &BTreeSet<Row>, size: usize) -> Result<()> {
    let large = measure(lab, rows, size).await?;
    if rows.contains(&Row::Growth) {
        let small = measure(lab, rows, size / 10).await?;
        println!("\ngrowth-{size}: the hub, against {} clusters (target: 12 times)", size / 10);
        for ((name, large), (_, small)) in large.into_iter().zip(small) {
            line(name, large.against(small));
        }
    }
    Ok(())
}

/// Returns what the hub used for each row.
async fn measure(
    lab: &Lab,
    rows: &BTreeSet<Row>,
    size: usize,
) -> Result<Vec<(&'static str, Usage)>> {
    let is_chosen = |row| rows.contains(&row) || rows.contains(&Row::Growth);
    let (mut rig, mut used) = (Rig::set(lab, size).await?, Vec::new());
    rig.deploy(0..STANDING_APPS, 0).await?;
    rig.await_healthy(STANDING_APPS - 1).await?;
    sleep(REST).await;
    if is_chosen(Row::Idle) {
        used.push(("idle", idle(&mut rig).await?));
    }
    if is_chosen(Row::Fanout) {
        used.push(("one deploy", fan_out(&mut rig).await?));
    }
    if is_chosen(Row::Restart) {
        used.push(("restart", restart(&mut rig).await?));
    }
    rig.shut_down().await?;
    Ok(used)
}

async fn idle(rig: &mut Rig) -> Result<Usage> {
    println!("\nidle-{}: {IDLE:?} of heartbeats (target at 10000: 15% of a core, 1 GiB)", rig.size);
    let before = rig.read()?;
    sleep(IDLE).await;
    let hub = rig.account(&before)?;
    line("hub's share of a core", format_args!("{:.1}%", hub.cpu.div_duration_f64(IDLE) * 100.0));
    let lost = rig.swarm.until(|_| true).await?.syncs;
    ensure!(lost == 0, "{lost} agents lost their link meanwhile");
    Ok(hub)
}

/// Returns what one deploy took, with its status and the heartbeats meanwhile.
async fn fan_out(rig: &mut Rig) -> Result<Usage> {
    let (size, before, mut times) = (rig.size, rig.read()?, Times::default());
    let rounds: u16 = if size <= 1000 { 30 } else { 8 };
    println!(
        "\nfanout-{size}: one app to every cluster, {rounds} times (target for p99: 100 ms at 100, \
         2 s at 10000)"
    );
    for round in 1..=usize::from(rounds) {
        let index = round % STANDING_APPS;
        times.0.extend(rig.deploy(index..index + 1, round).await?);
        rig.await_healthy(index).await?;
    }
    line("call to acknowledgement", times);
    let hub = rig.account(&before)?;
    Ok(Usage { cpu: hub.cpu / u32::from(rounds), ..hub })
}

async fn restart(rig: &mut Rig) -> Result<Usage> {
    let size = rig.size;
    println!("\nrestart-{size}: kill -9, and start (target at 10000: 60 s, no intent sent again)");
    let (before, start) = (Reading { hub: Usage::default(), ..rig.read()? }, Instant::now());
    rig.hub.kill().await?;
    rig.hub.start().await?;
    line("the API is ready after", format_args!("{:.1?}", start.elapsed()));
    let seen = rig.swarm.until(|seen| seen.syncs >= size).await?;
    line("all in sync after", format_args!("{:.1?}", start.elapsed()));
    rig.await_healthy(0).await?;
    line("an app shows healthy", format_args!("{:.1?}", start.elapsed()));
    line("intents sent again", seen.repeats + seen.receipts.len());
    rig.account(&before)
}
