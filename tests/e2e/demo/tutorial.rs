//! Follows a tutorial as its reader would.
//!
//! Each command of a `console` block is run, and must print the lines below it. A `diff` block is
//! an edit of `app.yaml`. Other blocks are only for reading.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::eventually;
use tokio::time::sleep;

use super::attempt;
use crate::manual;

/// Commands that a reader repeats until they show what the page does. `curl` is not one, because
/// the tutorials use it to show that the app never stopped answering.
const REPEATED: [&str; 5] = [
    "nomadpaas status",
    "nomadpaas events",
    "nomadpaas cluster list",
    "nomad job status",
    "demo agent aws status",
];

/// `enter` is the command that the demo printed for setting up a shell.
pub async fn follow(page: &str, enter: &str) -> Result<()> {
    let folder = attempt(&format!("{enter} && pwd")).await?.success()?;
    let mut commands = 0;
    for example in manual::examples(page)? {
        match example.language.as_str() {
            "diff" => edit(&Path::new(folder.trim_end()).join("app.yaml"), &example.text)
                .context(example.place)?,
            "console" => {
                for step in format!("\n{}", example.text).split("\n$ ").skip(1) {
                    let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
                    run(enter, command, shown).await.context(example.place.clone())?;
                    commands += 1;
                }
            }
            _ => {}
        }
    }
    ensure!(commands > 0, "{page} has no command to run");
    Ok(())
}

fn edit(file: &Path, diff: &str) -> Result<()> {
    let without = |sign| {
        let lines = diff.split_inclusive('\n').filter(|line| !line.starts_with(sign));
        lines.map(|line| &line[1..]).collect::<String>()
    };
    let (before, after, text) = (without('+'), without('-'), fs::read_to_string(file)?);
    ensure!(text.matches(&before).count() == 1, "the edit does not fit this file:\n{text}");
    Ok(fs::write(file, text.replace(&before, &after))?)
}

async fn run(enter: &str, command: &str, shown: &str) -> Result<()> {
    let once = async || {
        let ended = attempt(&format!("{enter}\nexec 2>&1\n{command}")).await?;
        let (code, printed) = (ended.code, ended.stdout);
        let should_fail = shown.lines().any(|line| line.starts_with("error:"));
        ensure!((code != Some(0)) == should_fail, "`{command}` ended with {code:?}:\n{printed}");
        let missing = first_missing(shown, &printed);
        ensure!(missing.is_none(), "`{command}` did not print {missing:?}:\n{printed}");
        Ok(())
    };
    if REPEATED.iter().any(|start| command.starts_with(start)) {
        // Each try starts several programs, so they come only as often as a reader's would.
        let after_a_pause = async || {
            sleep(Duration::from_secs(1)).await;
            once().await
        };
        eventually(command, after_a_pause).await
    } else {
        once().await
    }
}

/// The first line of `shown` that `printed` lacks. Lines must come in order, and `printed` may have
/// others between them. Spacing does not matter, and `…` stands for any text.
fn first_missing<'a>(shown: &'a str, printed: &str) -> Option<&'a str> {
    let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut printed = printed.lines().map(squeezed);
    shown.lines().filter(|line| !["", "…"].contains(line)).find(|line| {
        let pattern = squeezed(line);
        !printed.any(|line| {
            let mut pieces = pattern.split('…').map(str::trim);
            let start = pieces.next().and_then(|first| line.strip_prefix(first));
            let after = |rest, piece| str::split_once(rest, piece).map(|(_, after)| after);
            let rest = start.and_then(|start| pieces.try_fold(start, after));
            rest.is_some_and(|rest| rest.is_empty() || pattern.ends_with('…'))
        })
    })
}

#[test]
fn shown_lines_must_be_printed_in_order() {
    let printed = "CLUSTER PHASE\naws   healthy  2s ago\ngcp   failed\n";
    assert_eq!(first_missing("aws … ago\n…\ngcp failed", printed), None);
    assert_eq!(first_missing("gcp failed\naws …", printed), Some("aws …"));
    assert_eq!(first_missing("gcp fail", printed), Some("gcp fail"));
    assert_eq!(first_missing("gcp … healthy", printed), Some("gcp … healthy"));
    assert_eq!(first_missing("healthy", printed), Some("healthy"));
}
