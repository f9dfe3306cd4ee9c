//! The API may grow, and may not lose what a client of an earlier release relies on.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::programs::{self, Finished};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::acme::items;
use crate::upgrades::Release;

pub const FILE: &str = "openapi.json";

pub async fn current() -> Result<Value> {
    let mut command = Command::new(programs::find("nomadpaas-hub")?);
    Ok(serde_json::from_str(&Finished::run(command.arg("openapi")).await?.success()?)?)
}

/// What a document says, as one line for each route, parameter, status, field, type and value.
/// Schemas are followed to where they are used, so their names do not count.
struct Terms<'a> {
    document: &'a Value,
    offered: BTreeSet<String>,
    /// Each parameter or field that a request must have, with what it belongs to.
    demanded: BTreeSet<(String, String)>,
    /// The references that are being followed, as a schema may contain itself.
    trail: Vec<&'a str>,
}

impl<'a> Terms<'a> {
    fn of(document: &'a Value) -> Self {
        let (offered, demanded, trail) = Default::default();
        let mut terms = Self { document, offered, demanded, trail };
        for (path, methods) in members(&document["paths"]) {
            for (method, operation) in members(methods) {
                terms.operation(&format!("{method} {path}"), operation);
            }
        }
        terms
    }

    fn operation(&mut self, route: &str, operation: &'a Value) {
        self.offered.insert(route.to_owned());
        for parameter in items(&operation["parameters"]) {
            let parameter = self.resolve(parameter);
            let at = format!("{route} {} {}", parameter["in"], parameter["name"]);
            if parameter["required"] == true {
                self.demanded.insert((route.to_owned(), at.clone()));
            }
            self.schema(&at, &parameter["schema"], true);
        }
        let answers = members(&operation["responses"]).map(|(status, it)| (&**status, it));
        for (part, body) in answers.chain(operation.get("requestBody").map(|it| ("request", it))) {
            self.offered.insert(format!("{route} {part}"));
            for (media, content) in members(&self.resolve(body)["content"]) {
                self.schema(
                    &format!("{route} {part} {media} "),
                    &content["schema"],
                    part == "request",
                );
            }
        }
    }

    fn schema(&mut self, at: &str, schema: &'a Value, is_request: bool) {
        self.offered.insert(at.to_owned());
        if let Some(target) = schema["$ref"].as_str().filter(|it| !self.trail.contains(it)) {
            self.trail.push(target);
            self.schema(at, self.resolve(schema), is_request);
            self.trail.pop();
        }
        let types = items(&schema["type"]).chain(schema.get("type").filter(|it| it.is_string()));
        self.offered.extend(types.filter(|it| *it != "null").map(|it| format!("{at}: {it}")));
        let values = items(&schema["enum"]).chain(schema.get("const"));
        self.offered.extend(values.map(|it| format!("{at} = {it}")));
        for (name, field) in members(&schema["properties"]) {
            let inner = format!("{at}.{name}");
            if is_request && items(&schema["required"]).any(|it| it == name) {
                self.demanded.insert((at.to_owned(), inner.clone()));
            }
            self.schema(&inner, field, is_request);
        }
        for key in ["items", "additionalProperties"] {
            if schema[key].is_object() {
                self.schema(&format!("{at}[]"), &schema[key], is_request);
            }
        }
        for part in items(&schema["allOf"]) {
            self.schema(at, part, is_request);
        }
        // A field that only one of several alternatives requires is not required of old clients.
        let alternatives: Vec<_> = items(&schema["oneOf"]).chain(items(&schema["anyOf"])).collect();
        let is_only = alternatives.iter().filter(|it| it["type"] != "null").count() == 1;
        for alternative in alternatives {
            self.schema(at, alternative, is_request && is_only);
        }
    }

    fn resolve(&self, value: &'a Value) -> &'a Value {
        let target = value["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
        target.and_then(|pointer| self.document.pointer(pointer)).unwrap_or(value)
    }
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn breaks(old: &Value, new: &Value) -> Vec<String> {
    let (old, new) = (Terms::of(old), Terms::of(new));
    let gone = old.offered.difference(&new.offered).map(|it| format!("gone: {it}"));
    let demands = new.demanded.difference(&old.demanded);
    let demands = demands.filter(|(whole, _)| old.offered.contains(whole));
    gone.chain(demands.map(|(_, part)| format!("now required: {part}"))).collect()
}

#[tokio::test]
async fn the_api_keeps_all_that_every_release_offered() -> Result<()> {
    let new = current().await?;
    for release in Release::all()? {
        let breaks = breaks(&release.read(FILE)?, &new);
        ensure!(breaks.is_empty(), "since {}:\n{}", release.name(), breaks.join("\n"));
    }
    Ok(())
}

#[tokio::test]
async fn a_loss_is_noticed_and_an_addition_passes() -> Result<()> {
    let whole = current().await?;
    for (pointer, less, loss) in [
        ("/paths/~1api~1v1~1fleet", json!({}), "gone: get /api/v1/fleet"),
        ("/paths/~1api~1v1~1fleet/get/parameters", json!([]), r#""query" "label""#),
        ("/components/schemas/AgentView/properties", json!({}), ".items[].agents[].writer"),
        ("/components/schemas/ClusterState/enum", json!(["online"]), r#".state = "offline""#),
    ] {
        let mut smaller = whole.clone();
        *smaller.pointer_mut(pointer).context(pointer)? = less;
        assert!(breaks(&whole, &smaller).iter().any(|it| it.contains(loss)), "{loss}");
        assert_eq!(breaks(&smaller, &whole), [""; 0]);
    }
    let mut stricter = whole.clone();
    stricter["components"]["schemas"]["NewCluster"]["required"] = json!(["name", "labels"]);
    assert!(breaks(&whole, &stricter).concat().contains("now required: post /api/v1/clusters"));
    Ok(())
}
