//! The page of a config file, from the structs that deserialize it.
//!
//! Each field's doc comment describes its key. A key that has a default ends its comment with
//! ``Default: `VALUE`.`` in TOML, or with `Default: some words.` if it is not a fixed value. A
//! field that is also a flag says `[default: VALUE]` instead. Each fixed value is checked against
//! the program: a file that sets it must give the same settings as one that leaves the key out.

mod key;

use clap::Command;
use key::Key;
use syn::{Attribute, Item};
use toml::{Table, Value};

use crate::page::{Page, code, codes, escape, join, link, prose};
use crate::source::{self, serde};

pub struct ConfigFile<'a> {
    /// `hub` or `agent`.
    pub program: &'a str,
    /// The files that define its types. The first has `Settings`, the struct of the whole file.
    pub sources: &'a [&'a str],
    /// The flags, each of which overrides the top-level key whose field has the same name.
    pub flags: Command,
    /// A valid file, with the keys that must be present for each default to be checked.
    pub required: &'a str,
    /// Loads a file as the program does, and returns the settings' `Debug` text.
    pub load: fn(&str) -> String,
}

/// A struct's keys, and each place in the file where it is used, such as `api.rateLimit`.
struct Section {
    name: String,
    paths: Vec<String>,
    is_list: bool,
    rows: Vec<[String; 5]>,
}

