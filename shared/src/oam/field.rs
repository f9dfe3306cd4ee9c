//! A cursor on one value of a document.
//!
//! A reader that returns `None` has reported why. Callers carry on with whatever else they can
//! read, because a document with any error is never used.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use super::diagnostic::{Age, Diagnostic, Diagnostics, Location, Report};
use super::yaml::{Node, Value};
use crate::model::app;
use crate::names;

#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub node: &'a Node,
    pub report: &'a Report,
}

/// A type that is read the same way wherever it appears in a file.
pub(super) trait FromField: Sized {
    fn read(field: Field<'_>) -> Option<Self>;
}

impl<'a> Field<'a> {
    pub fn new(node: &'a Node, report: &'a Report) -> Self {
        Self { node, report }
    }

    pub fn location(self) -> Location {
        self.node.location()
    }

    pub fn error(self, detail: impl Display) {
        self.report.errors.insert(self.diagnostic(detail));
    }

    pub fn warn(self, detail: impl Display) {
        self.report.warnings.insert(self.diagnostic(detail));
    }

    /// An error in a new document, and a warning in a stored one. It is for what an earlier release
    /// accepted, whose revisions must still open.
    pub fn error_if_new(self, detail: impl Display) {
        self.report.errors_if_new.insert(self.diagnostic(detail));
    }

    fn diagnostic(self, detail: impl Display) -> Diagnostic {
        Diagnostic { location: self.location(), detail: detail.to_string() }
    }

    /// Reads a key that an earlier release ignored. In a stored document, a bad value is still
    /// ignored.
    pub fn strict_if_new<T>(self, read: impl FnOnce(Field<'_>) -> Option<T>) -> Option<T> {
        let report = Report::default();
        let value = read(Field::new(self.node, &report));
        #[cfg(test)]
        self.report.known_keys.borrow_mut().extend(report.known_keys.take());
        let Diagnostics { errors, warnings } = report.finish_for(Age::New);
        let value = value.filter(|_| errors.is_empty());
        for error in errors {
            self.report.errors_if_new.insert(error);
        }
        for warning in warnings {
            self.report.warnings.insert(warning);
        }
        value
    }

    /// Reports an error in place of a value.
    pub fn refuse<T>(self, detail: impl Display) -> Option<T> {
        self.error(detail);
        None
    }

    pub fn expected<T>(self, what: impl Display) -> Option<T> {
        let found = match &self.node.value {
            Value::Null => "nothing".to_owned(),
            Value::Scalar(text) => quoted(text),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
        };
        self.refuse(format_args!("expected {what}, found {found}"))
    }

    pub fn is_null(self) -> bool {
        matches!(self.node.value, Value::Null)
    }

    pub fn is_map(self) -> bool {
        matches!(self.node.value, Value::Map(_))
    }

    /// The field at `key` if there is one, or else this one: the best place to report on `key`.
    pub fn at(self, key: &str) -> Self {
        Self { node: self.node.get(key).unwrap_or(self.node), ..self }
    }

    pub fn read<T: FromField>(self) -> Option<T> {
        T::read(self)
    }

    pub fn text(self) -> Option<&'a str> {
        match self.node.text() {
            Some(text) if text.contains('\0') => self.refuse("remove the NUL character"),
            Some(text) => Some(text),
            None if self.is_null() => self.expected("text"),
            None => self.expected("text (put it in quotes if it has a colon or a bracket)"),
        }
    }

    /// Parses `text`, which is this field's value or key, and reports any error at this field.
    pub fn convert<T: FromStr<Err: Display>>(self, text: &str) -> Option<T> {
        text.parse().map_err(|error| self.error(error)).ok()
    }

    /// A whole number, quoted or not.
    pub fn number<T>(self, range: RangeInclusive<T>) -> Option<T>
    where
        T: FromStr + PartialOrd + Display,
    {
        let text = self.node.text().unwrap_or_default().trim();
        let digits = text.strip_suffix(".0").unwrap_or(text);
        if digits.len() > 1 && digits.starts_with('0') {
            return self.expected("a number with no leading zero, which some tools read as octal");
        }
        digits.parse().ok().filter(|number| range.contains(number)).or_else(|| {
            self.expected(format_args!("a whole number from {} to {}", range.start(), range.end()))
        })
    }

