//! Builds trees from the parser's events, expanding aliases and merge keys within a budget.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput, Tag};

use super::{Document, Node, Position, Value, syntax};
use crate::oam::{Diagnostic, MAX_DOCUMENT_BYTES};

/// The deepest real field, a node affinity inside an override, is 18 levels down.
const MAX_DEPTH: usize = 32;
/// Far more than the largest app allowed needs, and built in milliseconds.
const MAX_NODES: usize = 50_000;
/// The limit on text after aliases are expanded, which bounds what the readers copy.
const MAX_TEXT_BYTES: usize = 4 * MAX_DOCUMENT_BYTES;
/// Limits memory, since each document's source is padded with a line for each line before it.
const MAX_DOCUMENTS: usize = 100;
/// A Kubernetes label key has up to 317 bytes, and keys are repeated in every message below them.
const MAX_KEY_BYTES: usize = 320;

type Result<T> = std::result::Result<T, Diagnostic>;
type Entries = Vec<(Rc<str>, Node)>;

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    anchors: HashMap<usize, Node>,
    nodes: usize,
    text_bytes: usize,
}

pub(super) fn documents(text: &str) -> Result<Vec<Document>> {
    let parser = Parser::new_from_str(text);
    let mut builder = Builder { parser, text, anchors: HashMap::new(), nodes: 0, text_bytes: 0 };
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let mut documents = Vec::new();
    loop {
        let start = match builder.next()? {
            (Event::DocumentStart(_), span) => span.start,
            (Event::StreamEnd, _) => return Ok(documents),
            _ => continue,
        };
        let (event, span) = builder.next()?;
        let position = Rc::new(Position { line: line(span.start), parent: None });
        let root = builder.node(event, position, 0)?;
        let end = builder.next()?.1.start;
        if matches!(root.value, Value::Null) {
            continue;
        }
        if documents.len() == MAX_DOCUMENTS {
            let detail = format!("the file has over {MAX_DOCUMENTS} documents; split it");
            return Err(Diagnostic::at_line(line(start), detail));
        }
        let skipped = start.line().saturating_sub(1);
        let taken = if end.col() == 0 { end.line().saturating_sub(1) } else { end.line() };
        let own = lines.iter().take(taken).skip(skipped).copied();
        let source = std::iter::repeat_n("\n", skipped).chain(own).collect();
        documents.push(Document { root, source });
    }
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        let end = Ok((Event::StreamEnd, Span::default()));
        self.parser.next_event().unwrap_or(end).map_err(|error| syntax::explain(&error, self.text))
    }

    fn node(&mut self, event: Event, position: Rc<Position>, depth: usize) -> Result<Node> {
        let (anchor, value) = match event {
            Event::Alias(anchor) => {
                let Some(original) = self.anchors.get(&anchor).cloned() else {
                    return Err(problem(&position, "an alias cannot be inside its own anchor"));
                };
                return self.copy(&original, position, depth);
            }
            Event::Scalar(text, style, anchor, tag) => {
                check_tag(tag.as_deref(), &position)?;
                self.spend(&position, depth, text.len())?;
                let is_bare =
                    style == ScalarStyle::Plain && tag.is_none_or(|it| it.suffix == "null");
                let is_null = is_bare && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                (anchor, if is_null { Value::Null } else { Value::Scalar(text.into()) })
            }
            Event::SequenceStart(anchor, tag) => {
                check_tag(tag.as_deref(), &position)?;
                self.spend(&position, depth, 0)?;
                (anchor, Value::List(self.list(&position, depth)?))
            }
            Event::MappingStart(anchor, tag) => {
                check_tag(tag.as_deref(), &position)?;
                self.spend(&position, depth, 0)?;
                (anchor, Value::Map(self.map(&position, depth)?))
            }
            _ => return Err(problem(&position, "the file ends where a value should be")),
        };
        let node = Node { position, value };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn list(&mut self, position: &Rc<Position>, depth: usize) -> Result<Vec<Node>> {
        let mut items = Vec::new();
        loop {
            let (event, span) = self.next()?;
            if event == Event::SequenceEnd {
                return Ok(items);
            }
            let position = position.child(items.len().to_string().into(), line(span.start));
            items.push(self.node(event, position, depth + 1)?);
        }
    }

    fn map(&mut self, position: &Rc<Position>, depth: usize) -> Result<Entries> {
        let (mut entries, mut merged) = (Entries::new(), Vec::new());
        let mut keys = HashSet::new();
        loop {
            let (key, is_merge, line) = match self.next()? {
                (Event::MappingEnd, _) => break,
                (Event::Scalar(key, style, ..), span) if key.len() <= MAX_KEY_BYTES => {
                    let is_merge = key == "<<" && style == ScalarStyle::Plain;
                    (Rc::<str>::from(key), is_merge, line(span.start))
                }
                (_, span) => {
                    let detail = format!(
                        "a key must be plain text of at most {MAX_KEY_BYTES} bytes; if this is a \
                         {{{{ template }}}}, fill it in first or put it in quotes"
                    );
                    return Err(Diagnostic::at_line(line(span.start), detail));
                }
            };
            let (event, _) = self.next()?;
            let node = self.node(event, position.child(Rc::clone(&key), line), depth + 1)?;
            match node.value {
                Value::List(sources) if is_merge => merged.extend(sources),
                _ if is_merge => merged.push(node),
                _ if keys.insert(Rc::clone(&key)) => entries.push((key, node)),
                _ => return Err(problem(&node.position, "this key is given twice; keep one")),
            }
        }
        for source in merged {
            let Value::Map(inherited) = &source.value else {
                return Err(problem(
                    &source.position,
                    "only maps can be merged, as in `<<: *base`",
                ));
            };
            for (key, node) in inherited.iter().filter(|(key, _)| keys.insert(Rc::clone(key))) {
                let position = position.child(Rc::clone(key), node.position.line);
                entries.push((Rc::clone(key), self.copy(node, position, depth + 1)?));
            }
        }
        Ok(entries)
    }

    /// Copies an aliased node. The copy has the path of the alias, and the anchor's line numbers.
    fn copy(&mut self, node: &Node, position: Rc<Position>, depth: usize) -> Result<Node> {
        self.spend(&position, depth, node.text().map_or(0, str::len))?;
        let mut child = |step: Rc<str>, node: &Node| {
            self.copy(node, position.child(step, node.position.line), depth + 1)
        };
        let value = match &node.value {
            Value::List(items) => {
                let items = items.iter().enumerate();
                let items = items.map(|(index, item)| child(index.to_string().into(), item));
                Value::List(items.collect::<Result<_>>()?)
            }
            Value::Map(entries) => {
                let entries = entries
                    .iter()
                    .map(|(key, it)| Ok((Rc::clone(key), child(Rc::clone(key), it)?)));
                Value::Map(entries.collect::<Result<_>>()?)
            }
            leaf => leaf.clone(),
        };
        Ok(Node { position, value })
    }

    fn spend(&mut self, position: &Position, depth: usize, text_bytes: usize) -> Result<()> {
        self.nodes += 1;
        self.text_bytes += text_bytes + position.parent.as_ref().map_or(0, |(_, key)| key.len());
        let detail = if depth > MAX_DEPTH {
            format!(
                "the file nests over {MAX_DEPTH} levels deep, which no field needs; check its \
                 indentation and brackets"
            )
        } else if self.nodes > MAX_NODES {
            format!("with its aliases expanded, the file has over {MAX_NODES} values; split it")
        } else if self.text_bytes > MAX_TEXT_BYTES {
            let limit = MAX_TEXT_BYTES / 1024;
            format!("with its aliases expanded, the file is over {limit} KiB; split it")
        } else {
            return Ok(());
        };
        Err(Diagnostic::at_line(position.line, detail))
    }
}

/// A tag such as `!Ref` or `!!binary` asks for a meaning that the plain text does not have.
fn check_tag(tag: Option<&Tag>, position: &Position) -> Result<()> {
    const PLAIN: [&str; 7] = ["str", "int", "float", "bool", "null", "seq", "map"];

    match tag {
        Some(tag) if !(tag.is_yaml_core_schema() && PLAIN.contains(&tag.suffix.as_str())) => Err(
            problem(position, "YAML tags are not supported; quote a value that starts with \"!\""),
        ),
        _ => Ok(()),
    }
}

fn problem(position: &Position, detail: &str) -> Diagnostic {
    Diagnostic { location: position.location(), detail: detail.to_owned() }
}

pub(super) fn line(marker: Marker) -> u32 {
    u32::try_from(marker.line()).unwrap_or(u32::MAX)
}
