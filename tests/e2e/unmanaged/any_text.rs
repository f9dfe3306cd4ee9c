//! No tag, meta value or app text makes a file that Traefik rejects or runs as a template.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};
use fastrand::Rng;
use nomadpaas_lab::{self as lab, ClusterSpec, Node, Part};
use serde_json::{Value, json};

use super::{Registrar, every_tag};
use crate::acme::{self, App};

const SEED: u64 = 4;

/// Together about a thousand services, in a few seconds.
const ROUNDS: usize = 12;
const SERVICES: usize = 80;

/// What the first of [`PIECES`] would turn into.
const EVALUATED: &str = "ranranran";

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "{{ repeat 3 `ran` }}", "{{", "}}", "{", "{{/*", "`", "\"", "'", "\\", "\\u007b", ",", ".", "=",
    "[0]", "[", "]", "@", "@file", "#", ": ", "- ", "<<", "*", "&", "!", "~", "%", "/", " ", "", "\n",
    "\r", "\t", "\0", "\u{7f}", "\u{85}", "\u{2028}", "\u{feff}", "\u{ffff}", "║", "é", "🚀", "a", "b",
    "null", "true", "false", "1", "-1", "0x1", "1e3", "1s", "1.5h", "9223372036854775807",
    "9223372036854775808", "Host(`a`)", "Path(`/{{a}}`)", "HostSNI(`a`)", "||",
];

fn text(rng: &mut Rng) -> String {
    let pieces = rng.usize(1..=3);
    let text: String = (0..pieces).map(|_| PIECES[rng.usize(..PIECES.len())]).collect();
    // Around the lengths at which names are refused, and past the longest key of YAML's.
    text.repeat([1, 1, 1, 1, 1, 1, 1, 1, 30, 1100][rng.usize(..10)])
}

/// A sound tag, with one thing or another done to it.
fn tag(rng: &mut Rng, examples: &[&str], name: &str) -> String {
    let example = examples[rng.usize(..examples.len())];
    let (key, value) = example.split_once('=').unwrap_or_default();
    let (parent, _) = key.rsplit_once('.').unwrap_or_default();
    let tag = match rng.u8(..10) {
        0 => format!("{parent}={}", ["true", "false", ""][rng.usize(..3)]),
        1 => format!("{key}{}={value}", text(rng)),
        2 => example.replace("NAME", &text(rng)),
        3 => example.to_uppercase().replace("TRAEFIK", "traefik"),
        4 => format!("traefik.http.middlewares.NAME.plugin.p.{}={}", text(rng), text(rng)),
        5 => format!("traefik.http.routers.NAME.rule=Header(`{}`, `{}`)", text(rng), text(rng)),
        _ => format!("{}={}", key.replace("Key", &text(rng)), text(rng)),
    };
    tag.replace("NAME", name)
}

fn service(rng: &mut Rng, examples: &[&str], name: &str) -> Value {
    let mut tags = vec!["traefik.enable=true".to_owned()];
    tags.extend((0..rng.usize(1..=2)).map(|_| tag(rng, examples, name)));
    let mut meta = json!({"domain": format!("{name}.test")});
    let key = ["domain", "health_uri", "health_interval", "health_timeout"][rng.usize(..4)];
    // Consul's limit is 512 bytes.
    meta[key] = format!("{}{:.100}", ["", "/"][rng.usize(..2)], text(rng)).into();
    let name = if rng.u8(..10) == 0 { format!("{name}{:.200}", text(rng)) } else { name.into() };
    json!({"Service": name, "Tags": tags, "Meta": meta})
}

/// An app with no instance, which is routed all the same.
fn app(rng: &mut Rng, number: usize) -> String {
    let (host, path) = match rng.u8(..4) {
        0 => (format!("{:.20}.acme.example", text(rng)), "/".to_owned()),
        _ => (format!("a{number}.acme.example"), format!("/{:.20}", text(rng))),
    };
    (App::new("any", &["aws"]).yaml().replace("replicas: 1", "replicas: 0"))
        .replace("{host: any.acme.example}", &json!({"host": host, "pathPrefix": path}).to_string())
        .replace("{name: any}", &format!("{{name: a{number}}}"))
}

/// Returns how many HTTP middlewares the file has.
async fn ensure_loaded_as_written(node: &Node) -> Result<usize> {
    let file = fs::read_to_string(&node.route_file)?;
    ensure!(!file.contains("{{"), "the file is a template: {file}");
    let loaded = node.traefik_api().get("/rawdata").await?;
    ensure!(!loaded.to_string().contains(EVALUATED), "a template ran: {loaded}");

    let names = |entries: &Value| -> BTreeSet<_> {
        let names = entries.as_object().into_iter().flatten().map(|(name, _)| name);
        names.filter(|it| it.starts_with("tag_")).map(|it| it.replace("@file", "")).collect()
    };
    let written = names(&serde_json::from_str::<Value>(&file)?["http"]["middlewares"]);
    ensure!(written == names(&loaded["middlewares"]), "{file} was loaded as {loaded}");
    Ok(written.len())
}

#[test]
fn traefik_loads_every_file_and_evaluates_nothing_in_it() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (node, mut registrar) = (aws.node(), Registrar::new(&aws).await?);
        acme::create(&hub).await?;
        // With these a health check would probe something other than the test's own server.
        let is_address = |tag: &&str| {
            tag.contains(".services.") && (tag.contains(".port=") || tag.contains(".url="))
        };
        let examples: Vec<_> = every_tag().filter(|tag| !is_address(tag)).collect();

        let (mut rng, mut middlewares, mut apps) = (Rng::with_seed(SEED), 0, 0);
        for round in 0..ROUNDS {
            for number in (0..4).map(|n| 4 * round + n) {
                let reply = acme::submit(&hub, "acme", app(&mut rng, number)).await?;
                ensure!(matches!(reply.status, 202 | 400 | 403 | 409), "{reply:?}");
                apps += usize::from(reply.status == 202);
            }
            for name in (0..SERVICES).map(|n| format!("s{n}")) {
                registrar.register(&name, service(&mut rng, &examples, &name)).await?;
            }
            registrar.settle(&[node.traefik_api()]).await?;
            middlewares += ensure_loaded_as_written(node).await?;
        }
        ensure!(
            middlewares > 100 && apps > 0,
            "only {middlewares} and {apps} got as far as Traefik"
        );

        // The files in between were loaded too.
        let log = node.daemon(Part::Traefik).log()?;
        let complaint = log.lines().find(|line| line.contains("providerName=file"));
        ensure!(complaint.is_none(), "{complaint:?}");
        Ok(())
    });
}
