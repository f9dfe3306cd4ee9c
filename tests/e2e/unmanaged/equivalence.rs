//! The agent's file and Traefik's own catalog provider make the same of the same tags.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Api, ClusterSpec};
use serde_json::{Value, json};

use super::{Registrar, await_refusal, every_tag};
use crate::acme::{self, items};
use crate::corpus;

/// Each tag goes without its `traefik.`.
const OWN_SETS: [&[&str]; 8] = [
    &[],
    &["http.services.x.weighted.sticky.cookie=true"],
    &["consulcatalog.canary=true"],
    &[
        "HTTP.Routers.Shop.RULE=host(\"shop.test\") && !(Method(`PUT`) || Query(`a`, `b`))",
        "http.routers.shop.priority=7",
        "http.routers.shop.tls=false",
        "http.routers.shop.tls.certResolver=unused",
        "http.routers.shop.middlewares=all@consulcatalog",
        "http.middlewares.all.chain.middlewares=zip, oops",
        "http.middlewares.zip.compress=true",
        "http.middlewares.oops.errors.service=pages",
        "http.middlewares.oops.errors.status=500-599",
        "http.services.pages.loadbalancer.sticky.cookie.name=pin",
        "http.services.pages.loadbalancer.passhostheader=true",
    ],
    &[
        "http.routers.a.service=a",
        "http.routers.unlinked.rule=Path(`/`)",
        "http.routers.api.service=api@internal",
        "http.services.a.loadbalancer.server.port=1",
        "http.services.b.loadbalancer.server.scheme=h2c",
    ],
    &[
        "http.middlewares.p.plugin.demo.headers.X={{ .Host }}",
        "http.middlewares.p.plugin.demo.allow[0]=a",
        "http.middlewares.p.plugin.demo.allow[1]=b,c",
        "http.middlewares.p.plugin.demo.rules[0].paths[0]=/",
        "http.middlewares.bare.plugin.demo=true",
    ],
    &[
        "tcp.routers.db.rule=HostSNI(`db.test`)",
        "tcp.routers.db.tls.passthrough=true",
        "udp.routers.db.entrypoints=dns",
    ],
    &["http.routers.old.rule=Host(`a.test`, `b.test`) && Headers(`X`, `y`)"],
];

fn own_sets() -> Vec<Value> {
    let set = |tags: Vec<String>| json!({"service": "my_app", "tags": tags});
    let own = OWN_SETS.map(|tags| {
        set(["enable=true"].iter().chain(tags).map(|tag| format!("traefik.{tag}")).collect())
    });
    own.into_iter().chain(every_field().into_values().map(set)).collect()
}

/// For each section, a definition for each field. No router uses the services, so none is probed.
fn every_field() -> BTreeMap<&'static str, Vec<String>> {
    let mut sets = BTreeMap::new();
    for (index, tag) in every_tag().filter(|tag| !tag.contains(".rule")).enumerate() {
        let section = tag.split_once("NAME").map_or(tag, |(section, _)| section);
        let tags = sets.entry(section).or_insert_with(|| vec!["traefik.enable=true".to_owned()]);
        tags.push(tag.replace("NAME", &format!("n{index}")));
        // Of routers that share a host and not their TLS options, Traefik warns of one at random.
        if section == "traefik.http.routers." {
            tags.push(format!("{section}n{index}.rule=Host(`n{index}.test`)"));
        } else if section == "traefik.tcp.routers." {
            tags.push(format!("{section}n{index}.rule=HostSNI(`n{index}.test`)"));
            tags.push(format!("{section}n{index}.tls=true"));
        }
    }
    sets
}

/// The name that the tags gave. `None` for what did not come from tags.
fn as_tagged(name: &str) -> Option<&str> {
    let ours = name.strip_prefix("tag_").map(|name| name.trim_end_matches("@file"));
    ours.or(name.strip_suffix("@consulcatalog"))
}

fn undo_renaming(value: &mut Value) {
    match value {
        Value::String(text) => *text = as_tagged(text).unwrap_or(text).to_owned(),
        Value::Array(items) => items.iter_mut().for_each(undo_renaming),
        Value::Object(fields) => fields.values_mut().for_each(undo_renaming),
        _ => {}
    }
}

/// What a Traefik has from tags, by section and name.
async fn definitions(traefik: &Api) -> Result<BTreeMap<String, Value>> {
    let mut all = traefik.get("/rawdata").await?;
    undo_renaming(&mut all);
    let sections: BTreeMap<String, BTreeMap<String, Value>> = serde_json::from_value(all)?;
    let definitions = sections.into_iter().flat_map(|(section, entries)| {
        let keyed =
            move |(name, it): (String, _)| Some((format!("{section}/{}", as_tagged(&name)?), it));
        entries.into_iter().filter_map(keyed)
    });
    Ok(definitions.collect())
}

/// Takes out what only repeats the names of other definitions, or tells of the backends.
fn configuration(definition: Option<&Value>, also: &[&str]) -> Option<Value> {
    let mut fields = definition?.as_object()?.clone();
    for field in ["error", "usedBy", "serverStatus"].iter().chain(also) {
        fields.remove(*field);
    }
    Some(fields.into())
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Equal,
    /// Traefik cannot read a rule, and serves the agent's rewriting of it.
    Repaired,
    /// Traefik cannot read a rule, and the agent leaves its router out.
    Refused,
}

async fn compare(stock: &Api, ours: &Api) -> Result<Verdict> {
    let (stock, ours) = (definitions(stock).await?, definitions(ours).await?);
    let mut verdict = Verdict::Equal;
    for name in stock.keys().chain(ours.keys()) {
        let (expected, found) = (stock.get(name), ours.get(name));
        let mut errors = expected.iter().flat_map(|it| items(&it["error"]));
        let mut differing: &[&str] = &[];
        if errors.any(|error| error.to_string().contains("error while parsing rule")) {
            let Some(found) = found else {
                verdict = Verdict::Refused;
                continue;
            };
            ensure!(found["status"] == "enabled", "{name} is not repaired: {found}");
            (verdict, differing) = (Verdict::Repaired, &["rule", "status"]);
        }
        let [expected, found] = [expected, found].map(|it| configuration(it, differing));
        ensure!(expected == found, "{name}: {} became {}", json!(expected), json!(found));
    }
    Ok(verdict)
}

#[test]
fn traefik_gets_from_the_agent_what_its_own_provider_makes_of_the_tags() {
    compare_each(|| Ok(own_sets()));
}

#[test]
#[ignore = "needs NOMADPAAS_CORPUS"]
fn traefik_gets_from_the_agent_what_its_own_provider_makes_of_public_jobs_tags() {
    compare_each(|| {
        let file = fs::read(corpus::folder()?.join("traefik-tags.json"))?;
        Ok(serde_json::from_slice(&file)?)
    });
}

/// Each set is `{service, tags}`.
fn compare_each(sets: fn() -> Result<Vec<Value>>) {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let (stock, ours) = (aws.node().catalog_traefik().await?, aws.node().traefik_api());
        let mut registrar = Registrar::new(&aws).await?;

        for set in sets()? {
            let (service, tags) =
                (set["service"].as_str().context("a set has a name")?, &set["tags"]);
            registrar.register("set", json!({"Service": service, "Tags": tags})).await?;
            registrar.settle(&[&stock.api, ours]).await?;
            let verdict = compare(&stock.api, ours).await.with_context(|| tags.to_string())?;
            if verdict == Verdict::Refused {
                await_refusal(&hub, &aws, service).await?;
            }
            eprintln!("{service}: {verdict:?}");
        }
        Ok(())
    });
}
