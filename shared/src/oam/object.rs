//! Reads a YAML map, and reports its unknown keys.
//!
//! A key counts as known once a reader has asked for it. So a reader must ask for all of its keys
//! before it returns early, or the remaining ones are reported as unknown.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::field::{Field, FromField};
use super::protection;
use super::suggest::{is_near_miss, suggest_key};

const EMPTY_WARNING: &str = "this is empty, so the default is used; give it a value or remove it";

/// How an unknown key is reported. In a new document, one such as `basicAuth` is always an error.
#[derive(Clone, Copy, PartialEq)]
enum UnknownKeys {
    Warn,
    /// An error in a new document if it resembles a known key.
    DenyTyposIfNew,
    /// An error in a new document, and a warning in a stored one.
    DenyIfNew,
    /// An error in any document.
    Deny,
}

pub(super) struct Object<'a> {
    /// The map, or its parent if the file leaves the map out.
    pub field: Field<'a>,
    entries: Vec<(&'a str, Field<'a>)>,
    known: Vec<&'static str>,
    /// Keys that already have a message of their own. They are neither unknown nor suggested.
    reported: Vec<&'static str>,
    unknown_keys: UnknownKeys,
    /// A key whose misspellings are errors, and how the message names that key.
    guarded: Option<(&'static str, &'static str)>,
}

impl<'a> Field<'a> {
    pub fn object<T>(self, read: impl FnOnce(&mut Object<'a>) -> Option<T>) -> Option<T> {
        if !self.is_map() {
            return self.expected("a map of `key: value`");
        }
        let mut object = Object::new(self, self.entries());
        let value = read(&mut object);
        object.report_unknown_keys();
        value
    }
}

impl<'a> Object<'a> {
    fn new(field: Field<'a>, entries: Vec<(&'a str, Field<'a>)>) -> Self {
        Self {
            field,
            entries,
            known: Vec::new(),
            reported: Vec::new(),
            unknown_keys: UnknownKeys::Warn,
            guarded: None,
        }
    }

    /// The value of `key`. A null counts as absent.
    pub fn get(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.known.push(key);
        self.find(key).filter(|field| !field.is_null())
    }

