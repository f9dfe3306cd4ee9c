//! YAML or JSON bytes as trees that remember their lines.
//!
//! Scalars keep their text: `yes` and `010` mean whatever the field that holds them needs.

mod build;
mod write;

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::de::IgnoredAny;
use serde_json::Value as Json;

use super::{Diagnostic, Location, MAX_DOCUMENT_BYTES};
use crate::text::{self, NotText};

/// One non-empty document of a file.
pub(super) struct Document {
    pub root: Node,
    /// Its text, after an empty line for each line before it.
    pub source: String,
}

#[derive(Clone)]
pub(super) struct Node {
    position: Rc<Position>,
    pub value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    Null,
    Scalar(Rc<str>),
    List(Vec<Node>),
    /// In the file's order, with no key twice.
    Map(Vec<(Rc<str>, Node)>),
}

/// Where a node is in the file. A node that an override moves still points at its own line.
struct Position {
    line: u32,
    /// The container, and the key or index in it.
    parent: Option<(Rc<Position>, Rc<str>)>,
}

pub(super) fn load(bytes: &[u8]) -> Result<Vec<Document>, Diagnostic> {
    build::documents(&decode(bytes)?)
}

impl Node {
    pub fn location(&self) -> Location {
        self.position.location()
    }

    /// The value of `key`, if this is a map that has a value for it.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let (_, node) = self.entries().iter().find(|(name, _)| &**name == key)?;
        (!matches!(node.value, Value::Null)).then_some(node)
    }

    pub fn is_empty(&self) -> bool {
        match &self.value {
            Value::Null => true,
            Value::Scalar(text) => text.is_empty(),
            Value::List(items) => items.is_empty(),
            Value::Map(entries) => entries.is_empty(),
        }
    }

    /// The tree as JSON, with each scalar converted by `scalar`.
    pub fn to_json(&self, scalar: fn(&str) -> Json) -> Json {
        match &self.value {
            Value::Null => Json::Null,
            Value::Scalar(text) => scalar(text),
            Value::List(items) => items.iter().map(|item| item.to_json(scalar)).collect(),
            Value::Map(map) => map.iter().map(|(key, it)| (&**key, it.to_json(scalar))).collect(),
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text) => Some(text),
            _ => None,
        }
    }
}

impl Position {
    fn child(self: &Rc<Self>, step: Rc<str>, line: u32) -> Rc<Self> {
        Rc::new(Self { line, parent: Some((Rc::clone(self), step)) })
    }

    fn location(&self) -> Location {
        Location { line: Some(self.line), pointer: self.pointer() }
    }

    fn pointer(&self) -> String {
        self.parent.as_ref().map_or_else(String::new, |(parent, step)| {
            format!("{}/{}", parent.pointer(), step.replace('~', "~0").replace('/', "~1"))
        })
    }
}

/// New trees made from old ones. Every node keeps its place in the file.
impl Node {
    /// Maps merge key by key. Anything else, a list included, is replaced by the patch.
    pub fn merged(&self, patch: &Self) -> Self {
        let (Value::Map(base), Value::Map(changes)) = (&self.value, &patch.value) else {
            return patch.clone();
        };
        let mut entries: BTreeMap<_, _> = base.iter().cloned().collect();
        for (key, change) in changes {
            let node = entries.get(key).map_or_else(|| change.clone(), |old| old.merged(change));
            entries.insert(Rc::clone(key), node);
        }
        self.with_value(Value::Map(entries.into_iter().collect()))
    }

    /// This map with `key` set to `node`.
    pub fn with(&self, key: &str, node: Self) -> Self {
        let others = self.entries().iter().filter(|(name, _)| &**name != key).cloned();
        self.with_value(Value::Map(others.chain([(key.into(), node)]).collect()))
    }

    /// This map with no keys but `keys`.
    pub fn only(&self, keys: &[&str]) -> Self {
        let kept = self.entries().iter().filter(|(name, _)| keys.contains(&&**name));
        self.with_value(Value::Map(kept.cloned().collect()))
    }

    /// Another value in this node's place.
    pub fn with_value(&self, value: Value) -> Self {
        Self { position: Rc::clone(&self.position), value }
    }

    /// About as many bytes as it would take to write out.
    pub fn size(&self) -> usize {
        /// Indentation and punctuation.
        const OVERHEAD: usize = 8;

        let content = match &self.value {
            Value::Null => 0,
            Value::Scalar(text) => text.len(),
            Value::List(items) => items.iter().map(Self::size).sum(),
            Value::Map(entries) => entries.iter().map(|(key, node)| key.len() + node.size()).sum(),
        };
        OVERHEAD + content
    }

    fn entries(&self) -> &[(Rc<str>, Self)] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }
}

/// Prepares a file's bytes for the parser: decodes them, and makes every line end `\n`.
fn decode(bytes: &[u8]) -> Result<String, Diagnostic> {
    if bytes.len() > MAX_DOCUMENT_BYTES {
        let limit = MAX_DOCUMENT_BYTES / 1024;
        return Err(Diagnostic::at_line(1, format!("the file is over {limit} KiB; split it")));
    }
    let text = text::decode(bytes).map_err(|error| not_text(&error))?;
    // Files that were joined with `---` between them each bring their own byte order mark.
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n");
    // UTF-16 without a byte order mark passes for UTF-8 that is full of NULs. The parser would
    // refuse it too, but without naming the remedy.
    if let Some((before, _)) = text.split_once('\0') {
        return Err(not_text(&NotText { line: before.split('\n').count() }));
    }
    let is_json = serde_json::from_str::<IgnoredAny>(&text).is_ok();
    Ok(if is_json { join_surrogates(&text) } else { text })
}

fn not_text(error: &NotText) -> Diagnostic {
    Diagnostic::at_line(u32::try_from(error.line).unwrap_or(u32::MAX), error.to_string())
}

/// Replaces each escaped surrogate pair, such as `\ud83c\udf89`, with its character. JSON writers
/// escape emoji that way, and the YAML parser refuses it.
fn join_surrogates(json: &str) -> String {
    const PAIR: usize = r"\ud83c\udf89".len();

    let (mut joined, mut rest) = (String::new(), json);
    while let Some(start) = rest.find('\\') {
        let (before, escape) = rest.split_at(start);
        joined.push_str(before);
        let pair =
            escape.get(..PAIR).and_then(|it| serde_json::from_str(&format!("\"{it}\"")).ok());
        rest = if let Some(character) = pair {
            joined.push(character);
            &escape[PAIR..]
        } else {
            // In valid JSON, an ASCII character follows every backslash.
            let (short, after) = escape.split_at(2);
            joined.push_str(short);
            after
        };
    }
    joined + rest
}
