//! Tests that `docs/application.schema.json`, which editors use, agrees with the readers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::diagnostic::Report;
use super::field::{Field, listing};
use super::yaml::{self, Node};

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

/// Collects the keys of each map in the schema that allows no others.
fn closed_maps(schema: &Value, place: &str, found: &mut BTreeMap<String, BTreeSet<String>>) {
    if let (Some(keys), Value::Bool(false)) =
        (schema["properties"].as_object(), &schema["additionalProperties"])
    {
        found.insert(place.to_owned(), keys.keys().cloned().collect());
    }
    for (key, child) in schema.as_object().into_iter().flatten() {
        closed_maps(child, &format!("{place}/{key}"), found);
    }
    for (index, child) in schema.as_array().into_iter().flatten().enumerate() {
        closed_maps(child, &format!("{place}/{index}"), found);
    }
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
        let (report, document) = (Report::default(), as_json(&node));
        super::application::read(Field::new(&node, &report), None).unwrap();
        // The labels and annotations traits know no keys: theirs are the user's own.
        for (location, keys) in report.known_keys.take().iter().filter(|(_, keys)| !keys.is_empty())
        {
            let place = described_at(&document, &location.pointer);
            read.entry(place).or_default().extend(keys.iter().map(ToString::to_string));
        }
    }
    let mut described = BTreeMap::new();
    closed_maps(&SCHEMA, "", &mut described);
    let places: BTreeSet<_> = read.keys().chain(described.keys()).collect();
    let drift = places.into_iter().filter(|place| read.get(*place) != described.get(*place));
    let drift: Vec<_> = drift
        .map(|it| format!("{it}\n  read: {:?}\n  described: {:?}", read.get(it), described.get(it)))
        .collect();
    assert!(drift.is_empty(), "{}", drift.join("\n"));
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
