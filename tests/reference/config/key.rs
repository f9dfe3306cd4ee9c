//! One key of a config file, as its field in a struct declares it.

use syn::{Attribute, Field, GenericArgument, PathArguments, Type};

use crate::cli::split_default;
use crate::page::code;
use crate::source::{self, serde};

pub struct Key {
    pub field: String,
    pub name: String,
    /// The path of its type, without the `Option` and the list around that.
    pub item_type: Vec<String>,
    pub is_option: bool,
    pub is_list: bool,
    pub has_default: bool,
    /// As its comment states it. A fixed value is in backticks.
    pub default: Option<String>,
    pub meaning: String,
}

impl Key {
    pub fn new(field: &Field, container: &[Attribute], case: Option<&str>) -> Self {
        assert!(serde(&field.attrs, "flatten").is_none(), "`flatten` is not supported yet");
        let ident = field.ident.as_ref().unwrap();
        let (meaning, default) = stated_default(&source::doc(ident, &field.attrs));
        let optional = inside(&field.ty, &["Option"]);
        let listed = inside(optional.unwrap_or(&field.ty), &["Vec", "BTreeSet"]);
        let Type::Path(item) = listed.or(optional).unwrap_or(&field.ty) else {
            panic!("the type of {ident} is not supported yet")
        };
        Self {
            field: ident.to_string(),
            name: source::serialized_name(ident, &field.attrs, case),
            item_type: item.path.segments.iter().map(|it| it.ident.to_string()).collect(),
            is_option: optional.is_some(),
            is_list: listed.is_some(),
            has_default: serde(&field.attrs, "default").or(serde(container, "default")).is_some(),
            default,
            meaning,
        }
    }
}

/// Splits a doc comment into the key's meaning and its default.
fn stated_default(comment: &str) -> (String, Option<String>) {
    if let Some((meaning, default)) = comment.split_once("Default:") {
        return (meaning.to_owned(), Some(default.trim().trim_end_matches('.').replace('\n', " ")));
    }
    let (meaning, default) = split_default(comment);
    let as_toml = |default: &str| match default {
        "true" | "false" => code(default),
        _ if default.contains(' ') => default.to_owned(),
        _ => code(format!("{default:?}")),
    };
    (meaning, default.map(as_toml))
}

/// The `T` of a type such as `Option<T>`.
fn inside<'a>(outer: &'a Type, wrappers: &[&str]) -> Option<&'a Type> {
    let Type::Path(outer) = outer else { return None };
    let last =
        outer.path.segments.last().filter(|it| wrappers.iter().any(|name| it.ident == name))?;
    let PathArguments::AngleBracketed(generics) = &last.arguments else { return None };
    let GenericArgument::Type(inner) = generics.args.first()? else { return None };
    Some(inner)
}
