//! `nomadpaas login` and `nomadpaas whoami`.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use nomadpaas_shared::api::access::Identity;

use crate::args::EnvFlags;
use crate::commands::{Cli, Options};
use crate::contexts::{Context, Contexts, TenantRef, variable};
use crate::hub::Address;
use crate::input;
use crate::terminal::{self, Text, Tone, human, text};

pub const EXAMPLES: &str = "\
Examples:
  nomadpaas login hub.example:4700
  nomadpaas login 127.0.0.1:4700 --context lab <admin.key
  nomadpaas login hub.example --token-command 'gcloud auth print-identity-token'";

/// Far more than a token with many groups.
const MAX_TOKEN_BYTES: u64 = 64 * 1024;

#[derive(clap::Args)]
pub struct Login {
    /// The hub's address [default: the context's]
    address: Option<Address>,
    /// A PEM file of the CA that signed the hub's certificate [default: the system's CAs]
    #[arg(long, value_name = "FILE", env = "NOMADPAAS_CACERT", hide_env = true)]
    ca_cert: Option<PathBuf>,
    /// A shell command that prints an OIDC token. It is run each time, and no token is saved
    #[arg(long, value_name = "COMMAND")]
    token_command: Option<String>,
    #[command(flatten)]
    flags: EnvFlags,
}

impl Login {
    pub async fn run(self, options: &Options) -> Result<()> {
        let address = self.address.map_or_else(|| options.context().map(|it| it.address), Ok)?;
        let saved = Contexts::load()?;
        let name = options.context_name().map_or_else(|| saved.name_for(&address), String::from);
        let before = saved.contexts.get(&name).filter(|it| it.address == address);
        let before = before.cloned().unwrap_or_default();
        if !address.is_encrypted() && !address.is_loopback() {
            terminal::warn(format_args!(
                "{address} is plain HTTP, so anyone on the network path can read your key"
            ));
        }
        let mut context = Context {
            token: self.token_command.is_none().then(|| read_token(&address)).transpose()?,
            token_command: self.token_command,
            ca_cert: self.ca_cert.map(std::path::absolute).transpose()?.or(before.ca_cert),
            tenant: None,
            env: self.flags.env.or(before.env),
            address,
        };
        let identity: Identity = context.connect()?.get("whoami").read().await?;
        context.tenant =
            self.flags.owner.tenant.or_else(|| only_tenant(&identity)).or(before.tenant);

        // Another command may have saved the file while this one waited for the key.
        let mut saved = Contexts::load()?;
        let message = format!("signed in to {}: ", context.address);
        saved.contexts.insert(name.clone(), context);
        saved.current = Some(name.clone());
        let path = saved.save()?;
        options.format.done(&identity, text![message, describe(&identity)])?;
        terminal::tty_note(format_args!("saved as the context {name} in {}", path.display()));
        if variable("NOMADPAAS_TOKEN").is_some() {
            terminal::warn("NOMADPAAS_TOKEN is set, and is used instead unless you give --context");
        }
        Ok(())
    }
}

/// Prompts for the token or reads standard input. An argument would show in `ps` and the history.
fn read_token(address: &Address) -> Result<String> {
    let token = if terminal::is_interactive() {
        terminal::ask_hidden(&text!["API key or OIDC token for ", address, ":"])?
    } else {
        input::read_text(io::stdin().take(MAX_TOKEN_BYTES)).context("cannot read the key")?
    };
    let token = token.trim();
    ensure!(
        !token.is_empty(),
        "no API key was given; type a key or token, or give one on standard input"
    );
    Ok(token.strip_prefix("Bearer ").unwrap_or(token).to_owned())
}

fn only_tenant(identity: &Identity) -> Option<TenantRef> {
    let mut places: BTreeSet<_> = identity.grants.iter().map(|it| it.tenant.clone()).collect();
    places.pop_first().filter(|_| places.is_empty()).flatten().map(Into::into)
}

pub async fn whoami(cli: &Cli) -> Result<()> {
    let identity = cli.hub.get("whoami").read().await?;
    cli.out.show(&identity, |report| report.wrap("", describe(&identity)))?;
    terminal::tty_note(format_args!("on the hub at {}", cli.hub.address));
    Ok(())
}

fn describe(Identity { name, grants, expires_at }: &Identity) -> Text {
    let roles = human::list(grants.iter().map(human::grant));
    let roles = if roles.is_empty() { "in no group that has a role" } else { &roles };
    let until = expires_at.map(|time| format!(" until {}", human::date_time(time)));
    text![Tone::Bold.on(name), " is ", roles, human::or_empty(until)]
}
