//! Traefik's rules, which are Go expressions.
//!
//! The parser is stricter than Go's: it refuses comments, and escapes that could hide a host name.

mod repair;

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
pub use repair::Syntax;

use crate::model::traefik::Protocol;

/// The nesting limit, so that a hostile rule cannot overflow the stack.
const MAX_DEPTH: usize = 32;

const HTTP_MATCHERS: &[&str] = &[
    "ClientIP",
    "Header",
    "HeaderRegexp",
    "Headers",
    "HeadersRegexp",
    "Host",
    "HostHeader",
    "HostRegexp",
    "Method",
    "Path",
    "PathPrefix",
    "PathRegexp",
    "Query",
    "QueryRegexp",
];
const TCP_MATCHERS: &[&str] = &["ALPN", "ClientIP", "HostSNI", "HostSNIRegexp"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Rule {
    Matcher(&'static str, Vec<String>),
    Not(Box<Rule>),
    All(Vec<Rule>),
    Any(Vec<Rule>),
}

impl Rule {
    pub fn parse(text: &str, protocol: Protocol) -> Result<Self> {
        let matchers = if protocol == Protocol::Http { HTTP_MATCHERS } else { TCP_MATCHERS };
        let mut parser = Parser { rest: text, matchers };
        let rule = parser.any(0)?;
        ensure!(parser.rest.trim().is_empty(), parser.expected("&& or ||"));
        Ok(rule)
    }

    pub fn matcher(name: &'static str, argument: impl Into<String>) -> Self {
        Self::Matcher(name, vec![argument.into()])
    }

    /// Every host that the rule names, including those under a `!`.
    pub fn hosts(&self) -> Vec<&str> {
        match self {
            Self::Matcher("Host" | "HostSNI", hosts) => hosts.iter().map(String::as_str).collect(),
            Self::Matcher(..) => Vec::new(),
            Self::Not(rule) => rule.hosts(),
            Self::All(rules) | Self::Any(rules) => rules.iter().flat_map(Self::hosts).collect(),
        }
    }

    /// Whether the rule matches only hosts that it names, all of which pass `is_allowed`.
    pub fn is_confined(&self, is_allowed: &impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Matcher("Host" | "HostSNI", hosts) => hosts.iter().all(|host| is_allowed(host)),
            Self::Matcher(..) | Self::Not(_) => false,
            Self::All(rules) => rules.iter().any(|rule| rule.is_confined(is_allowed)),
            Self::Any(rules) => rules.iter().all(|rule| rule.is_confined(is_allowed)),
        }
    }

    /// Joins rules with [`Self::All`] or [`Self::Any`], unless there is only one.
    fn joined(join: fn(Vec<Self>) -> Self, rules: Vec<Self>) -> Self {
        <[Self; 1]>::try_from(rules).map_or_else(join, |[only]| only)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operand = |rule: &Self| match rule {
            Self::All(_) | Self::Any(_) => format!("({rule})"),
            Self::Matcher(..) | Self::Not(_) => rule.to_string(),
        };
        let operands = |rules: &[Self]| rules.iter().map(operand).collect::<Vec<_>>();
        match self {
            Self::Matcher(name, arguments) => {
                let arguments: Vec<_> = arguments.iter().map(|it| quoted(it)).collect();
                write!(f, "{name}({})", arguments.join(", "))
            }
            Self::Not(rule) => write!(f, "!{}", operand(rule)),
            Self::All(rules) => f.write_str(&operands(rules).join(" && ")),
            Self::Any(rules) => f.write_str(&operands(rules).join(" || ")),
        }
    }
}

fn quoted(text: &str) -> String {
    if text.contains('`') {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
    } else {
        format!("`{text}`")
    }
}

struct Parser<'a> {
    rest: &'a str,
    matchers: &'static [&'static str],
}

