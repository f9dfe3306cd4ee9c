//! Checks a router's rule, and keeps the router off the tenants' hosts.
//!
//! An HTTP router loses to a tenant's by priority alone. Traefik picks TCP routers and TLS options
//! before it looks at any HTTP priority, so those need more.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::definition::texts;
use super::tenants::Tenants;
use crate::model::traefik::Protocol;
use crate::model::traefik::rule::{Rule, Syntax};

/// Validates `router` and returns its rule, rewritten if need be without changing its priority.
pub fn admit(router: &mut Value, protocol: Protocol, tenants: &Tenants) -> Result<Rule> {
    let stated = router.as_object_mut().and_then(|router| router.remove("ruleSyntax"));
    let syntax = match stated.as_ref().and_then(Value::as_str) {
        Some("v2") => Syntax::V2,
        Some("v3") => Syntax::V3,
        _ => Syntax::Unstated,
    };
    let written = Rule::parse(texts(&router["rule"]).next().context("it has no rule")?, protocol)?;
    let mut rule = written.repaired(syntax)?;

    if protocol == Protocol::Http {
        ensure!(
            !(has_tls_options(router) && rule.hosts().into_iter().any(|it| tenants.overlap(it))),
            "it would give its TLS options to a host that belongs to a tenant"
        );
    } else if tenants.have_hosts() && shares_an_entry_point(router) {
        ensure!(
            !router["tls"].is_null(),
            "without TLS it would take the tenants' connections; give it an entry point of its own"
        );
        if !rule.is_confined(&|host| !tenants.overlap(host)) {
            rule = Rule::All(vec![rule, Rule::Not(Box::new(tenants.connections()))]);
        }
    }

    if rule != written {
        let is_last_resort = written == Rule::matcher("HostSNI", "*");
        let default = if is_last_resort { -1 } else { priority(router) };
        router["priority"] = stated_priority(router).unwrap_or(default).into();
        router["rule"] = rule.to_string().into();
    }
    Ok(rule)
}

/// The priority that the tags set. Traefik treats zero as unset.
pub fn stated_priority(router: &Value) -> Option<i64> {
    router["priority"].as_i64().filter(|&priority| priority != 0)
}

/// The effective priority: the stated one, or else the rule's length, as in Traefik.
pub fn priority(router: &Value) -> i64 {
    let length = router["rule"].as_str().map_or(0, str::len);
    stated_priority(router).unwrap_or(length.try_into().unwrap_or(i64::MAX))
}

/// A router that names no entry point is on all of them.
pub fn listens_on(router: &Value, entry_point: &str) -> bool {
    let mut named = texts(&router["entryPoints"]).peekable();
    named.peek().is_none() || named.any(|name| name == entry_point)
}

fn shares_an_entry_point(router: &Value) -> bool {
    listens_on(router, "web") || listens_on(router, "websecure")
}

fn has_tls_options(router: &Value) -> bool {
    texts(&router["tls"]["options"]).any(|name| name != "default")
}

/// Whether what [`admit`] makes of the router depends on which hosts the tenants serve.
pub fn depends_on_hosts(router: &Value, protocol: Protocol) -> bool {
    protocol == Protocol::Tcp || has_tls_options(router)
}
