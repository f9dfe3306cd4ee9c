//! Rewrites the forms of Traefik 2 that have exactly one meaning in Traefik 3.

use anyhow::{Context, Result, bail, ensure};

use super::Rule;

/// What a router's `ruleSyntax` says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    V2,
    V3,
    Unstated,
}

impl Rule {
    /// The rule in Traefik 3's syntax. One that needs no repair comes back unchanged.
    pub fn repaired(&self, syntax: Syntax) -> Result<Self> {
        let each =
            |rules: &[Self]| rules.iter().map(|rule| rule.repaired(syntax)).collect::<Result<_>>();
        match self {
            Self::Matcher(name, arguments) => matcher(name, arguments, syntax),
            Self::Not(rule) => Ok(Self::Not(Box::new(rule.repaired(syntax)?))),
            Self::All(rules) => each(rules).map(Self::All),
            Self::Any(rules) => each(rules).map(Self::Any),
        }
    }
}

fn matcher(name: &'static str, arguments: &[String], syntax: Syntax) -> Result<Rule> {
    let (join, rules): (fn(_) -> _, Result<_>) = match (name, arguments) {
        ("Header" | "HeaderRegexp", [_, _]) | ("QueryRegexp", [_] | [_, _]) => {
            return Ok(Rule::Matcher(name, arguments.to_vec()));
        }
        ("Query", [key] | [key, _]) if is_v3(syntax, key.contains('=')) => {
            return Ok(Rule::Matcher(name, arguments.to_vec()));
        }
        ("Query", _) => (Rule::All, arguments.iter().map(|pair| query(pair)).collect()),
        ("Headers" | "HeadersRegexp", _) if arguments.len().is_multiple_of(2) => {
            let name = if name == "Headers" { "Header" } else { "HeaderRegexp" };
            (Rule::All, arguments.chunks(2).map(|it| Ok(Rule::Matcher(name, it.into()))).collect())
        }
        ("Header" | "HeaderRegexp" | "Headers" | "HeadersRegexp" | "QueryRegexp", _) => {
            bail!("{name} takes a name and a value")
        }
        _ => {
            // Only Traefik 2 took several arguments.
            let syntax = if arguments.len() > 1 { Syntax::V2 } else { syntax };
            (Rule::Any, arguments.iter().map(|it| alternative(name, it, syntax)).collect())
        }
    };
    Ok(Rule::joined(join, rules?))
}

fn is_v3(syntax: Syntax, looks_old: bool) -> bool {
    syntax == Syntax::V3 || syntax == Syntax::Unstated && !looks_old
}

fn query(pair: &str) -> Result<Rule> {
    let is_plain = |text: &str| !text.is_empty() && !text.contains('{');
    let pair = pair.split_once('=').filter(|(key, value)| is_plain(key) && is_plain(value));
    let (key, value) = pair.context("write Query(`key`, `value`), or use QueryRegexp")?;
    Ok(Rule::Matcher("Query", vec![key.into(), value.into()]))
}

fn alternative(name: &'static str, text: &str, syntax: Syntax) -> Result<Rule> {
    ensure!(!name.starts_with("Host") || text.is_ascii(), "write the host {text:?} in Punycode");
    let is_path = matches!(name, "Path" | "PathPrefix");
    ensure!(!is_path || text.starts_with('/'), "the path {text:?} must start with a slash");
    let has_variable = has_variable(text);
    Ok(match name {
        "HostHeader" => Rule::matcher("Host", text),
        _ if is_v3(syntax, has_variable) => Rule::matcher(name, text),
        "HostRegexp" | "HostSNIRegexp" => {
            Rule::matcher(name, format!("(?i)^{}$", expand(text, "[^.]+")?))
        }
        "Path" | "PathPrefix" if has_variable => {
            let end = if name == "Path" { "$" } else { "" };
            Rule::matcher("PathRegexp", format!("^{}{end}", expand(text, "[^/]+")?))
        }
        _ => Rule::matcher(name, text),
    })
}

