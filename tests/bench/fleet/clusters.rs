//! The rows that take many clusters.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::Lab;
use tokio::time::{Instant, sleep};

use super::Row;
use super::figures::{Times, Usage, line};
use super::stage::{Reading, Stage};

const BULK_APPS: usize = 50;

/// What each cluster runs in the other rows.
const STANDING_APPS: usize = 5;

/// For the hub to finish with one row before the next.
const REST: Duration = Duration::from_secs(5);

/// Each link also has work that comes once a minute.
const IDLE: Duration = Duration::from_mins(1);

pub async fn bulk(lab: &Lab, size: usize) -> Result<()> {
    let mut stage = Stage::set(lab, size).await?;
    println!("\nbulk-{size}: {BULK_APPS} apps to every cluster (target at 2000: 20 s, 512 MiB)");
    let (before, start) = (stage.read()?, Instant::now());
    let times = Times(stage.deploy(0..BULK_APPS, 0).await?);
    stage.await_healthy(BULK_APPS - 1).await?;
    line("all acknowledged after", format_args!("{:.1?}", times.percentile(100)));
    line("the last shows healthy", format_args!("{:.1?}", start.elapsed()));
    stage.account(&before).map(drop)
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
    let (mut stage, mut used) = (Stage::set(lab, size).await?, Vec::new());
    stage.deploy(0..STANDING_APPS, 0).await?;
    stage.await_healthy(STANDING_APPS - 1).await?;
    sleep(REST).await;
    if is_chosen(Row::Idle) {
        used.push(("idle", idle(&mut stage).await?));
    }
    if is_chosen(Row::Fanout) {
        used.push(("one deploy", fan_out(&mut stage).await?));
    }
    if is_chosen(Row::Restart) {
        used.push(("restart", restart(&mut stage).await?));
    }
    stage.strike().await?;
    Ok(used)
}

async fn idle(stage: &mut Stage) -> Result<Usage> {
    println!(
        "\nidle-{}: {IDLE:?} of heartbeats (target at 10000: 15% of a core, 1 GiB)",
        stage.size
    );
    let before = stage.read()?;
    sleep(IDLE).await;
    let hub = stage.account(&before)?;
    line("hub's share of a core", format_args!("{:.1}%", hub.cpu.div_duration_f64(IDLE) * 100.0));
    let lost = stage.swarm.until(|_| true).await?.syncs;
    ensure!(lost == 0, "{lost} agents lost their link meanwhile");
    Ok(hub)
}

/// Returns what one deploy took, with its status and the heartbeats meanwhile.
async fn fan_out(stage: &mut Stage) -> Result<Usage> {
    let (size, before, mut times) = (stage.size, stage.read()?, Times::default());
    let rounds: u16 = if size <= 1000 { 30 } else { 8 };
    println!(
        "\nfanout-{size}: one app to every cluster, {rounds} times (target for p99: 100 ms at 100, \
         2 s at 10000)"
    );
    for round in 1..=usize::from(rounds) {
        let index = round % STANDING_APPS;
        times.0.extend(stage.deploy(index..index + 1, round).await?);
        stage.await_healthy(index).await?;
    }
    line("call to acknowledgement", times);
    let hub = stage.account(&before)?;
    Ok(Usage { cpu: hub.cpu / u32::from(rounds), ..hub })
}

async fn restart(stage: &mut Stage) -> Result<Usage> {
    let size = stage.size;
    println!("\nrestart-{size}: kill -9, and start (target at 10000: 60 s, no intent sent again)");
    let (before, start) = (Reading { hub: Usage::default(), ..stage.read()? }, Instant::now());
    stage.hub.kill().await?;
    stage.hub.start().await?;
    line("the API is ready after", format_args!("{:.1?}", start.elapsed()));
    let seen = stage.swarm.until(|seen| seen.syncs >= size).await?;
    line("all in sync after", format_args!("{:.1?}", start.elapsed()));
    stage.await_healthy(0).await?;
    line("an app shows healthy", format_args!("{:.1?}", start.elapsed()));
    line("intents sent again", seen.repeats + seen.receipts.len());
    stage.account(&before)
}
