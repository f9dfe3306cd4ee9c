//! One instance's `traefik.*` tags, typed against the [`schema`].
//!
//! A fault names the tag and never quotes its value, which may be a password.

use std::collections::BTreeMap;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use serde_json::{Map, Value};

use super::definition::{Definitions, Key, Role};
use super::duration;
use super::schema::{self, Field, Type};
use crate::model::traefik::{Protocol, Release};

/// YAML reads a key of at most 1,024 characters, and escaping can make one six times as long.
pub const MAX_NAME: usize = 128;

/// Twice the depth of Traefik's own deepest field, which leaves room for plugins.
const MAX_DEPTH: usize = 16;

/// Traefik's file reader joins the items of a list with this, and fails on some texts that hold it.
const LIST_SEPARATOR: char = '║';

/// Values by key, without the leading `traefik.`. Of a repeated key, the last counts.
pub struct Labels<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Labels<'a> {
    pub fn new(tags: &'a [String]) -> Self {
        Self(tags.iter().filter_map(|tag| tag.strip_prefix("traefik.")?.split_once('=')).collect())
    }

    pub fn is_true(&self, key: &str) -> bool {
        let label = self.0.iter().rfind(|(it, _)| it.eq_ignore_ascii_case(key));
        label.and_then(|(_, value)| boolean(value)) == Some(true)
    }

    pub fn has_any_under(&self, prefix: &str) -> bool {
        self.0.keys().any(|key| starts_with(key, prefix))
    }

    /// Returns the valid definitions, and an error for each invalid one.
    pub fn decode(&self, release: Release) -> (Definitions, Vec<Error>) {
        let mut root = Node::default();
        for (key, value) in &self.0 {
            if ["http", "tcp", "udp"].iter().any(|protocol| starts_with(key, protocol)) {
                root.insert(key, value);
            }
        }
        let (mut definitions, mut faults) = (Definitions::new(), Vec::new());
        for (protocol, sections) in &root.children {
            for (section, entries) in &sections.children {
                if matches!(section.as_str(), "serverstransports" | "models") {
                    continue;
                }
                let Some((protocol, role, of)) = section_of(protocol, section) else {
                    faults.push(anyhow!("{entries} is not a Traefik setting"));
                    continue;
                };
                for entry in entries.children.values() {
                    match entry.name().and_then(|name| Ok((name, entry.read(of, release)?))) {
                        Ok((name, Some(value))) => {
                            definitions.insert(Key::new(protocol, role, name), value);
                        }
                        Ok((_, None)) => {}
                        Err(fault) => faults.push(fault),
                    }
                }
            }
        }
        (definitions, faults)
    }
}

fn section_of(protocol: &str, section: &str) -> Option<(Protocol, Role, &'static Type)> {
    Some(match (protocol, section) {
        ("http", "routers") => (Protocol::Http, Role::Router, &schema::HTTP_ROUTER),
        ("http", "middlewares") => (Protocol::Http, Role::Middleware, &schema::HTTP_MIDDLEWARE),
        ("http", "services") => (Protocol::Http, Role::Service, &schema::HTTP_SERVICE),
        ("tcp", "routers") => (Protocol::Tcp, Role::Router, &schema::TCP_ROUTER),
        ("tcp", "middlewares") => (Protocol::Tcp, Role::Middleware, &schema::TCP_MIDDLEWARE),
        ("tcp", "services") => (Protocol::Tcp, Role::Service, &schema::TCP_SERVICE),
        ("udp", "routers") => (Protocol::Udp, Role::Router, &schema::UDP_ROUTER),
        ("udp", "services") => (Protocol::Udp, Role::Service, &schema::UDP_SERVICE),
        _ => return None,
    })
}

fn starts_with(key: &str, prefix: &str) -> bool {
    key.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// One step of a key: a name between dots, or an `[index]`.
#[derive(Default, derive_more::Display)]
#[display("traefik.{}", path.escape_debug())]
struct Node<'a> {
    /// The key up to and with this step.
    path: &'a str,
    step: &'a str,
    value: &'a str,
    /// By step in lower case. Of several spellings, the first in byte order is kept.
    children: BTreeMap<String, Node<'a>>,
}

impl<'a> Node<'a> {
    fn insert(&mut self, key: &'a str, value: &'a str) {
        let (mut node, mut end) = (self, 0);
        for part in key.splitn(MAX_DEPTH, '.') {
            let bracket = part.find('[').filter(|_| part.ends_with(']'));
            let (name, index) = part.split_at(bracket.unwrap_or(part.len()));
            for step in [Some(name), bracket.map(|_| index)].into_iter().flatten() {
                end += step.len();
                let new = || Self { path: &key[..end], step, ..Self::default() };
                node = node.children.entry(step.to_lowercase()).or_insert_with(new);
            }
            end += ".".len();
        }
        node.value = value;
    }

