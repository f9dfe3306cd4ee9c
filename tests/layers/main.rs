//! Checks that imports go only downwards, through the layers in `docs/internals/architecture.md`.
//!
//! This file has the rules, [`imports`] reads the source, and [`examples`] breaks each rule once.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as the test does")]

mod examples;
mod imports;

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use imports::Crate;
use toml::Table;

/// Top-level modules, top row first. A module may import only from the rows below its own.
/// The top row is the wiring, whose modules may also import each other.
type Rows = [&'static [&'static str]];

const AGENT: &Rows = &[
    &["run", "commands", "simulation"],
    &["link", "writer", "node"],
    &["store"],
    &["clients"],
    &["model"],
];

const HUB: &Rows = &[
    &["serve", "commands", "simulation"],
    &["api", "controllers"],
    &["link"],
    &["state"],
    &["rules"],
    &["model"],
];

const MAX_MODULES: usize = 10;

fn layer_faults(code: &Crate, rows: &Rows) -> Vec<String> {
    let row = |module: &str| rows.iter().position(|row| row.contains(&module));
    let mut faults = Vec::new();
    if code.modules.len() > MAX_MODULES {
        faults.push(format!("{} top-level modules are over {MAX_MODULES}", code.modules.len()));
    }
    for module in code.modules.iter().filter(|module| row(module).is_none()) {
        faults.push(format!("the top-level module `{module}` is in no row"));
    }
    for import in &code.imports {
        let from = &import.from;
        let fault = match import.to.as_ref().map(|to| (row(from), row(to))) {
            None => "is from lib.rs, which is above every row".to_owned(),
            Some((Some(own), Some(other))) if other < own => format!("is above `{from}`"),
            Some((Some(own), Some(other))) if other == own && own > 0 => {
                format!("is in the same row as `{from}`")
            }
            Some(_) => continue,
        };
        faults.push(format!("{import} {fault}"));
    }
    faults
}

/// For each pair of modules in a circle, names the first import from the one to the other.
fn circle_faults(code: &Crate) -> Vec<String> {
    let edges = code.imports.iter().filter_map(|it| Some((&*it.from, it.to.as_deref()?)));
    let (edges, mut seen, mut faults) = (edges.collect(), BTreeSet::new(), Vec::new());
    for import in &code.imports {
        if import.path.is_empty() {
            faults.push(format!("{import} hides which modules are used: name them"));
        } else if let Some(to) = &import.to
            && seen.insert((&import.from, to))
            && let Some(back) = route(&edges, to, &import.from)
        {
            faults.push(format!("{import} is in the circle {} -> {back}", import.from));
        }
    }
    faults
}

/// The chains of dependencies between hub and agent in a `Cargo.lock`, for tests or otherwise.
fn dependency_faults(lock: &Table) -> Vec<String> {
    let mut edges = BTreeSet::new();
    for package in lock["package"].as_array().unwrap() {
        for entry in package.get("dependencies").into_iter().flat_map(|it| it.as_array().unwrap()) {
            // An entry is `NAME` or `NAME VERSION`.
            let dependency = entry.as_str().unwrap().split(' ').next().unwrap();
            edges.insert((package["name"].as_str().unwrap(), dependency));
        }
    }
    let (hub, agent) = ("nomadpaas-hub", "nomadpaas-agent");
    assert!([hub, agent].iter().all(|name| edges.iter().any(|(from, _)| from == name)));
    let chains = [route(&edges, hub, agent), route(&edges, agent, hub)];
    chains.into_iter().flatten().map(|chain| format!("Cargo.lock: {chain}")).collect()
}

/// The shortest way along `edges`, written as `start -> .. -> end`.
fn route(edges: &BTreeSet<(&str, &str)>, start: &str, end: &str) -> Option<String> {
    let (mut queue, mut seen) = (VecDeque::from([(start, start.to_owned())]), BTreeSet::new());
    while let Some((here, way)) = queue.pop_front() {
        if here == end {
            return Some(way);
        }
        let onward = edges.iter().filter(|(from, to)| *from == here && seen.insert(*to));
        queue.extend(onward.map(|(_, to)| (*to, format!("{way} -> {to}"))));
    }
    None
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn read_toml(file: &str) -> Table {
    fs::read_to_string(repository().join(file)).unwrap().parse().unwrap()
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn the_agents_modules_import_only_from_rows_below() {
    assert_none(&layer_faults(&Crate::read(&repository().join("agent/src")), AGENT));
}

#[test]
fn the_hubs_modules_import_only_from_rows_below() {
    assert_none(&layer_faults(&Crate::read(&repository().join("hub/src")), HUB));
}

#[test]
fn no_crate_of_the_product_has_an_import_circle() {
    let manifest = read_toml("Cargo.toml");
    let members = manifest["workspace"]["members"].as_array().unwrap().iter();
    let product = members.map(|it| Path::new(it.as_str().unwrap()));
    let product = product.filter(|member| !member.starts_with("tests"));
    let crates = product.map(|member| Crate::read(&repository().join(member).join("src")));
    assert_none(&crates.flat_map(|code| circle_faults(&code)).collect::<Vec<_>>());
}

#[test]
fn neither_hub_nor_agent_depends_on_the_other() {
    assert_none(&dependency_faults(&read_toml("Cargo.lock")));
}
