//! Contexts: which hub a command talks to, with which token, and its default tenant and
//! environment.
//!
//! Start at [`Context::choose`], which combines the saved file with environment variables. This
//! module uses `hub`, `terminal` and `input`.

mod file;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::str::FromStr;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use derive_more::Display;
pub use file::Contexts;
use nomadpaas_shared::names::{EnvName, InvalidName, TenantName};
use nomadpaas_shared::text;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::hub::{Address, Hub};

/// One hub with its credentials. It has no `Debug`, so that its token cannot end up in a message.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Context {
    pub address: Address,
    pub ca_cert: Option<PathBuf>,
    pub token: Option<String>,
    /// A shell command that prints a token, for tokens that expire too soon to be saved.
    pub token_command: Option<String>,
    pub tenant: Option<TenantRef>,
    pub env: Option<EnvName>,
}

/// Looks up an environment variable. Tests pass their own.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Context {
    /// The context called `name`, or else the current one as environment variables override it.
    pub fn choose(name: Option<&str>) -> Result<Self> {
        Self::among(&Contexts::load()?, name, &variable)
    }

    fn among(saved: &Contexts, name: Option<&str>, variable: Variables) -> Result<Self> {
        let mut context = match name {
            Some(name) => saved.get(name)?.clone(),
            None => Self::from_environment(saved, variable)?,
        };
        context.tenant = parsed(variable, "NOMADPAAS_TENANT")?.or(context.tenant);
        context.env = parsed(variable, "NOMADPAAS_ENV")?.or(context.env);
        Ok(context)
    }

    fn from_environment(saved: &Contexts, variable: Variables) -> Result<Self> {
        let token = variable("NOMADPAAS_TOKEN");
        let mut context = match parsed(variable, "NOMADPAAS_ADDR")? {
            // With both set, saved contexts are ignored, so that scripts are portable.
            Some(address) if token.is_some() => Self { address, ..Self::default() },
            // A saved token goes only to the hub that it was saved for.
            Some(address) => {
                let mut all = saved.current().into_iter().chain(saved.contexts.values());
                let known = all.find(|it| it.address == address).cloned();
                known.unwrap_or(Self { address, ..Self::default() })
            }
            None => saved.current().cloned().unwrap_or_default(),
        };
        context.token = token.or(context.token);
        context.ca_cert = variable("NOMADPAAS_CACERT").map(PathBuf::from).or(context.ca_cert);
        Ok(context)
    }

    pub fn has_credentials(&self) -> bool {
        self.token.is_some() || self.token_command.is_some()
    }

    pub fn connect(&self) -> Result<Hub> {
        let token = match (&self.token, &self.token_command) {
            (Some(token), _) => token.clone(),
            (None, Some(command)) => token_from(command)?,
            (None, None) => bail!(
                "you are not signed in; run `nomadpaas login ADDRESS`, or set NOMADPAAS_ADDR and \
                 NOMADPAAS_TOKEN"
            ),
        };
        Hub::new(self.address.clone(), &token, self.ca_cert.as_deref())
    }
}

fn parsed<T>(variable: Variables, name: &str) -> Result<Option<T>>
where
    T: FromStr<Err: std::fmt::Display>,
{
    variable(name).map(|text| text.parse().map_err(|why| anyhow!("{name}: {why}"))).transpose()
}

fn token_from(command: &str) -> Result<String> {
    let ran = Command::new("sh").args(["-c", command]).stderr(Stdio::inherit()).output();
    let ran = ran.context("cannot run the token command")?;
    ensure!(ran.status.success(), "the token command failed ({})", ran.status);
    let token = text::decode(&ran.stdout).context("cannot read the token command's output")?;
    let token = token.trim().to_owned();
    ensure!(!token.is_empty(), "the token command printed nothing");
    Ok(token)
}

/// A tenant's name or its id.
#[derive(Debug, Clone, PartialEq, Display, SerializeDisplay, DeserializeFromStr)]
pub struct TenantRef(String);

impl FromStr for TenantRef {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let is_id = text.len() == 36 && text.chars().all(|it| it.is_ascii_hexdigit() || it == '-');
        if is_id { Ok(Self(text.to_owned())) } else { text.parse::<TenantName>().map(Self::from) }
    }
}

impl From<TenantName> for TenantRef {
    fn from(name: TenantName) -> Self {
        Self(name.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAVED: &str = r#"
        format = 1
        current = "work"
        contexts.work = { address = "https://work.example", token = "w", tenant = "acme" }
        contexts.home = { address = "https://home.example", token = "h" }
    "#;

    /// The address, token and tenant.
    fn chosen(name: Option<&str>, variables: &[(&str, &str)]) -> String {
        let variable = |name: &str| {
            let found = variables.iter().find(|(it, _)| name == format!("NOMADPAAS_{it}"));
            found.map(|(_, value)| (*value).to_owned())
        };
        let it = Context::among(&Contexts::parse(SAVED).unwrap(), name, &variable).unwrap();
        let tenant = it.tenant.map_or("-".into(), |it| it.to_string());
        format!("{} {} {tenant}", it.address.host(), it.token.as_deref().unwrap_or("-"))
    }

    #[test]
    fn a_flag_beats_the_environment_which_beats_the_current_context() {
        let both = [("ADDR", "work.example"), ("TOKEN", "t")];
        assert_eq!(chosen(None, &[]), "work.example w acme");
        assert_eq!(chosen(None, &[("TOKEN", "t"), ("TENANT", "beta")]), "work.example t beta");
        assert_eq!(chosen(None, &both), "work.example t -");
        assert_eq!(chosen(Some("home"), &both), "home.example h -");
    }

    #[test]
    fn a_token_command_may_print_a_byte_order_mark() {
        for file in crate::input::in_each_encoding("npk_abc\r\n") {
            assert_eq!(token_from(&format!("cat '{}'", file.path().display())).unwrap(), "npk_abc");
        }
    }

    #[test]
    fn a_saved_token_goes_only_to_its_own_hub() {
        assert_eq!(chosen(None, &[("ADDR", "home.example")]), "home.example h -");
        assert_eq!(chosen(None, &[("ADDR", "other.example")]), "other.example - -");
        assert_eq!(chosen(None, &[("ADDR", "http://work.example")]), "work.example - -");
    }
}
