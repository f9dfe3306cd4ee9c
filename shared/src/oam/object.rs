//! A map with known keys.
//!
//! The keys that a reader asks for are the ones that it knows, and any other is reported as stray.
//! So a reader asks for all of its keys before it gives up on any.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::field::{Field, FromField};
use super::protection;
use super::suggest::{is_near_miss, suggest_key};

const EMPTY_WARNING: &str = "this is empty, so the default is used; give it a value or remove it";

/// What becomes of a key that the reader does not know. One that names a protection is never
/// ignored.
#[derive(Clone, Copy, PartialEq)]
enum UnknownKeys {
    Warn,
    /// Refused in a new document if it is near a known key.
    DenyTyposIfNew,
    /// Refused in a new document.
    DenyIfNew,
    /// Refused in any document.
    Deny,
}

pub(super) struct Object<'a> {
    /// The map, or its parent if the file leaves the map out.
    pub field: Field<'a>,
    entries: Vec<(&'a str, Field<'a>)>,
    known: Vec<&'static str>,
    /// Keys that have had a message of their own. They are not stray, and not worth suggesting.
    reported: Vec<&'static str>,
    unknown_keys: UnknownKeys,
    /// A key too important to lose to a slip, and how to name it to someone who missed it.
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

    /// The value of `key`, where a null is more likely a template left unfilled than a choice.
    pub fn warn_if_null(&mut self, key: &'static str) -> Option<Field<'a>> {
        if let Some(empty) = self.find(key).filter(|field| field.is_null()) {
            empty.warn(EMPTY_WARNING);
        }
        self.get(key)
    }

    /// As [`Self::warn_if_null`], where empty text or an empty list is no more of a choice than a null.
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

    /// Reads each map of the list at `key`, or without one this map as the only item.
    pub fn each_or_itself(&mut self, key: &'static str, mut read: impl FnMut(&mut Self)) {
        if self.non_empty(key).is_none() {
            return read(self);
        }
        self.each(key, |item| {
            read(item);
            Some(())
        });
    }

    /// Accepts keys that carry no intent, such as those that a cluster adds to what it exports.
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

    /// Makes stray keys errors, for a map where a lost key would send an app to the wrong place.
    pub fn deny_unknown_keys(&mut self) {
        self.unknown_keys = UnknownKeys::Deny;
    }

    /// Refuses stray keys in a new document, for a map that decides who can reach an app.
    pub fn deny_unknown_if_new(&mut self) {
        self.unknown_keys = UnknownKeys::DenyIfNew;
    }

    /// As [`Self::deny_unknown_if_new`], but only for a stray key that is near a known one.
    pub fn deny_typos_if_new(&mut self) {
        self.unknown_keys = UnknownKeys::DenyTyposIfNew;
    }

    /// Makes a stray key an error if it looks meant as `key`, which `hint` then names.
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

    /// The values of `keys` that are not empty.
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
