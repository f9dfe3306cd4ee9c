//! What a class lets a claim choose.

use std::collections::BTreeMap;

use super::Class;
use crate::api::resources::{Parameter, ParameterType};
use crate::model::app::Argument;
use crate::names::ParameterName;
use crate::oam::field::{Field, FromField, listing, quoted};
use crate::oam::object::Object;

pub(super) type Arguments = BTreeMap<ParameterName, Argument>;

/// Room for a public key or a short policy.
const MAX_STRING_BYTES: usize = 4096;

/// What databases and clouds commonly allow a name.
const MAX_NAME_BYTES: usize = 63;

impl Parameter {
    /// Whether a tenant may make it any text at all.
    pub(super) fn is_free_text(&self) -> bool {
        self.r#type == ParameterType::String && self.choices.is_empty()
    }

    /// A value to try the class with.
    pub(super) fn sample(&self) -> Argument {
        let stated = self.default.as_ref().or(self.choices.first()).cloned();
        stated.unwrap_or_else(|| match self.r#type {
            ParameterType::String | ParameterType::Name => Argument::Text("sample".to_owned()),
            ParameterType::Integer => Argument::Integer(self.minimum.or(self.maximum).unwrap_or(1)),
            ParameterType::Boolean => Argument::Boolean(false),
        })
    }

    fn argument(&self, field: Field<'_>) -> Option<Argument> {
        let argument = match self.r#type {
            ParameterType::String => Argument::Text(string(field)?),
            ParameterType::Name => Argument::Text(name(field)?),
            ParameterType::Boolean => Argument::Boolean(field.read()?),
            ParameterType::Integer => {
                let range = self.minimum.unwrap_or(i64::MIN)..=self.maximum.unwrap_or(i64::MAX);
                Argument::Integer(field.number(range)?)
            }
        };
        if self.choices.is_empty() || self.choices.contains(&argument) {
            return Some(argument);
        }
        field.expected(format_args!("one of {}", listing(&self.choices)))
    }
}

impl FromField for Parameter {
    fn read(field: Field<'_>) -> Option<Self> {
        use ParameterType::{Boolean, Integer, Name, String};

        field.object(|object| {
            // A misspelled limit would let every value through.
            object.deny_unknown_keys();
            let types =
                [("string", String), ("name", Name), ("integer", Integer), ("boolean", Boolean)];
            let r#type = object.require("type").and_then(|it| it.choice(&types));
            let (choices, default) = (object.items("enum"), object.get("default"));
            let [minimum, maximum] = ["minimum", "maximum"].map(|key| {
                let bound = object.get(key)?;
                if r#type.is_some_and(|it| it != Integer) {
                    return bound.refuse("only an integer has this; remove it");
                }
                bound.number(i64::MIN..=i64::MAX)
            });
            if minimum.zip(maximum).is_some_and(|(least, most)| least > most) {
                field.at("maximum").error("this is below the minimum");
            }
            let mut parameter = Self {
                description: object.or_default("description"),
                immutable: object.or_default("immutable"),
                r#type: r#type?,
                default: None,
                choices: Vec::new(),
                minimum,
                maximum,
            };
            parameter.choices =
                choices.into_iter().filter_map(|it| parameter.argument(it)).collect();
            parameter.default = default.and_then(|it| parameter.argument(it));
            Some(parameter)
        })
    }
}

fn string(field: Field<'_>) -> Option<String> {
    let text = field.read::<String>()?;
    if text.len() > MAX_STRING_BYTES {
        return field.refuse(format_args!("this is over {MAX_STRING_BYTES} bytes long"));
    }
    Some(text)
}

fn name(field: Field<'_>) -> Option<String> {
    let text = field.text()?;
    let is_plain = text.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'_'));
    if is_plain && text.len() <= MAX_NAME_BYTES && text.starts_with(char::is_alphanumeric) {
        return Some(text.to_owned());
    }
    field.expected(format_args!(
        "up to {MAX_NAME_BYTES} letters, digits, hyphens and underscores, starting with a letter or a digit"
    ))
}

/// A value for each of the class's parameters, from a claim's `spec`.
pub(super) fn arguments(spec: &mut Object, class: &Class) -> Option<Arguments> {
    let map = spec.get("parameters");
    let mut given = BTreeMap::from_iter(map.map(Field::entries).unwrap_or_default());
    let mut arguments = Arguments::new();
    for (name, parameter) in &class.parameters {
        let argument = match given.remove(name.as_str()) {
            Some(field) => parameter.argument(field),
            None => parameter.default.clone().or_else(|| {
                let detail =
                    format!("the class {} needs the parameter `{name}`; add it", class.name);
                map.unwrap_or(spec.field).refuse(detail)
            }),
        };
        arguments.extend(argument.map(|it| (name.clone(), it)));
    }
    for (unknown, field) in given {
        let known = listing(class.parameters.keys());
        let known = if known.is_empty() { "none" } else { &known };
        let (class, unknown) = (&class.name, quoted(unknown));
        field.error(format_args!("the class {class} has no parameter {unknown}; it has {known}"));
    }
    (arguments.len() == class.parameters.len()).then_some(arguments)
}