impl ConfigFile<'_> {
    pub fn check(&self) {
        let Self { program, .. } = self;
        let mut page = Page::new(
            &format!("the doc comments in {} and of the types that it uses", self.sources[0]),
            &code(format!("{program}.toml")),
            &format!(
                "These are the keys of the file that [`nomadpaas-{program}`]({program}-cli.md) \
                 reads with `--config`. A flag wins over its variable, and both win over the file. \
                 An unknown key is an error, and a duration is a string such as `\"90s\"` or `\"7d\"`."
            ),
        );
        let mut sections = Vec::new();
        self.visit(&self.find(&["Settings".into()]), "", false, &mut sections);
        for Section { paths, is_list, rows, .. } in &sections {
            let (open, close) = if *is_list { ("[[", "]]") } else { ("[", "]") };
            let tables = paths.iter().map(|path| format!("{open}{path}{close}"));
            page.heading(2, &if paths[0].is_empty() { "Top level".into() } else { codes(tables) });
            page.table(["Key", "Type", "Default", "Meaning", "Flag and variable"], rows);
        }
        let mut text = page.text();
        // A table's heading is known only once all of its places have been found.
        for Section { name, paths, .. } in &sections {
            text = text.replace(&placeholder(name), &link("table", &paths.join(" ")));
        }
        crate::page::check(&format!("{program}-toml.md"), &text);
    }

    /// Finds a type by its path as written. In `firewall::Settings`, the module names the file.
    fn find(&self, path: &[String]) -> (String, Item) {
        let (name, modules) = path.split_last().unwrap();
        let file_name = modules.last().map(|it| format!("/{it}.rs")).unwrap_or_default();
        let mut files = self.sources.iter().filter(|it| it.ends_with(&file_name));
        let item = files.find_map(|file| source::find(file, name));
        (path.join("::"), item.unwrap_or_else(|| panic!("add {name} to `scalar` or to `sources`")))
    }

    fn visit(
        &self,
        (name, item): &(String, Item),
        path: &str,
        is_list: bool,
        all: &mut Vec<Section>,
    ) {
        let at = all.iter().position(|it| it.name == *name).unwrap_or_else(|| {
            all.push(Section { name: name.clone(), paths: vec![], is_list, rows: vec![] });
            all.len() - 1
        });
        all[at].paths.push(path.to_owned());
        let mut row = |field, container: &[Attribute], rule| {
            let key = Key::new(field, container, serde(container, rule).as_deref());
            self.row(&key, path, all)
        };
        let rows = match item {
            Item::Struct(it) => {
                it.fields.iter().map(|field| row(field, &it.attrs, "rename_all")).collect()
            }
            Item::Enum(it) => {
                let fields = it.variants.iter().flat_map(|variant| &variant.fields);
                let rows = fields.map(|field| row(field, &it.attrs, "rename_all_fields"));
                [tag_row(it)].into_iter().chain(rows).collect()
            }
            _ => panic!("{name} is not a table"),
        };
        all[at].rows = rows;
    }

    fn row(&self, key: &Key, table: &str, all: &mut Vec<Section>) -> [String; 5] {
        let path = format!("{table}.{}", key.name).trim_start_matches('.').to_owned();
        let mut is_table = false;
        let kind = scalar(key.item_type.last().unwrap()).map_or_else(
            || match self.find(&key.item_type) {
                (_, Item::Enum(it)) if serde(&it.attrs, "tag").is_none() => {
                    codes(source::variants(&it).map(|(name, _)| format!("{name:?}")))
                }
                found => {
                    is_table = true;
                    self.visit(&found, &path, key.is_list, all);
                    placeholder(&found.0)
                }
            },
            str::to_owned,
        );
        let default = match &key.default {
            Some(stated) => {
                if let Some(value) = stated.strip_prefix('`').and_then(|it| it.strip_suffix('`')) {
                    self.check_default(&path, value);
                }
                escape(stated)
            }
            None if key.is_option => String::new(),
            None if !key.has_default => "required".into(),
            None if is_table => String::new(),
            None => panic!("the doc comment of {path} must give its default"),
        };
        let flag =
            self.flags.get_arguments().find(|it| table.is_empty() && *it.get_id() == key.field);
        let flag = flag.into_iter().flat_map(|it| {
            [
                it.get_long().map(|it| format!("--{it}")),
                it.get_env().map(|it| it.display().to_string()),
            ]
        });
        let kind = if key.is_list { format!("list of {kind}") } else { kind };
        [code(&key.name), kind, default, prose(&key.meaning), codes(flag.flatten())]
    }

    fn check_default(&self, path: &str, stated: &str) {
        let load = |value: Option<Value>| {
            let mut file: Table = self.required.parse().unwrap();
            let mut keys: Vec<_> = path.split('.').collect();
            let key = keys.pop().unwrap();
            let table = keys.into_iter().fold(&mut file, |table, key| {
                let inner = table.entry(key).or_insert(Value::Table(Table::new()));
                if inner.is_array() { &mut inner[0] } else { inner }.as_table_mut().unwrap()
            });
            table.remove(key);
            table.extend(value.map(|value| (key.to_owned(), value)));
            (self.load)(&file.to_string())
        };
        let value = stated.parse().unwrap_or_else(|_| panic!("{path}: {stated} is not TOML"));
        assert_eq!(load(Some(value)), load(None), "the default of {path} is not {stated}");
    }
}

fn placeholder(table: &str) -> String {
    format!("{{link to {table}}}")
}

/// The row of the key that chooses among an enum's variants.
fn tag_row(choice: &syn::ItemEnum) -> [String; 5] {
    let names = codes(source::variants(choice).map(|(name, _)| format!("{name:?}")));
    let meanings = source::variants(choice)
        .map(|(name, it)| format!("`{name}`: {}", prose(&source::doc(&it.ident, &it.attrs))));
    let tag = code(serde(&choice.attrs, "tag").unwrap());
    [tag, names, "required".into(), join(meanings, " "), String::new()]
}

/// What the page calls a Rust type that is not a table or a choice.
fn scalar(name: &str) -> Option<&'static str> {
    Some(match name {
        "String" | "SecretString" | "Hostname" | "ImageName" | "Interface" | "NodeName"
        | "Pattern" | "Prefix" | "Release" => "string",
        "bool" => "boolean",
        "usize" | "NonZeroU16" | "NonZeroU32" => "integer",
        "Duration" => "duration",
        "PathBuf" => "path",
        "SocketAddr" => "IP:PORT",
        "IpNet" | "Network" => "CIDR",
        _ => return None,
    })
}