    /// Validates this step as a user-chosen name, such as a router's.
    fn name(&self) -> Result<&'a str> {
        ensure!(!self.step.contains('.'), "{self} has more than {MAX_DEPTH} parts");
        ensure!(!self.step.is_empty() && !self.is_index(), "{self} lacks a name");
        ensure!(self.step.len() <= MAX_NAME, "a name is over {MAX_NAME} bytes long in {self}");
        Ok(self.step)
    }

    fn is_index(&self) -> bool {
        self.step.starts_with('[')
    }

    /// Converts this node to JSON of the type `of`. `None` if it is set to false, or is ignored.
    fn read(&self, of: &Type, release: Release) -> Result<Option<Value>> {
        let wrong = |expected: &'static str| move || format!("{self} must be {expected}");
        let is_on = self.value.is_empty() || self.value.eq_ignore_ascii_case("true");
        Ok(Some(match of {
            Type::Text => self.text()?.into(),
            Type::Bool => boolean(self.text()?).with_context(wrong("true or false"))?.into(),
            Type::Int => self.text()?.parse::<i64>().ok().with_context(wrong("an integer"))?.into(),
            Type::Port => self.text()?.parse::<u16>().ok().with_context(wrong("a port"))?.into(),
            Type::Duration => {
                duration::seconds(self.text()?).with_context(wrong("a duration, such as 10s"))?;
                self.value.into()
            }
            Type::List if self.text()?.is_empty() => Value::Array(Vec::new()),
            Type::List => self.value.split(',').map(str::trim).collect(),
            Type::Switch(fields) if is_on => self.record(fields, release)?.into(),
            Type::Switch(_) | Type::Ignored => return Ok(None),
            Type::Record(fields) => {
                let record = self.record(fields, release)?;
                ensure!(!record.is_empty(), "{self} needs one of its fields set");
                record.into()
            }
            // A plugin may have no settings.
            Type::Map(Type::Free) => self.map(&Type::Free, release)?,
            Type::Map(_) | Type::Array(_) if self.children.is_empty() => {
                bail!("{self} needs an entry")
            }
            Type::Map(of) => self.map(of, release)?,
            Type::Array(of) => {
                let items = self.children.values().map(|item| item.read(of, release));
                items.filter_map(Result::transpose).collect::<Result<_>>()?
            }
            Type::Free => return self.read(self.shape(), release),
        }))
    }

    fn text(&self) -> Result<&'a str> {
        ensure!(self.children.is_empty(), "{self} has no fields");
        ensure!(!self.value.contains(LIST_SEPARATOR), "{self} must not hold {LIST_SEPARATOR}");
        Ok(self.value)
    }

    fn record(&self, fields: &[Field], release: Release) -> Result<Map<String, Value>> {
        let mut record = Map::new();
        for child in self.children.values() {
            let field = fields.iter().find(|field| field.name.eq_ignore_ascii_case(child.step));
            let field = field.with_context(|| format!("{child} is not a field of Traefik 3"))?;
            ensure!(field.since <= release, "{child} needs Traefik 3.{}", field.since.0);
            record.extend(child.read(&field.of, release)?.map(|it| (field.name.to_owned(), it)));
        }
        Ok(record)
    }

    fn map(&self, of: &Type, release: Release) -> Result<Value> {
        let entry = |child: &Self| Ok((child.name()?, child.read(of, release)?));
        self.children.values().map(entry).collect()
    }

    /// The type of a plugin's setting. The file can hold a list of texts or of maps, but no mix.
    fn shape(&self) -> &'static Type {
        match self.children.values().next() {
            None => &Type::Text,
            Some(_) if !self.children.values().all(Self::is_index) => &Type::Map(&Type::Free),
            Some(first) if first.children.is_empty() => &Type::Array(&Type::Text),
            Some(_) => &Type::Array(&Type::Map(&Type::Free)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn middleware(release: Release, tags: &[&str]) -> Result<Value, String> {
        let tags: Vec<_> =
            tags.iter().map(|tag| format!("traefik.http.middlewares.m.{tag}")).collect();
        let (definitions, faults) = Labels::new(&tags).decode(release);
        definitions.into_values().next().ok_or_else(|| faults[0].to_string())
    }

    #[test]
    fn keys_match_in_any_case_and_values_take_the_type_of_their_field() {
        let tags = [
            "HEADERS.stsseconds=1",
            "HEADERS.stsseconds=60",
            "headers.framedeny=T",
            "headers.allowedHosts=a, b",
            "headers.customRequestHeaders.X-Kept=a=b",
        ];
        let headers = json!({
            "stsSeconds": 60,
            "frameDeny": true,
            "allowedHosts": ["a", "b"],
            "customRequestHeaders": {"X-Kept": "a=b"},
        });
        assert_eq!(middleware(Release::default(), &tags), Ok(json!({"headers": headers})));
    }

    #[test]
    fn a_plugin_gets_texts_maps_and_lists() {
        let tags = ["plugin.p.on=1", "plugin.p.ips[0]=a", "plugin.p.rules[0].to=b"];
        let settings = json!({"on": "1", "ips": ["a"], "rules": [{"to": "b"}]});
        assert_eq!(middleware(Release::default(), &tags), Ok(json!({"plugin": {"p": settings}})));
    }

    #[test]
    fn what_would_break_the_file_is_a_fault_that_names_the_tag() {
        for (tag, fault) in [
            ("retry.tries=1", "retry.tries is not a field of Traefik 3"),
            ("retry.attempts=9223372036854775808", "retry.attempts must be an integer"),
            ("retry.attempts.x=1", "retry.attempts has no fields"),
            ("retry.initialInterval=1d", "retry.initialInterval must be a duration, such as 10s"),
            ("retry.timeout=1s", "retry.timeout needs Traefik 3.7"),
            ("retry=true", "retry needs one of its fields set"),
            ("ipAllowList.ipStrategy=false", "ipAllowList needs one of its fields set"),
            ("headers.sslProxyHeaders=x", "headers.sslProxyHeaders needs an entry"),
            ("plugin.p..x=1", "plugin.p. lacks a name"),
            ("plugin.p.x=║a", "plugin.p.x must not hold ║"),
        ] {
            let fault = format!("traefik.http.middlewares.m.{fault}");
            assert_eq!(middleware(Release(6), &[tag]), Err(fault));
        }
    }
}