    /// One of a few words, in any case.
    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Option<T> {
        let text = self.node.text().unwrap_or_default();
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        chosen.map(|(_, value)| *value).or_else(|| {
            self.expected(format_args!("one of {}", listing(choices.iter().map(|(word, _)| word))))
        })
    }

    pub fn items(self) -> Vec<Self> {
        match &self.node.value {
            Value::List(items) => items.iter().map(|node| Self { node, ..self }).collect(),
            _ => self.expected("a list, as in [a, b]").unwrap_or_default(),
        }
    }

    /// The items of a list that must not have more than `limit`.
    pub fn at_most(self, limit: usize) -> Vec<Self> {
        let items = self.items();
        if items.len() <= limit {
            return items;
        }
        self.error(format_args!("there are {} and the limit is {limit}; remove some", items.len()));
        Vec::new()
    }

    /// The entries of a map whose keys are the user's own.
    pub fn entries(self) -> Vec<(&'a str, Self)> {
        match &self.node.value {
            Value::Map(entries) => {
                entries.iter().map(|(key, node)| (&**key, Self { node, ..self })).collect()
            }
            _ => self.expected("a map of `key: value`").unwrap_or_default(),
        }
    }
}

/// Quotes `text` for a message, truncated if it is long.
pub(super) fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;

    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

pub(super) fn listing(words: impl IntoIterator<Item = impl Display>) -> String {
    words.into_iter().map(|word| word.to_string()).collect::<Vec<_>>().join(", ")
}

impl FromField for String {
    fn read(field: Field<'_>) -> Option<Self> {
        field.text().map(str::to_owned)
    }
}

/// Kubernetes reads YAML 1.1, where `yes` and `on` are true as well.
impl FromField for bool {
    fn read(field: Field<'_>) -> Option<Self> {
        match field.node.text().unwrap_or_default().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => field.expected("true or false"),
        }
    }
}

impl FromField for Duration {
    fn read(field: Field<'_>) -> Option<Self> {
        /// Longer than any wait worth having, and safe to add to any time.
        const LIMIT: Duration = Duration::from_hours(30 * 24);

        let duration = field.node.text().and_then(|text| humantime::parse_duration(text).ok());
        let duration = duration.filter(|duration| *duration <= LIMIT);
        duration.or_else(|| field.expected("a duration of up to 30 days, such as 90s or 1h"))
    }
}

impl FromField for IpAddr {
    fn read(field: Field<'_>) -> Option<Self> {
        field.text()?.parse().ok().or_else(|| field.expected("an IP address"))
    }
}

impl<T: FromField> FromField for Vec<T> {
    fn read(field: Field<'_>) -> Option<Self> {
        Some(field.items().into_iter().filter_map(T::read).collect())
    }
}

impl<T: FromField + Ord> FromField for BTreeSet<T> {
    fn read(field: Field<'_>) -> Option<Self> {
        field.read::<Vec<T>>().map(Self::from_iter)
    }
}

impl<K: FromStr<Err: Display> + Ord, V: FromField> FromField for BTreeMap<K, V> {
    fn read(field: Field<'_>) -> Option<Self> {
        let entries = field.entries().into_iter();
        Some(entries.filter_map(|(key, value)| value.convert(key).zip(value.read())).collect())
    }
}

macro_rules! from_field_by_parsing {
    ($($type:ty),* $(,)?) => {$(
        impl FromField for $type {
            fn read(field: Field<'_>) -> Option<Self> {
                field.convert(field.text()?)
            }
        }
    )*};
}

from_field_by_parsing! {
    app::AbsolutePath, app::Cron, app::ImageName, app::Label, app::RelativePath, app::TimeZone,
    app::UrlPath, app::VariableName, names::AppName, names::ClusterName, names::ComponentName,
    names::CsiVolumeId, names::EnvName, names::HostPattern, names::Hostname, names::PortName,
    names::SecretKey, names::SecretPath, names::TaskName, names::TenantName, names::VolumeName,
    names::ClassName, names::CredentialsName, names::EngineRole,
}
