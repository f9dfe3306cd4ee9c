//! Works out why a command's call to Nomad, Consul or Vault failed, and what to do about it.

use anyhow::anyhow;

use crate::clients::{Clients, ConnectionInfo};
use crate::model::error::{ApiError, Fault, Outage};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Unreachable,
    Tls,
    /// The server answers, but cannot serve: it has no leader, say, or it is sealed.
    NotReady,
    /// The answer makes no sense, so something else may be listening at the address.
    UnexpectedAnswer,
    NoToken,
    RejectedToken,
    MissingRight,
    /// An auth method or a mount is missing or cannot be used.
    NotSetUp,
}

pub struct Diagnosis {
    pub server: &'static str,
    pub cause: Cause,
    pub what: String,
    /// Whole sentences, one on each line.
    pub remedy: String,
}

impl Cause {
    pub fn of(error: &ApiError, has_token: bool) -> Self {
        // These calls ask about the caller's own token, so they need no right.
        let is_about_token = |request: &str| {
            request.ends_with("token/self") || request.ends_with("capabilities-self")
        };
        let is_token_refused = match &error.fault {
            Fault::Unreachable(Outage::Connection, _) => return Self::Unreachable,
            Fault::Unreachable(Outage::Tls, _) => return Self::Tls,
            Fault::Unreachable(Outage::Server, _) => return Self::NotReady,
            _ if error.says("HTTP request to an HTTPS server") => return Self::Tls,
            Fault::Denied { request, .. } if is_about_token(request) => true,
            // Some releases answer 400, 404 or 500 for a token that is missing, unknown or
            // malformed.
            _ => [
                "ACL token not found",
                "ACL token expired",
                "token lookup failed",
                "missing client token",
            ]
            .iter()
            .any(|words| error.says(words)),
        };
        let is_denied = matches!(error.fault, Fault::Denied { .. });
        if !is_token_refused && !is_denied {
            Self::UnexpectedAnswer
        } else if !has_token {
            Self::NoToken
        } else if is_token_refused {
            Self::RejectedToken
        } else {
            Self::MissingRight
        }
    }
}

impl Diagnosis {
    pub fn of(error: &ApiError, info: &ConnectionInfo) -> Self {
        let (server, prefix, token) = (info.vars.server, info.vars.prefix, info.vars.token);
        let (table, variable) = (server.to_lowercase(), info.vars.address);
        let tried = match &info.address_setting {
            Some(setting) => format!("Tried {}, from {setting}.", info.address),
            None => format!("Tried {}, the default address.", info.address),
        };
        let set_address = format!("set {variable}, or {table}.address in the config file");
        let cause = Cause::of(error, info.token_setting.is_some());
        let remedy = match cause {
            Cause::NoToken => return Self::no_token(info),
            Cause::Unreachable => format!(
                "{tried}\nCheck that {server} is running there. If it is elsewhere, {set_address}."
            ),
            Cause::Tls => format!(
                "{tried}\n\
                 The address must start with https:// if {server} uses TLS, and http:// if not.\n\
                 To trust its CA, set {prefix}_CACERT or {table}.caFile.\n\
                 If its certificate has another name, set {prefix}_TLS_SERVER_NAME or \
                 {table}.serverName.\n\
                 If it wants a client certificate, set {prefix}_CLIENT_CERT and \
                 {prefix}_CLIENT_KEY, or {table}.certFile and {table}.keyFile."
            ),
            Cause::NotReady => {
                let ready = if server == "Vault" { "is unsealed" } else { "has a leader" };
                format!("{tried}\nCheck that {server} {ready}, and try again.")
            }
            Cause::UnexpectedAnswer | Cause::NotSetUp => {
                format!("{tried}\nIf that is not {server}'s HTTP API, {set_address}.")
            }
            Cause::RejectedToken => format!(
                "The token from {} is mistyped, expired, deleted or another cluster's.\n\
                 Set {token} to a token that the server knows.",
                info.token_setting.as_deref().unwrap_or(token)
            ),
            Cause::MissingRight => format!("Set {token} to a valid token that has this right."),
        };
        let what = match (&error.fault, cause) {
            (
                Fault::Denied { reason, .. } | Fault::Refused { reason, .. },
                Cause::RejectedToken,
            ) => {
                format!("a valid token: {server} answered {reason}")
            }
            // Another program may answer with a whole web page.
            _ => format!("{:.300}", error.to_string()),
        };
        Self { server, cause, what, remedy }
    }

    pub fn no_token(info: &ConnectionInfo) -> Self {
        let (server, token) = (info.vars.server, info.vars.token);
        Self {
            server,
            cause: Cause::NoToken,
            what: format!("a token: {server} requires one, and none is set"),
            remedy: format!(
                "Set {token}, or {}.tokenFile in the config file.",
                server.to_lowercase()
            ),
        }
    }
}

/// How a command connects to each of its servers.
pub struct Connections(pub Vec<ConnectionInfo>);

impl Connections {
    pub fn of((nomad, consul, vault): &Clients) -> Self {
        let vault = vault.as_ref().and_then(crate::clients::Vault::connection_info);
        Self(
            [nomad.connection_info(), consul.connection_info(), vault]
                .into_iter()
                .flatten()
                .collect(),
        )
    }

    pub fn get(&self, server: &str) -> Option<&ConnectionInfo> {
        self.0.iter().find(|it| it.vars.server == server)
    }

    /// Adds the remedy to an error that a call to one of the servers caused.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let failed = error.chain().find_map(|it| it.downcast_ref::<ApiError>());
        match failed.and_then(|it| Some(Diagnosis::of(it, self.get(it.server)?))) {
            Some(Diagnosis { remedy, .. }) => anyhow!("{error:#}\n{remedy}"),
            None => error,
        }
    }
}
