//! Host names, in the one spelling that proxies compare.

use super::checked_type;
use super::label::{DNS_LABEL, label};

checked_type! {
    /// A DNS name in lower-case ASCII, with no trailing dot.
    Hostname, "host name", canonical
}

impl Hostname {
    /// Whether this is `domain` itself or a name under it.
    pub fn is_within(&self, domain: &Self) -> bool {
        self.0.strip_suffix(&domain.0).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}

fn canonical(text: &str) -> Result<String, String> {
    /// The longest name that DNS can carry.
    const LIMIT: usize = 253;

    if text.contains(['/', ':']) {
        return Err("write the name alone, with no scheme, port or path".into());
    }
    let ascii = idna::domain_to_ascii(text.strip_suffix('.').unwrap_or(text))
        .map_err(|_| "it is not a valid international domain name")?;
    if ascii.len() > LIMIT {
        return Err(format!("it must be at most {LIMIT} characters long"));
    }
    for part in ascii.split('.') {
        label(part, DNS_LABEL).map_err(|problem| format!("in the part {part:?}, {problem}"))?;
    }
    Ok(ascii)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(text: &str) -> Hostname {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_host_are_equal() {
        assert_eq!(host("Shop.ACME.example."), host("shop.acme.example"));
        assert_eq!(host("bücher.example").as_str(), "xn--bcher-kva.example");
    }

    #[test]
    fn a_domain_ends_at_a_dot() {
        assert!(host("acme.example").is_within(&host("acme.example")));
        assert!(host("a.b.acme.example").is_within(&host("acme.example")));
        assert!(!host("notacme.example").is_within(&host("acme.example")));
    }

    #[test]
    fn rule_syntax_is_not_a_host() {
        for text in ["a`)||Host(`b", "{{x}}.example", "a..b", "", "https://a.example", "a b"] {
            assert!(text.parse::<Hostname>().is_err(), "{text}");
        }
    }
}
