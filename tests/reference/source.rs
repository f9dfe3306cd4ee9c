//! Reads types and their doc comments from Rust source, since a compiled program has no comments.

use std::fs;

use heck::{ToKebabCase, ToLowerCamelCase, ToSnakeCase};
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, ExprLit, Ident, Item, Lit, Meta, Token};

use crate::in_repository;

/// The top-level items of a file, whose path is relative to the root of the repository.
fn items(file: &str) -> Vec<Item> {
    let text = fs::read_to_string(in_repository(file));
    syn::parse_file(&text.unwrap_or_else(|error| panic!("{file}: {error}"))).unwrap().items
}

/// Finds a struct, an enum, a constant or a call of a macro.
pub fn find(file: &str, name: &str) -> Option<Item> {
    items(file).into_iter().find(|item| match item {
        Item::Struct(it) => it.ident == name,
        Item::Enum(it) => it.ident == name,
        Item::Const(it) => it.ident == name,
        Item::Macro(it) => it.mac.path.is_ident(name),
        _ => false,
    })
}

pub fn enumeration(file: &str, name: &str) -> syn::ItemEnum {
    let Some(Item::Enum(found)) = find(file, name) else { panic!("{file} has no enum {name}") };
    found
}

/// The doc comment of `name`, which must have one because the manual shows it.
pub fn doc(name: &Ident, attributes: &[Attribute]) -> String {
    let comments = attributes.iter().filter(|it| it.path().is_ident("doc"));
    let lines = comments.filter_map(|it| string(&it.meta.require_name_value().ok()?.value));
    let text = lines.map(|it| it.trim().to_owned()).collect::<Vec<_>>().join("\n");
    assert!(!text.is_empty(), "`{name}` needs a doc comment, which the manual will show");
    text
}

pub fn string(expression: &Expr) -> Option<String> {
    let Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) = expression else { return None };
    Some(text.value())
}

/// The value of an option in `#[serde(..)]`. It is empty for a bare option such as `default`.
pub fn serde(attributes: &[Attribute], option: &str) -> Option<String> {
    let lists = attributes.iter().filter(|it| it.path().is_ident("serde"));
    let parser = Punctuated::<Meta, Token![,]>::parse_terminated;
    let mut options = lists.flat_map(|it| it.parse_args_with(parser).unwrap());
    let found = options.find(|it| it.path().is_ident(option))?;
    Some(found.require_name_value().ok().and_then(|it| string(&it.value)).unwrap_or_default())
}

/// What serde calls a field or a variant, given its container's `rename_all`.
pub fn serialized_name(name: &Ident, attributes: &[Attribute], rule: Option<&str>) -> String {
    let name = syn::ext::IdentExt::unraw(name).to_string();
    serde(attributes, "rename").unwrap_or_else(|| match rule {
        None => name,
        Some("camelCase") => name.to_lower_camel_case(),
        Some("kebab-case") => name.to_kebab_case(),
        Some("snake_case") => name.to_snake_case(),
        Some("lowercase") => name.to_lowercase(),
        Some(other) => panic!("the case {other} is not supported yet"),
    })
}

/// Each variant with the name that serde gives it.
pub fn variants(of: &syn::ItemEnum) -> impl Iterator<Item = (String, &syn::Variant)> {
    let rule = serde(&of.attrs, "rename_all");
    of.variants.iter().map(move |it| (serialized_name(&it.ident, &it.attrs, rule.as_deref()), it))
}
