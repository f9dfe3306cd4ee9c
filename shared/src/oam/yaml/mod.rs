//! YAML or JSON bytes as trees that remember their lines.
//!
//! Scalars keep their text: `yes` and `010` mean whatever the field that holds them needs.

mod build;
mod edit;
mod encoding;
mod syntax;
mod write;

use std::rc::Rc;

use serde_json::Value as Json;

use super::{Diagnostic, Location};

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
    build::documents(&encoding::decode(bytes)?)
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
