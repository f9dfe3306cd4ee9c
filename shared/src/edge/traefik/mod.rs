//! Traefik's dynamic configuration, as a file or as Consul tags.
//!
//! One bad file stops Traefik from loading any, and it runs each through Go's template engine. So
//! the file is built from types, has no empty section, and never holds `{{`.

mod breaker;
mod middleware;
mod router;
pub mod tagged;
mod tags;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

pub use router::rule;
use serde::Serialize;
use serde_json::value::RawValue;
pub use tags::{MANAGED_TAG, tags};

/// The priority that divides tenants' routers from all others, which stay below it. The 404 for an
/// app's host has this priority and its routes higher ones, so nobody else can take that host.
pub const TENANT_PRIORITY: usize = 1_000_000;

/// Definitions by name, each encoded once. Names with no `_` in them are the tenants'.
pub type Entries = BTreeMap<String, Arc<RawValue>>;

#[serde_with::apply(Section => #[serde(skip_serializing_if = "Section::is_empty")])]
#[derive(Debug, Clone, Default, Serialize)]
pub struct Dynamic {
    pub http: Section,
    pub tcp: Section,
    pub udp: Section,
    #[serde(skip_serializing_if = "Entries::is_empty")]
    pub tls: Entries,
    /// Whether the Traefik that will read this has passive health checks, which came with 3.6. An
    /// earlier one would refuse the whole file.
    #[serde(skip)]
    pub has_passive_checks: bool,
}

#[serde_with::apply(Entries => #[serde(skip_serializing_if = "Entries::is_empty")])]
#[derive(Debug, Clone, Default, Serialize)]
pub struct Section {
    pub routers: Entries,
    pub middlewares: Entries,
    pub services: Entries,
    #[serde(rename = "serversTransports")]
    pub transports: Entries,
}

impl Section {
    pub fn extend(&mut self, other: &Self) {
        self.routers.append(&mut other.routers.clone());
        self.middlewares.append(&mut other.middlewares.clone());
        self.services.append(&mut other.services.clone());
        self.transports.append(&mut other.transports.clone());
    }

    pub fn is_empty(&self) -> bool {
        self.routers.is_empty() && self.middlewares.is_empty() && self.services.is_empty()
    }
}

/// Encodes one definition.
pub fn entry(definition: &impl Serialize) -> Arc<RawValue> {
    serde_json::value::to_raw_value(definition).expect("its keys are strings").into()
}

impl Dynamic {
    /// JSON that also reads as YAML, and as a Go template that does nothing. Equal configurations
    /// give equal bytes.
    pub fn to_file(&self) -> Vec<u8> {
        // JSON's own syntax has no `{{`, so one can only be inside a string, where it may be
        // escaped.
        let json = serde_json::to_string(self).expect("its keys are strings") + "\n";
        let json = if json.contains("{{") { json.replace("{{", r"\u007b\u007b") } else { json };
        if json.is_ascii() && !json.contains('\x7f') {
            return json.into_bytes();
        }
        // YAML refuses or folds some unescaped characters in this range. It also refuses surrogate
        // pairs, so characters above U+FFFF stay unescaped.
        let mut escaped = String::with_capacity(json.len());
        for character in json.chars() {
            match character {
                '\x7f'..='\u{ffff}' => drop(write!(escaped, "\\u{:04x}", u32::from(character))),
                _ => escaped.push(character),
            }
        }
        escaped.into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_to_route_is_a_file_with_no_sections() {
        assert_eq!(Dynamic::default().to_file(), b"{}\n");
    }

    #[test]
    fn any_text_reads_back_the_same_and_is_never_a_template() {
        let text = "{{{ env `HOME` }} \\{{ \u{7f}\u{85}\u{2028}\u{feff} é 🚀";
        let mut dynamic = Dynamic::default();
        dynamic.http.middlewares.insert(text.into(), entry(&text));

        let file = String::from_utf8(dynamic.to_file()).unwrap();

        assert!(!file.contains("{{") && file.replace('🚀', "").is_ascii(), "{file}");
        let read: serde_json::Value = serde_json::from_str(&file).unwrap();
        assert_eq!(read["http"]["middlewares"][text], text);
    }
}
