//! What a failed lab shows of its logs.

use std::fs;
use std::path::Path;

use anyhow::Result;

const PRODUCT_LOGS: [&str; 3] = [".hub.log", ".agent.log", ".journal.log"];

/// About a screen for each of the product's daemons, which are the likely culprits.
const PRODUCT_LINES: usize = 40;

/// Lines shown for each of the other daemons. They repeat their errors, so the last few are enough.
const STACK_LINES: usize = 8;

/// How HashiCorp's daemons, Traefik, Docker and Go itself mark an error.
const COMPLAINTS: [&str; 5] = ["[ERROR]", " ERR ", "level=error", "level=fatal", "panic:"];

/// Prints the end of the product's logs, and the last complaints of everything else.
pub fn print(logs: &Path) -> Result<()> {
    let mut files = fs::read_dir(logs)?.collect::<Result<Vec<_>, _>>()?;
    files.sort_by_key(fs::DirEntry::file_name);
    for file in files {
        let name = file.file_name().to_string_lossy().into_owned();
        let bytes = fs::read(file.path())?;
        let text = String::from_utf8_lossy(&bytes);
        let mut lines: Vec<_> = text.lines().collect();
        let limit = if PRODUCT_LOGS.iter().any(|end| name.ends_with(end)) {
            PRODUCT_LINES
        } else {
            lines.retain(|line| COMPLAINTS.iter().any(|word| line.contains(word)));
            STACK_LINES
        };
        if !lines.is_empty() {
            eprintln!("\n--- {name}\n{}", last(&lines, limit));
        }
    }
    Ok(())
}

/// The end of the log of a daemon that exited, which is where it says why.
pub(crate) fn last_words(log: &str) -> String {
    last(&log.lines().collect::<Vec<_>>(), STACK_LINES)
}

fn last(lines: &[&str], limit: usize) -> String {
    lines[lines.len().saturating_sub(limit)..].join("\n")
}

/// Replaces the folder `kept` with a copy of the logs.
pub(crate) fn keep(logs: &Path, kept: &Path) -> Result<()> {
    if kept.exists() {
        fs::remove_dir_all(kept)?;
    }
    fs::create_dir_all(kept)?;
    for file in fs::read_dir(logs)? {
        let file = file?;
        fs::copy(file.path(), kept.join(file.file_name()))?;
    }
    Ok(())
}
