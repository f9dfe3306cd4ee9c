//! Recognises keys that ask for a protection which the platform would not give.
//!
//! Most unknown keys are only warned about, because real files have many. But an author who writes
//! `basicAuth` believes that the page has a password, so a key like that is refused.

use super::field::Field;

pub(super) const REMEDY: &str = "ignoring it could expose the app more widely than you meant; \
     remove it, and add that protection in the app itself";

/// A key asks for a protection if one of its words is among these.
const WORDS: [&str; 24] = [
    "acl",
    "allow",
    "allowed",
    "auth",
    "basicauth",
    "capabilities",
    "deny",
    "firewall",
    "forwardauth",
    "https",
    "internal",
    "middleware",
    "middlewares",
    "mtls",
    "oauth",
    "oauth2",
    "oidc",
    "private",
    "security",
    "snippet",
    "ssl",
    "tls",
    "waf",
    "jwt",
];

/// A key also asks for one if it contains one of these, ignoring case and punctuation.
const FRAGMENTS: [&str; 17] = [
    "allowlist",
    "authenticat",
    "authoriz",
    "blacklist",
    "blocklist",
    "cidr",
    "denylist",
    "hostip",
    "htpasswd",
    "modsecurity",
    "networkpolicy",
    "ratelimit",
    "readonly",
    "runas",
    "securitycontext",
    "sourcerange",
    "whitelist",
];

/// Words that mark a label or an annotation as meant for a proxy or a load balancer.
const PROXIES: [&str; 7] =
    ["traefik", "caddy", "ingress", "nginx", "haproxy", "konghq", "load-balancer"];

/// Whether `key` sounds like a limit on who may reach an app, or on what the app may do.
pub(super) fn asks_for_protection(key: &str) -> bool {
    let words = super::suggest::words(key);
    let joined = words.concat();
    words.iter().any(|word| WORDS.contains(&word.as_str()))
        || FRAGMENTS.iter().any(|fragment| joined.contains(fragment))
}

/// Refuses the entries that ask for a protection, in a map that is all meant for a proxy.
pub(super) fn check_proxy_settings(map: Option<Field<'_>>) {
    for (key, field) in map.filter(|it| it.is_map()).map(Field::entries).unwrap_or_default() {
        check_proxy_setting(key, field);
    }
}

/// Refuses a label or an annotation that asks a proxy for a protection. Any other is free text.
pub(super) fn check_label(key: &str, field: Field<'_>) {
    let lowercase = key.to_lowercase();
    if PROXIES.iter().any(|proxy| lowercase.contains(proxy)) {
        check_proxy_setting(key, field);
    }
}

/// Refuses a setting, such as `class: nginx-internal`, that keeps a route off the internet.
pub(super) fn check_proxy_setting(key: &str, field: Field<'_>) {
    let value = field.node.text().unwrap_or_default().to_lowercase();
    let chooses_proxy = ["class", "scheme", "type", "entrypoints"]
        .iter()
        .any(|it| key.to_lowercase().ends_with(it));
    let is_internal = chooses_proxy && ["internal", "private"].iter().any(|it| value.contains(it));
    // An empty value or `false` turns the protection off, which is what happens here anyway.
    let is_asked = !field.node.is_empty() && value != "false";
    if is_internal || (is_asked && asks_for_protection(key)) {
        field.error_if_new(format_args!("the edge does not read this, and {REMEDY}"));
    }
}
