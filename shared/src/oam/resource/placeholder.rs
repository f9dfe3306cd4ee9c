//! `{{ name }}` placeholders in a class. Values are inserted after the YAML is parsed and are not
//! searched for placeholders again, so a tenant's value cannot change the class's structure.

use std::collections::BTreeMap;

use super::parameter::Arguments;
use crate::api::resources::Parameter;
use crate::model::app::ValuePart;
use crate::names::ParameterName;
use crate::oam::field::Field;
use crate::oam::yaml::{Node, Value};

/// The placeholders that the agent fills in. They are allowed only in the connection secret.
pub(super) const CLUSTER_PLACEHOLDERS: [(&str, ValuePart); 4] = [
    ("host", ValuePart::Host),
    ("port", ValuePart::Port),
    ("address", ValuePart::Address),
    ("password", ValuePart::Password),
];

pub(super) struct Placeholders<'a> {
    pub parameters: &'a BTreeMap<ParameterName, Parameter>,
    pub arguments: &'a Arguments,
}

enum Part<'a> {
    Text(&'a str),
    Placeholder(ParameterName),
}

impl Placeholders<'_> {
    /// Fills in a job's placeholders. `is_data` is true under `env`, where free text is safe.
    pub fn tree(&self, field: Field<'_>, is_data: bool) -> Node {
        let within = |node, is_data| self.tree(Field { node, ..field }, is_data);
        field.node.with_value(match &field.node.value {
            Value::Null => Value::Null,
            Value::Scalar(text) => Value::Scalar(self.scalar(field, text, is_data).into()),
            Value::List(items) => Value::List(items.iter().map(|it| within(it, is_data)).collect()),
            Value::Map(entries) => {
                let entries = entries.iter();
                let filled =
                    entries.map(|(key, it)| (key.clone(), within(it, is_data || &**key == "env")));
                Value::Map(filled.collect())
            }
        })
    }

    fn scalar(&self, field: Field<'_>, text: &str, is_data: bool) -> String {
        let fill = |part| match part {
            Part::Text(text) => Some(text.to_owned()),
            Part::Placeholder(name) => {
                if !is_data && self.parameters.get(&name).is_some_and(Parameter::is_free_text) {
                    field.error(format_args!(
                        "`{name}` may be any text, so it can only go under `env`; give it an \
                         `enum`, or the type `name`"
                    ));
                }
                self.argument(field, &name)
            }
        };
        parts(text).into_iter().filter_map(fill).collect()
    }

    /// One value of the connection secret.
    pub fn value_parts(&self, field: Field<'_>) -> Option<Vec<ValuePart>> {
        let piece = |part| match part {
            Part::Text(text) => Some(ValuePart::Text(text.to_owned())),
            Part::Placeholder(name) => {
                match CLUSTER_PLACEHOLDERS.into_iter().find(|(it, _)| *it == name.as_str()) {
                    Some((_, piece)) => Some(piece),
                    None => self.argument(field, &name).map(ValuePart::Text),
                }
            }
        };
        parts(field.text()?).into_iter().map(piece).collect()
    }

    fn argument(&self, field: Field<'_>, name: &ParameterName) -> Option<String> {
        let argument = self.arguments.get(name).map(ToString::to_string);
        argument.or_else(|| field.refuse(format_args!("the class has no parameter `{name}`")))
    }
}

/// Splits `text` at its placeholders. Braces around anything but a name stay text.
fn parts(text: &str) -> Vec<Part<'_>> {
    let mut segments = text.split("{{");
    let mut parts = Vec::from_iter(segments.next().map(Part::Text));
    for segment in segments {
        let closed = segment.split_once("}}");
        parts.extend(
            match closed.and_then(|(name, rest)| Some((name.trim().parse().ok()?, rest))) {
                Some((name, rest)) => [Part::Placeholder(name), Part::Text(rest)],
                None => [Part::Text("{{"), Part::Text(segment)],
            },
        );
    }
    parts.retain(|part| !matches!(part, Part::Text("")));
    parts
}
