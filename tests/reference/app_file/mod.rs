//! The page of the app file, from `docs/application.schema.json`.
//!
//! A definition with a `title` gets a heading of its own, and keys of its type link to that. Any
//! other definition is shown in place. Every property must have a `description`.

mod ordered;

use ordered::Json;

use crate::page::{Page, code, codes, join, link, prose};

/// The definitions that have a `type` and `properties`, with their headings.
const FAMILIES: [(&str, &str); 4] = [
    ("component", "Components"),
    ("trait", "Traits"),
    ("policy", "Policies"),
    ("step", "Workflow steps"),
];

/// The description of the keys that the page names below their table, and not in it.
const EXPORTED: &str = "Ignored. Kubernetes adds it to exported files.";

type Row = [String; 4];

/// Keys that several maps have, and that the page lists only once.
struct Group<'a> {
    title: &'static str,
    introduction: &'static str,
    keys: Vec<&'a (String, Json)>,
}

struct Schema<'a> {
    root: &'a Json,
    groups: Vec<Group<'a>>,
}

impl<'a> Schema<'a> {
    fn new(root: &'a Json) -> Self {
        let keys = |name| root["definitions"][name]["properties"].entries();
        let both = |a, b| keys(a).iter().filter(|it| keys(b).contains(it)).collect::<Vec<_>>();
        let container = both("server", "sidecar");
        let mut component = both("server", "task");
        component.retain(|it| !container.contains(it));
        let groups = vec![
            Group {
                title: "Container keys",
                introduction: "These keys describe one container.",
                keys: container,
            },
            Group {
                title: "Workload keys",
                introduction: "Every type of component but `service-group` takes these properties.",
                keys: component,
            },
            Group { title: "Probe", introduction: "", keys: keys("probe").iter().collect() },
        ];
        Self { root, groups }
    }

