//! Writes a tree as YAML in one layout: block style, two spaces, and no comments or anchors.
//!
//! A serde serializer does not fit, because the tree's scalars are all text: it would turn
//! `port: 80` into `port: "80"` in the documents and diffs that users see.

use std::fmt::Write;

use super::{Node, Value};

impl Node {
    /// The tree as YAML, with each scalar passed through `shown`.
    pub fn to_yaml<'a>(&'a self, shown: &impl Fn(&'a str) -> &'a str) -> String {
        let mut text = String::new();
        self.write(&mut text, 0, shown);
        text
    }

    /// Continues the current line of `out`, and indents the following lines by `indent`.
    fn write<'a>(&'a self, out: &mut String, indent: usize, shown: &impl Fn(&'a str) -> &'a str) {
        let begin = |out: &mut String, index| {
            out.extend(std::iter::repeat_n(' ', if index == 0 { 0 } else { indent }));
        };
        match &self.value {
            Value::Null => out.push_str("null\n"),
            Value::Scalar(text) => write_scalar(out, shown(text), indent),
            Value::List(items) if items.is_empty() => out.push_str("[]\n"),
            Value::Map(entries) if entries.is_empty() => out.push_str("{}\n"),
            Value::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    begin(out, index);
                    out.push_str("- ");
                    item.write(out, indent + 2, shown);
                }
            }
            Value::Map(entries) => {
                for (index, (key, node)) in entries.iter().enumerate() {
                    begin(out, index);
                    let is_nested = node.text().is_none() && !node.is_empty();
                    let (end, margin) = if is_nested { ("\n", indent + 2) } else { ("", 1) };
                    let _ = write!(out, "{}:{end}{:margin$}", inline(key), "");
                    node.write(out, indent + 2, shown);
                }
            }
        }
    }
}

/// Writes text of several lines as a block, so that a diff shows only the line that changed.
fn write_scalar(out: &mut String, text: &str, indent: usize) {
    let body = text.strip_suffix('\n').unwrap_or(text);
    let is_block = body.contains('\n')
        && body.trim() == body
        && body.chars().all(|it| it == '\n' || it == ' ' || it.is_ascii_graphic());
    if !is_block {
        let _ = writeln!(out, "{}", inline(text));
        return;
    }
    out.push_str(if body == text { "|-\n" } else { "|\n" });
    for line in body.split('\n') {
        let margin = if line.is_empty() { 0 } else { indent };
        let _ = writeln!(out, "{:margin$}{line}", "");
    }
}

fn inline(text: &str) -> String {
    let is_plain = text.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '/')
        && text.chars().all(|it| it.is_ascii_alphanumeric() || " /._-:@%=+".contains(it))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.eq_ignore_ascii_case("null");
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}
