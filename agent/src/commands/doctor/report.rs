//! What `doctor` has found, and the closing error that says what to do about it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::commands::diagnosis::{Cause, Connections, Diagnosis};
use crate::model::error::ApiError;
use crate::node::tokens::rights::Role;

pub enum Finding {
    Fine(String),
    /// Something that an operator should know, although the agent works.
    Warning(String),
    /// This command has no way to find out.
    Unchecked(String),
    Failed(Diagnosis),
}

pub struct Report {
    connections: Connections,
    sections: Vec<(&'static str, Vec<Finding>)>,
}

impl Finding {
    pub fn failure(&self) -> Option<&Diagnosis> {
        if let Self::Failed(diagnosis) = self { Some(diagnosis) } else { None }
    }
}

impl Report {
    pub fn new(connections: Connections) -> Self {
        Self { connections, sections: Vec::new() }
    }

    pub fn add(&mut self, subject: &'static str, checked: Result<Vec<Finding>, ApiError>) {
        let mut findings = checked.unwrap_or_else(|error| vec![self.diagnose(&error)]);
        // With no token at all, a list of the rights that it lacks would only mislead.
        if let Some(info) = self.connections.get(subject).filter(|it| it.token_setting.is_none())
            && findings
                .iter()
                .filter_map(Finding::failure)
                .any(|it| it.cause == Cause::MissingRight)
        {
            findings = vec![Finding::Failed(Diagnosis::no_token(info))];
        }
        self.sections.push((subject, findings));
    }

    fn diagnose(&self, error: &ApiError) -> Finding {
        let server = error.server;
        // The check of Vault also calls Nomad, whose failure has been reported already.
        if self.failures().any(|it| it.server == server) {
            return Finding::Unchecked(format!("this cannot be checked until {server} passes"));
        }
        Finding::Failed(match self.connections.get(server) {
            Some(info) => Diagnosis::of(error, info),
            None => Diagnosis {
                server,
                cause: Cause::UnexpectedAnswer,
                what: error.to_string(),
                remedy: String::new(),
            },
        })
    }

    fn failures(&self) -> impl Iterator<Item = &Diagnosis> {
        self.sections.iter().flat_map(|(_, findings)| findings).filter_map(Finding::failure)
    }

    /// One line for each cause of failure, or `None` if every check has passed.
    pub fn failure(&self, role: Role) -> Option<String> {
        let mut causes = BTreeMap::<_, BTreeSet<_>>::new();
        for it in self.failures() {
            causes.entry(it.cause).or_default().insert(it.server);
        }
        let lines = causes.into_iter().map(|(cause, servers)| {
            // A list such as "Consul, Nomad and Vault".
            let commas = servers.len().saturating_sub(2);
            let servers = Vec::from_iter(servers).join(" and ").replacen(" and ", ", ", commas);
            closing_line(cause, &servers, role)
        });
        lines.reduce(|all, line| format!("{all}\n{line}"))
    }
}

fn closing_line(cause: Cause, servers: &str, role: Role) -> String {
    match cause {
        Cause::Unreachable => {
            format!("cannot connect to {servers}; start the server or correct its address")
        }
        Cause::Tls => format!("TLS to {servers} failed; correct the TLS settings named above"),
        Cause::NotReady => {
            format!("{servers} cannot serve requests now; see above for what to check")
        }
        Cause::UnexpectedAnswer => {
            format!("{servers} gave an unexpected answer; check the address and the server's log")
        }
        Cause::NoToken => format!("no token is set for {servers}; set the variable named above"),
        Cause::RejectedToken => format!("{servers} rejected the token; use a valid one"),
        Cause::MissingRight => format!(
            "the token for {servers} lacks rights that a {role} needs; add them, or run \
             `nomadpaas-agent setup` to make tokens that have them"
        ),
        Cause::NotSetUp => format!("{servers} must be set up for NomadPaaS, as described above"),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (subject, findings) in &self.sections {
            writeln!(f, "{subject}")?;
            for finding in findings {
                let (label, what) = match finding {
                    Finding::Fine(what) => ("ok", what),
                    Finding::Warning(what) => ("warning", what),
                    Finding::Unchecked(what) => ("unknown", what),
                    Finding::Failed(Diagnosis {
                        cause: Cause::NoToken | Cause::RejectedToken | Cause::MissingRight,
                        what,
                        ..
                    }) => ("MISSING", what),
                    Finding::Failed(Diagnosis { what, .. }) => ("FAILED", what),
                };
                writeln!(f, "  {label:9}{what}")?;
                for line in finding.failure().iter().flat_map(|it| it.remedy.lines()) {
                    writeln!(f, "{:11}{line}", "")?;
                }
            }
        }
        Ok(())
    }
}