/// Whether `text` has a Traefik 2 variable, `{name}` or `{name:pattern}`, unlike `{2}` or `\p{L}`.
fn has_variable(text: &str) -> bool {
    text.match_indices('{').any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let rest = after.trim_start_matches(|it: char| it.is_alphanumeric() || "_-".contains(it));
        after.starts_with(|it: char| it.is_alphabetic() || it == '_')
            && rest.starts_with([':', '}'])
            && ![r"\", r"\p", r"\P", r"\x"].iter().any(|escape| before.ends_with(escape))
    })
}

/// Turns a Traefik 2 template into a regex. A variable with no pattern matches `default`.
fn expand(template: &str, default: &str) -> Result<String> {
    let (mut expression, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('{') {
        ensure!(!before.contains('\\'), "{template:?} mixes variables with a regular expression");
        let mut depth = 1;
        let end = after.find(|character| {
            depth += i32::from(character == '{') - i32::from(character == '}');
            depth == 0
        });
        let end = end.with_context(|| format!("{template:?} lacks a closing brace"))?;
        let pattern = after[..end].split_once(':').map_or(default, |(_name, pattern)| pattern);
        expression.extend([&literal(before), "(?:", pattern, ")"]);
        rest = &after[end + 1..];
    }
    ensure!(!rest.contains('\\'), "{template:?} mixes variables with a regular expression");
    Ok(expression + &literal(rest))
}

/// A regular expression that matches just this text.
fn literal(text: &str) -> String {
    let escape = |it| r"\.+*?()|[]{}^$".contains(it).then_some('\\');
    text.chars().flat_map(|it| escape(it).into_iter().chain([it])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::traefik::Protocol;

    fn repair(text: &str, syntax: Syntax) -> Result<String> {
        Ok(Rule::parse(text, Protocol::Http)?.repaired(syntax)?.to_string())
    }

    #[test]
    fn old_forms_are_rewritten() {
        for (old, new) in [
            ("Host(`a`, `b`) && Method(`GET`)", "(Host(`a`) || Host(`b`)) && Method(`GET`)"),
            ("!HostHeader(`a`, `b`)", "!(Host(`a`) || Host(`b`))"),
            ("Headers(`a`, `1`, `b`, `2`)", "Header(`a`, `1`) && Header(`b`, `2`)"),
            ("Query(`a=1`, `b=2`)", "Query(`a`, `1`) && Query(`b`, `2`)"),
            ("HostRegexp(`{sub:[a-z]{2}}.a`)", r"HostRegexp(`(?i)^(?:[a-z]{2})\.a$`)"),
            ("Path(`/a/{id}`)", "PathRegexp(`^/a/(?:[^/]+)$`)"),
            ("PathPrefix(`/{v:v1|v2}/a`)", "PathRegexp(`^/(?:v1|v2)/a`)"),
        ] {
            assert_eq!(repair(old, Syntax::Unstated).unwrap(), new);
        }
    }

    #[test]
    fn new_forms_stay_as_they_are() {
        for new in [r"HostRegexp(`^\p{L}{2,3}\.a$`)", "Query(`a`, `b=c`)", "PathRegexp(`/{a}`)"] {
            assert_eq!(repair(new, Syntax::Unstated).unwrap(), new);
        }
    }

    #[test]
    fn a_stated_syntax_settles_what_could_be_either() {
        assert_eq!(repair("HostRegexp(`a.b`)", Syntax::V2).unwrap(), r"HostRegexp(`(?i)^a\.b$`)");
        assert_eq!(repair("Path(`/{a}`)", Syntax::V3).unwrap(), "Path(`/{a}`)");
    }

    #[test]
    fn what_has_no_certain_meaning_is_refused() {
        for text in ["Path(`a`)", "Query(`a={b}`)", "Headers(`a`)", r"HostRegexp(`{a}\.b`)"] {
            assert!(repair(text, Syntax::Unstated).is_err(), "{text}");
        }
    }
}