impl Parser<'_> {
    fn any(&mut self, depth: usize) -> Result<Rule> {
        let mut rules = vec![self.all(depth)?];
        while self.eat("||") {
            rules.push(self.all(depth)?);
        }
        Ok(Rule::joined(Rule::Any, rules))
    }

    fn all(&mut self, depth: usize) -> Result<Rule> {
        let mut rules = vec![self.operand(depth)?];
        while self.eat("&&") {
            rules.push(self.operand(depth)?);
        }
        Ok(Rule::joined(Rule::All, rules))
    }

    fn operand(&mut self, depth: usize) -> Result<Rule> {
        ensure!(depth < MAX_DEPTH, "the rule is nested over {MAX_DEPTH} deep");
        if self.eat("!") {
            return Ok(Rule::Not(Box::new(self.operand(depth + 1)?)));
        }
        if self.eat("(") {
            let rule = self.any(depth + 1)?;
            ensure!(self.eat(")"), self.expected(")"));
            return Ok(rule);
        }
        let name = self.name()?;
        ensure!(self.eat("("), self.expected("("));
        let mut arguments = vec![self.string()?];
        while self.eat(",") && !self.rest.trim_start().starts_with(')') {
            arguments.push(self.string()?);
        }
        ensure!(self.eat(")"), self.expected(")"));
        Ok(Rule::Matcher(name, arguments))
    }

    /// Traefik takes `PathPrefix`, `PATHPREFIX`, `Pathprefix` and `pathprefix`.
    fn name(&mut self) -> Result<&'static str> {
        let end = self.rest.find(|it: char| !it.is_ascii_alphabetic()).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        let is_plain = word.bytes().all(|it| it.is_ascii_uppercase())
            || word.bytes().skip(1).all(|it| it.is_ascii_lowercase());
        let is_meant = |name: &&str| *name == word || is_plain && name.eq_ignore_ascii_case(word);
        let name = self.matchers.iter().copied().find(is_meant);
        let name = name.with_context(|| self.expected("one of Traefik's matchers"))?;
        self.rest = rest;
        Ok(name)
    }

    fn string(&mut self) -> Result<String> {
        let quote = ['`', '"'].into_iter().find(|it| self.eat(&it.to_string()));
        let quote = quote.with_context(|| self.expected("text in backticks"))?;
        let (mut text, mut characters) = (String::new(), self.rest.chars());
        loop {
            match characters.next().context("the rule has a string with no closing quote")? {
                end if end == quote => break,
                '\\' if quote == '"' => {
                    let escaped = characters.next().filter(|it| matches!(it, '\\' | '"'));
                    text.push(
                        escaped.context(
                            "the rule has a backslash escape; put the string in backticks",
                        )?,
                    );
                }
                control if control.is_control() => bail!("the rule has a control character"),
                character => text.push(character),
            }
        }
        ensure!(!text.is_empty(), "the rule has an empty string");
        self.rest = characters.as_str();
        Ok(text)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, what: &str) -> String {
        /// How many characters of the rule to quote: enough to find the place.
        const SHOWN: usize = 20;

        let place: String = self.rest.chars().take(SHOWN).collect();
        format!("the rule needs {what} at {place:?}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn and_binds_tighter_than_or() {
        let text = r#"host("a") || !PATH(`/b`,) && Header(`c`, "`\"")"#;
        let rule = Rule::parse(text, Protocol::Http).unwrap();
        assert_eq!(rule.to_string(), r#"Host(`a`) || (!Path(`/b`) && Header(`c`, "`\""))"#);
    }

    #[test]
    fn what_go_might_read_differently_is_refused() {
        let deep = format!("{}Host(`a`)", "!".repeat(100_000));
        for text in [r#"Host("\x61")"#, "Host(`a\rb`)", "Host(`a`) /**/", "Host('a')", "", &deep] {
            assert!(Rule::parse(text, Protocol::Http).is_err(), "{text}");
        }
    }

    #[test]
    fn a_rule_is_confined_only_if_each_way_to_match_names_a_host() {
        let is_confined =
            |text| Rule::parse(text, Protocol::Tcp).unwrap().is_confined(&|host| host != "*");
        assert!(is_confined("HostSNI(`a`) && ALPN(`h2`) || HostSNI(`b`)"));
        for open in ["HostSNI(`a`) || ALPN(`h2`)", "!HostSNI(`a`)", "HostSNI(`*`)"] {
            assert!(!is_confined(open), "{open}");
        }
    }
}
