//! What things are called in Backstage.
//!
//! The namespace is the tenant, and a name's parts are joined with `.`, which no part contains. So
//! the mapping is one-to-one. People's links and stars depend on it: it never changes.

use nomadpaas_shared::api::catalog::Dependency;
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::names::{AppName, ComponentName, EnvName, TenantName};
use serde::{Serialize, Serializer};

/// Backstage's limit for a name and for a namespace.
const LONGEST: usize = 63;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub enum Kind {
    Component,
    Domain,
    Group,
    Resource,
    System,
    User,
}

/// Written `kind:namespace/name`.
#[derive(Debug, Clone, derive_more::Display)]
#[display("{}:{namespace}/{name}", format!("{kind:?}").to_ascii_lowercase())]
pub struct Reference {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

/// An app or a claim.
pub type Key<'a> = (&'a TenantName, &'a EnvName, &'a AppName);

impl Reference {
    pub fn group(tenant: &TenantName) -> Self {
        Self::new(Kind::Group, tenant, tenant.to_string())
    }

    pub fn domain(tenant: &TenantName) -> Self {
        Self::new(Kind::Domain, tenant, tenant.to_string())
    }

    pub fn system((tenant, env, app): Key) -> Self {
        Self::new(Kind::System, tenant, format!("{env}.{app}"))
    }

    pub fn resource((tenant, env, claim): Key) -> Self {
        Self::new(Kind::Resource, tenant, format!("{env}.{claim}"))
    }

    pub fn component((tenant, env, app): Key, component: &ComponentName) -> Self {
        Self::new(Kind::Component, tenant, format!("{env}.{app}.{component}"))
    }

    fn new(kind: Kind, tenant: &TenantName, name: String) -> Self {
        Self { kind, namespace: tenant.to_string(), name: shorten(name) }
    }

    /// Reads `[group:|user:][namespace/]name`, as it would be meant in the default namespace.
    pub fn parse_owner(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let (kind, rest) = match text.split_once(':').unwrap_or(("group", text.as_str())) {
            ("group", rest) => (Kind::Group, rest),
            ("user", rest) => (Kind::User, rest),
            _ => return None,
        };
        let (namespace, name) = rest.split_once('/').unwrap_or(("default", rest));
        let is_valid = is_word(namespace, &['-']) && is_word(name, &['-', '_', '.']);
        is_valid.then(|| Self { kind, namespace: namespace.into(), name: name.into() })
    }
}

impl From<&Dependency> for Reference {
    fn from(Dependency { tenant, env, name, component }: &Dependency) -> Self {
        match component {
            Some(component) => Self::component((tenant, env, name), component),
            None => Self::resource((tenant, env, name)),
        }
    }
}

impl Serialize for Reference {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Fits a name to Backstage's limit with a hash. The result has a `_`, so it equals no full name.
fn shorten(name: String) -> String {
    /// 80 bits, which leave 42 characters to read.
    const DIGITS: usize = 20;

    if name.len() <= LONGEST {
        return name;
    }
    let stem = name[..LONGEST - DIGITS - 1].trim_end_matches(['-', '.']);
    format!("{stem}_{:.DIGITS$}", Hash::of_bytes(&name))
}

/// Letters and digits, with `marks` only between them.
fn is_word(text: &str, marks: &[char]) -> bool {
    (1..=LONGEST).contains(&text.len())
        && text.trim_matches(marks) == text
        && text.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(&it))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn component([env, app, component]: [&str; 3]) -> String {
        let key = (&"acme".parse().unwrap(), &env.parse().unwrap(), &app.parse().unwrap());
        Reference::component(key, &component.parse().unwrap()).name
    }

    #[test]
    fn names_are_the_published_ones() {
        assert_eq!(component(["prod", "shop", "web"]), "prod.shop.web");
        assert_eq!(
            component(["prod", &"a".repeat(36), &"b".repeat(30)]),
            format!("prod.{}_ec23c381255d4447a870", "a".repeat(36))
        );
    }

    proptest! {
        /// Both are cut from one word, which is often longer than a name can be.
        #[test]
        fn wherever_the_app_ends_and_the_component_begins_the_name_is_another_valid_one(
            parts in prop::collection::vec("[ab01]{3}", 9..17),
            cuts in any::<[prop::sample::Index; 2]>(),
        ) {
            let cuts = cuts.map(|cut| 1 + cut.index(parts.len() - 1));
            let names = cuts.map(|cut| {
                component(["production-1", &parts[..cut].join("-"), &parts[cut..].join("-")])
            });
            prop_assert!(names.iter().all(|name| is_word(name, &['-', '_', '.'])), "{names:?}");
            prop_assert_eq!(names[0] == names[1], cuts[0] == cuts[1]);
        }
    }

    #[test]
    fn an_owner_is_a_group_of_the_default_namespace_unless_it_says_otherwise() {
        for (text, owner) in [
            ("Pay_ments", Some("group:default/pay_ments")),
            ("eu/payments", Some("group:eu/payments")),
            ("User:ann.b", Some("user:default/ann.b")),
            ("component:payments", None),
            ("a/b/c", None),
            ("the payments team", None),
            ("payments-", None),
            ("", None),
        ] {
            assert_eq!(Reference::parse_owner(text).map(|it| it.to_string()).as_deref(), owner);
        }
    }
}
