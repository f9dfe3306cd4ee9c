//! The page of metrics, from what the hub and the agent serve to Prometheus.
//!
//! No crate sees both programs' metrics, so each program checks its own half of the page.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::in_repository;
use crate::page::{self, Page, code, codes, join, prose};

const FILE: &str = "metrics.md";
const AGENT_HEADING: &str = "## Agent metrics";

/// The labels with too many values to list. A scrape must show every value of each other label.
const OPEN_LABELS: [&str; 5] = ["method", "route", "status", "type", "version"];

pub fn check_hub(scrape: &str) {
    let mut page = Page::new(
        "hub/src/state/metrics/mod.rs and agent/src/node/metrics.rs",
        "Metrics",
        "The hub and the agents serve these metrics to Prometheus at `/metrics`, which needs no \
         key. No label holds the name of a tenant, app, cluster or node.",
    );
    page.heading(2, "Hub metrics");
    page.add(
        "Every replica of the hub reports the same values for the metrics that describe the whole \
         fleet, so take their `max` and not their sum.",
    );
    table(&mut page, scrape);
    page::check(FILE, &format!("{}\n{AGENT_HEADING}\n{}", page.text(), halves().1));
}

pub fn check_agent(scrape: &str) {
    let mut page = Page::default();
    page.add("An agent serves metrics only if [`metricsListen`](agent-toml.md) is set.");
    table(&mut page, scrape);
    page::check(FILE, &format!("{}{AGENT_HEADING}\n\n{}", halves().0, page.text()));
}

/// The committed page, before and after the agent's heading.
fn halves() -> (String, String) {
    let text = fs::read_to_string(in_repository("docs/reference").join(FILE)).unwrap_or_default();
    let (hub, agent) = text.split_once(&format!("{AGENT_HEADING}\n")).unwrap_or_default();
    (hub.to_owned(), agent.to_owned())
}

fn table(page: &mut Page, scrape: &str) {
    let mut rows: Vec<_> = scrape.split("# HELP ").skip(1).map(row).collect();
    rows.sort();
    page.table(["Metric", "Type", "Labels", "Meaning"], &rows);
}

/// `family` is one metric in the OpenMetrics format: its help, its type, and then its series.
fn row(family: &str) -> [String; 4] {
    let mut lines = family.lines();
    let (name, help) = lines.next().unwrap().split_once(' ').unwrap();
    let (_, kind) = lines.next().unwrap().rsplit_once(' ').unwrap();
    let suffix = match kind {
        "counter" => "_total",
        "info" => "_info",
        _ => "",
    };
    let series: Vec<_> = lines.filter(|line| line.starts_with(name)).collect();
    assert!(!series.is_empty(), "the test must record a value of {name}, to show its labels");

    let mut labels = BTreeMap::<_, BTreeSet<_>>::new();
    let lists = series.iter().filter_map(|it| Some(it.split_once('{')?.1.rsplit_once("\"}")?.0));
    for (label, value) in lists.flat_map(|it| it.split("\",")).filter_map(|it| it.split_once("=\""))
    {
        labels.entry(label).or_default().insert(value);
    }
    // These are a histogram's buckets.
    labels.remove("le");
    let labels = labels.into_iter().map(|(label, values)| {
        if OPEN_LABELS.contains(&label) {
            code(label)
        } else {
            format!("`{label}` ({})", codes(values))
        }
    });
    [code(format!("{name}{suffix}")), kind.to_owned(), join(labels, ", "), prose(help)]
}