    /// Follows a `$ref`, if there is one.
    fn target(&self, schema: &'a Json) -> &'a Json {
        let Some(pointer) = schema["$ref"].text() else { return schema };
        pointer.split('/').skip(1).fold(self.root, |place, key| &place[key])
    }

    /// The heading that a `$ref` leads to, if its target has one.
    fn heading(&self, schema: &'a Json) -> Option<String> {
        let pointer = schema["$ref"].text()?;
        let family = FAMILIES.iter().find(|(name, _)| pointer == format!("#/definitions/{name}"));
        family.map(|(_, heading)| (*heading).to_owned()).or(self.target(schema)["title"].text())
    }

    fn kind(&self, schema: &'a Json) -> String {
        if let Some(heading) = self.heading(schema) {
            return mention(&heading);
        }
        let schema = self.target(schema);
        let choices = [&schema["enum"], &schema["const"]].into_iter().flat_map(Json::items);
        let choices = codes(choices.filter_map(Json::text));
        if !choices.is_empty() {
            return choices;
        }
        let types: Vec<_> = schema["type"].items().iter().filter_map(Json::text).collect();
        if types.contains(&"string".to_owned()) && types.contains(&"boolean".to_owned()) {
            return "string".into();
        }
        let types = types.into_iter().map(|name| match name.as_str() {
            "object" => "map".into(),
            "array" => match self.kind(&schema["items"]) {
                item if item.is_empty() => "list".into(),
                item => format!("list of {item}"),
            },
            "integer" => match (schema["minimum"].text(), schema["maximum"].text()) {
                (Some(least), Some(most)) => format!("{least} to {most}"),
                _ => name,
            },
            _ => name,
        });
        join(types.chain(schema["anyOf"].items().iter().map(|it| self.kind(it))), " or ")
    }

    /// Adds a row for each key of `schema`, and for the keys inside those.
    fn rows(&self, schema: &'a Json, prefix: &str, groups: &[Group], rows: &mut Vec<Row>) {
        if let Some(item) = schema.get("items").filter(|it| self.heading(it).is_none()) {
            let prefix = format!("{}[].", prefix.trim_end_matches('.'));
            self.rows(self.target(item), &prefix, groups, rows);
        }
        let all = schema["properties"].entries();
        let taken = groups.iter().filter(|group| group.keys.iter().all(|it| all.contains(it)));
        let taken: Vec<_> = taken.collect();
        let required: Vec<_> = schema["required"].items().iter().filter_map(Json::text).collect();
        for entry @ (key, _) in all {
            let is_required = required.contains(key);
            if is_required || !taken.iter().any(|group| group.keys.contains(&entry)) {
                self.key(entry, is_required, prefix, rows);
            }
        }
        if !taken.is_empty() {
            let links = taken.iter().map(|it| mention(it.title));
            let see = format!("See {}.", join(links, " and "));
            rows.push([code(format!("{prefix}…")), String::new(), String::new(), see]);
        }
    }

    fn key(
        &self,
        (key, schema): &'a (String, Json),
        is_required: bool,
        prefix: &str,
        rows: &mut Vec<Row>,
    ) {
        let path = format!("{prefix}{key}");
        let meaning = schema["description"].text();
        let meaning = meaning.unwrap_or_else(|| panic!("{path} needs a description in the schema"));
        let default = if is_required { "required".into() } else { codes(schema["default"].text()) };
        rows.push([code(&path), self.kind(schema), default, prose(&meaning)]);
        if self.heading(schema).is_none() {
            self.rows(self.target(schema), &format!("{path}."), &self.groups, rows);
        }
    }

    fn table(&self, page: &mut Page, schema: &'a Json, groups: &[Group]) {
        let mut rows = Vec::new();
        self.rows(schema, "", groups, &mut rows);
        table(page, &rows);
    }

    /// Adds the keys that all of a family have, and then each type with its `properties`.
    fn family(&self, page: &mut Page, name: &str, heading: &str) {
        let family = &self.root["definitions"][name];
        page.heading(2, heading);
        page.add(description(family));
        let mut rows = Vec::new();
        self.rows(family, "", &[], &mut rows);
        let type_of = |case: &Json| case["if"]["properties"]["type"]["const"].text().unwrap();
        let cases = family["allOf"].items();
        let links = cases.iter().map(type_of).map(|it| link(&code(&it), &it));
        rows.iter_mut().find(|row| row[0] == "`type`").unwrap()[1] = join(links, ", ");
        table(page, &rows);

        let properties = |case: &'a Json| &case["then"]["properties"]["properties"];
        for (at, case) in cases.iter().enumerate() {
            // A case with a title starts a new part of the list.
            if let Some(title) = case["title"].text() {
                page.heading(2, &title);
            }
            page.heading(3, &code(type_of(case)));
            page.add(description(case));
            let own = properties(case);
            if let Some(heading) = self.heading(own) {
                page.add(format!("Its properties are a {}.", mention(&heading)));
            } else if let Some(earlier) = cases[..at].iter().find(|it| properties(it) == own) {
                let earlier = type_of(earlier);
                page.add(format!("It has the properties of {}.", link(&code(&earlier), &earlier)));
            } else {
                self.table(page, self.target(own), &self.groups);
            }
        }
    }
}

fn table(page: &mut Page, rows: &[Row]) {
    let (ignored, rows): (Vec<_>, Vec<_>) = rows.iter().cloned().partition(|it| it[3] == EXPORTED);
    page.table(["Key", "Type", "Default", "Meaning"], &rows);
    if !ignored.is_empty() {
        let keys = join(ignored.into_iter().map(|[key, ..]| key), ", ");
        page.add(format!(
            "These keys, which Kubernetes adds to exported files, are ignored: {keys}."
        ));
    }
}

/// A link to a heading from inside a sentence. An abbreviation such as CPU keeps its capitals.
fn mention(heading: &str) -> String {
    let is_abbreviation = heading.chars().skip(1).any(char::is_uppercase);
    link(&if is_abbreviation { heading.to_owned() } else { heading.to_lowercase() }, heading)
}

fn description(schema: &Json) -> String {
    prose(&schema["description"].text().unwrap_or_else(|| panic!("{schema:?} needs a description")))
}

#[test]
fn the_reference_page_of_the_app_file_is_current() {
    let root = serde_json::from_str(include_str!("../../../docs/application.schema.json")).unwrap();
    let schema = Schema::new(&root);
    let mut page = Page::new(
        "docs/application.schema.json",
        "The app file",
        "An app file describes one app in YAML or JSON, in the format of the Open Application \
         Model (OAM). This page lists its keys, and `a[].b` stands for the key `b` in each item of \
         the list `a`.",
    );
    page.code_block("yaml", include_str!("example.yaml"));
    page.heading(2, "Top level");
    schema.table(&mut page, &root, &[]);
    for (name, heading) in FAMILIES {
        schema.family(&mut page, name, heading);
    }
    page.heading(2, "Shared keys and types");
    for Group { title, introduction, keys } in &schema.groups {
        // The probe is among the definitions below.
        if introduction.is_empty() {
            continue;
        }
        page.heading(3, title);
        page.add(*introduction);
        let mut rows = Vec::new();
        for key in keys {
            schema.key(key, false, "", &mut rows);
        }
        table(&mut page, &rows);
    }
    for (_, definition) in root["definitions"].entries() {
        let Some(title) = definition["title"].text() else { continue };
        page.heading(3, &title);
        page.add(description(definition));
        schema.table(&mut page, definition, &[]);
    }
    page.check("app-file.md");
}
