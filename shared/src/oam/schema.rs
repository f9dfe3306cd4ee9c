//! Tests that `docs/application.schema.json`, which editors use, agrees with the readers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::diagnostic::Report;
use super::field::{Field, listing};
use super::yaml::{self, Node};
use crate::model::app::Application;

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../docs/application.schema.json")).unwrap()
});

/// Between them, these have every map that the schema describes.
fn samples() -> Vec<(String, Node)> {
    let folders = ["../examples", "../tests/reference/app_file", "tests/oam", "tests/oam/golden"]
        .map(|it| fs::read_dir(it).unwrap());
    let paths = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let read = |path: std::path::PathBuf| {
        (path.display().to_string(), yaml::load(&fs::read(&path).unwrap()).unwrap().remove(0).root)
    };
    paths.filter(|path| path.extension() == Some("yaml".as_ref())).map(read).collect()
}

/// The document as an editor sees it, where `3` is a number and `true` a boolean.
fn as_json(node: &Node) -> Value {
    node.to_json(|text| serde_json::from_str(text).unwrap_or_else(|_| json!(text)))
}

/// The place in the schema that describes the value at `pointer`.
fn described_at(document: &Value, pointer: &str) -> String {
    let (mut place, mut value) = (String::new(), document);
    for token in pointer.split('/').skip(1) {
        let schema = SCHEMA.pointer(&place).unwrap();
        let mut cases = schema["allOf"].as_array().into_iter().flatten();
        let case = cases.position(|it| it["if"]["properties"]["type"]["const"] == value["type"]);
        place = match case {
            Some(case) if token == "properties" => {
                format!("{place}/allOf/{case}/then/properties/properties")
            }
            _ if value.is_array() => format!("{place}/items"),
            _ => format!("{place}/properties/{token}"),
        };
        value = value.pointer(&format!("/{token}")).unwrap();
        let schema =
            SCHEMA.pointer(&place).unwrap_or_else(|| panic!("nothing describes {pointer}"));
        if let Some(reference) = schema["$ref"].as_str() {
            place = reference.replace('#', "");
        }
    }
    place
}

/// The part of the schema at `place` and all parts inside it, each with its place.
fn schema_parts(place: String) -> Vec<(String, &'static Value)> {
    let schema = SCHEMA.pointer(&place).unwrap();
    let keys = schema.as_object().into_iter().flat_map(|map| map.keys().cloned());
    let indexes = (0..schema.as_array().map_or(0, Vec::len)).map(|index| index.to_string());
    let below = keys.chain(indexes).flat_map(|step| schema_parts(format!("{place}/{step}")));
    let mut parts: Vec<_> = below.collect();
    parts.push((place, schema));
    parts
}

/// The keys of each map in the schema that allows no others.
fn closed_maps() -> BTreeMap<String, BTreeSet<String>> {
    let parts = schema_parts(String::new()).into_iter();
    parts
        .filter(|(_, it)| it["additionalProperties"] == false)
        .filter_map(|(at, it)| Some((at, it["properties"].as_object()?.keys().cloned().collect())))
        .collect()
}

/// The pointer of each map that the readers read in a sample, with the keys that they know there.
fn known_keys(sample: &Node) -> Vec<(String, Vec<String>)> {
    let report = Report::default();
    super::application::read(Field::new(sample, &report), None).unwrap();
    let maps = report.known_keys.take();
    // The labels and annotations traits know no keys: theirs are the user's own.
    maps.iter()
        .filter(|(_, keys)| !keys.is_empty())
        .map(|(at, keys)| (at.pointer.clone(), keys.iter().map(ToString::to_string).collect()))
        .collect()
}

/// Parses the document with `key` of the map at `pointer` set or removed. `None` if it is refused.
fn app_with(
    document: &Value,
    pointer: &str,
    key: &str,
    value: Option<&Value>,
) -> Option<Application> {
    let mut document = document.clone();
    let map = document.pointer_mut(pointer)?.as_object_mut()?;
    map.remove(key);
    map.extend(value.map(|value| (key.to_owned(), value.clone())));
    Some(super::parse(document.to_string().as_bytes()).ok()?.remove(0).app)
}

#[test]
fn the_schema_accepts_every_sample_and_refuses_an_unknown_key() {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:application", SCHEMA.clone()).unwrap();
    let schema = compiler.compile("urn:application", &mut schemas).unwrap();
    for (path, node) in samples() {
        let mut document = as_json(&node);
        schemas.validate(&document, schema).unwrap_or_else(|error| panic!("{path}: {error:#}"));
        document["spec"]["components"][0]["properties"]["imgae"] = json!("a");
        assert!(schemas.validate(&document, schema).is_err(), "{path}");
    }
}

#[test]
fn the_schema_and_the_readers_know_the_same_keys() {
    let mut read = BTreeMap::<_, BTreeSet<_>>::new();
    for (_, node) in samples() {
        let document = as_json(&node);
        for (pointer, keys) in known_keys(&node) {
            read.entry(described_at(&document, &pointer)).or_default().extend(keys);
        }
    }
    let described = closed_maps();
    let places: BTreeSet<_> = read.keys().chain(described.keys()).collect();
    let drift = places.into_iter().filter(|place| read.get(*place) != described.get(*place));
    let drift: Vec<_> = drift
        .map(|it| format!("{it}\n  read: {:?}\n  described: {:?}", read.get(it), described.get(it)))
        .collect();
    assert!(drift.is_empty(), "{}", drift.join("\n"));
}

#[test]
fn leaving_a_key_out_is_the_same_as_giving_its_default() {
    let mut defaults = schema_parts(String::new());
    defaults.retain(|(_, schema)| schema.get("default").is_some());
    let mut untested: BTreeSet<_> = defaults.into_iter().map(|(place, _)| place).collect();
    let mut wrong = BTreeMap::new();
    for (path, node) in samples() {
        let document = as_json(&node);
        for (pointer, keys) in known_keys(&node) {
            let map = described_at(&document, &pointer);
            for key in keys {
                let place = format!("{map}/properties/{key}");
                let Some(default) = SCHEMA.pointer(&format!("{place}/default")) else { continue };
                // Some keys are refused beside others, as `pathPrefix` is beside `http`.
                let apps = [None, Some(default)].map(|it| app_with(&document, &pointer, &key, it));
                let [Some(absent), Some(given)] = apps else { continue };
                untested.remove(&place);
                if absent != given {
                    wrong.insert(place, format!("{pointer} in {path}"));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "these defaults are wrong or conditional: {wrong:#?}");
    assert!(untested.is_empty(), "no sample accepts these defaults: {untested:#?}");
}

#[test]
fn the_schema_and_the_readers_know_the_same_types() {
    let file = "spec: {components: [{type: x, traits: [{type: x}]}], policies: [{type: x}], \
                workflow: {steps: [{type: x}]}}";
    let errors = super::parse(file.as_bytes()).unwrap_err().errors;
    for noun in ["component", "trait", "policy", "step"] {
        let types = SCHEMA["definitions"][noun]["properties"]["type"]["enum"].as_array().unwrap();
        let all = format!("out of {}", listing(types.iter().filter_map(Value::as_str)));
        assert!(errors.iter().any(|error| error.detail.ends_with(&all)), "{noun}: {errors:?}");
    }
}