    /// Like [`Self::get`], but warns of a null, which is usually a template left unfilled.
    pub fn warn_if_null(&mut self, key: &'static str) -> Option<Field<'a>> {
        if let Some(empty) = self.find(key).filter(|field| field.is_null()) {
            empty.warn(EMPTY_WARNING);
        }
        self.get(key)
    }

    /// Like [`Self::warn_if_null`], but also for empty text, an empty list or an empty map.
    pub fn warn_if_empty(&mut self, key: &'static str) -> Option<Field<'a>> {
        if let Some(empty) = self.find(key).filter(|field| field.node.is_empty()) {
            empty.warn(EMPTY_WARNING);
        }
        self.non_empty(key)
    }

    pub fn require(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.get(key).or_else(|| match self.find(key) {
            Some(empty) => empty.refuse("this is empty; give it a value"),
            None => self.field.refuse(format_args!("`{key}` is missing; add it")),
        })
    }

    pub fn optional<T: FromField>(&mut self, key: &'static str) -> Option<T> {
        self.warn_if_null(key)?.read()
    }

    pub fn required<T: FromField>(&mut self, key: &'static str) -> Option<T> {
        self.require(key)?.read()
    }

    pub fn or_default<T: FromField + Default>(&mut self, key: &'static str) -> T {
        self.get(key).and_then(Field::read).unwrap_or_default()
    }

    pub fn number<T>(&mut self, key: &'static str, range: RangeInclusive<T>) -> Option<T>
    where
        T: FromStr + PartialOrd + Display,
    {
        self.warn_if_null(key)?.number(range)
    }

    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Option<T> {
        self.warn_if_null(key)?.choice(choices)
    }

    pub fn items(&mut self, key: &'static str) -> Vec<Field<'a>> {
        self.get(key).map(Field::items).unwrap_or_default()
    }

    pub fn at_most(&mut self, key: &'static str, limit: usize) -> Vec<Field<'a>> {
        self.get(key).map(|list| list.at_most(limit)).unwrap_or_default()
    }

    /// The items of a list that must have some, and no more than `limit`.
    pub fn required_list(&mut self, key: &'static str, limit: usize) -> Vec<Field<'a>> {
        let list = self.require(key);
        if let Some(empty) = list.filter(|list| list.node.is_empty()) {
            empty.error("this is empty; list at least one");
            return Vec::new();
        }
        list.map(|list| list.at_most(limit)).unwrap_or_default()
    }

    /// Reads each map of a list.
    pub fn each<T>(
        &mut self,
        key: &'static str,
        mut read: impl FnMut(&mut Self) -> Option<T>,
    ) -> Vec<T> {
        self.items(key).into_iter().filter_map(|item| item.object(&mut read)).collect()
    }

    /// Reads a map that may be left out, in which case it is empty.
    pub fn nested<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        match self.get(key) {
            Some(field) => field.object(read),
            None => read(&mut Self::new(self.field, Vec::new())),
        }
    }

    /// Calls `read` for each map in the list at `key`. With no such list, calls it for this map.
    pub fn each_or_itself(&mut self, key: &'static str, mut read: impl FnMut(&mut Self)) {
        if self.non_empty(key).is_none() {
            return read(self);
        }
        self.each(key, |item| {
            read(item);
            Some(())
        });
    }

    /// Accepts `keys` silently: they are read elsewhere, or mean nothing, like `status`.
    pub fn skip(&mut self, keys: &[&'static str]) {
        self.known.extend(keys);
    }

    /// Warns that `keys` have no effect.
    pub fn ignore(&mut self, keys: &[&'static str], reason: &str) {
        for field in self.take_for_report(keys) {
            field.warn(format_args!("this has no effect: {reason}"));
        }
    }

    /// Refuses `keys`, because without them the app would not be what its author meant.
    pub fn forbid(&mut self, keys: &[&'static str], remedy: &str) {
        for field in self.take_for_report(keys) {
            field.error(format_args!("this has no meaning on Nomad; {remedy}"));
        }
    }

    /// Makes unknown keys errors. Use it where a typo would put an app in the wrong place.
    pub fn deny_unknown_keys(&mut self) {
        self.unknown_keys = UnknownKeys::Deny;
    }

    /// Makes unknown keys errors in a new document. Use it for maps that control access.
    pub fn deny_unknown_if_new(&mut self) {
        self.unknown_keys = UnknownKeys::DenyIfNew;
    }

    /// Like [`Self::deny_unknown_if_new`], but only for a key that resembles a known one.
    pub fn deny_typos_if_new(&mut self) {
        self.unknown_keys = UnknownKeys::DenyTyposIfNew;
    }

    /// Makes an unknown key an error if it resembles `key`. The message suggests `hint`.
    pub fn deny_near_misses(&mut self, key: &'static str, hint: &'static str) {
        self.guarded = Some((key, hint));
    }

    /// Takes the entries of a map whose keys are the user's own.
    pub fn take_entries(&mut self) -> Vec<(&'a str, Field<'a>)> {
        std::mem::take(&mut self.entries)
    }

    /// The value of `key`, unless it is empty.
    pub fn non_empty(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.get(key).filter(|field| !field.node.is_empty())
    }

    /// The value of `key`, without making the key a known one.
    pub fn find(&self, key: &str) -> Option<Field<'a>> {
        self.entries.iter().find(|(name, _)| *name == key).map(|(_, field)| *field)
    }

    /// Marks `keys` as reported, and returns their values that are not empty.
    fn take_for_report(&mut self, keys: &[&'static str]) -> Vec<Field<'a>> {
        self.reported.extend(keys);
        keys.iter().filter_map(|key| self.find(key)).filter(|it| !it.node.is_empty()).collect()
    }

    fn report_unknown_keys(self) {
        #[cfg(test)]
        self.field.report.known_keys.borrow_mut().push((self.field.location(), self.known.clone()));

        // As in Compose files, an `x-` key is a place to define anchors.
        let is_unknown = |key: &str| {
            !self.known.contains(&key) && !self.reported.contains(&key) && !key.starts_with("x-")
        };
        for (key, field) in self.entries.iter().filter(|(key, _)| is_unknown(key)) {
            let key = key.escape_debug().to_string();
            let missed = self.guarded.filter(|(guarded, _)| is_near_miss(&key, guarded));
            let meant =
                missed.map(|(_, hint)| hint.to_owned()).or_else(|| suggest_key(&key, &self.known));
            let hint =
                meant.map_or_else(String::new, |it| format!("; the nearest known key is {it}"));
            let is_typo = self.unknown_keys == UnknownKeys::DenyTyposIfNew && !hint.is_empty();
            if self.unknown_keys == UnknownKeys::Deny || missed.is_some() {
                field.error(format_args!("`{key}` is not a known key{hint}"));
            } else if self.unknown_keys == UnknownKeys::DenyIfNew
                || is_typo
                || protection::asks_for_protection(&key)
            {
                let remedy =
                    if hint.is_empty() { format!(", and {}", protection::REMEDY) } else { hint };
                field.error_if_new(format_args!("`{key}` is not a known key{remedy}"));
            } else {
                field.warn(format_args!("`{key}` is not a known key and is ignored{hint}"));
            }
        }
    }
}
