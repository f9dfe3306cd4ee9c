//! `nomadpaas context` and `nomadpaas logout`.

use anyhow::{Context as _, Result};
use nomadpaas_shared::names::EnvName;
use serde::Serialize;
use serde_json::json;

use crate::commands::Options;
use crate::contexts::{Context, Contexts, TenantRef, variable};
use crate::hub::Address;
use crate::terminal::{self, Text, Tone, cells, human};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the saved contexts
    #[command(visible_alias = "ls")]
    List,
    /// Switch to another saved context
    Use {
        /// The context's name
        name: String,
    },
    /// Set the default tenant and environment for later commands
    #[command(arg_required_else_help = true)]
    Set {
        /// The tenant's name or id
        #[arg(short, long, value_name = "NAME")]
        tenant: Option<TenantRef>,
        /// Work in no tenant, so that `status` shows the fleet
        #[arg(long, conflicts_with = "tenant")]
        no_tenant: bool,
        /// The environment to use by default
        #[arg(short, long, value_name = "NAME")]
        env: Option<EnvName>,
    },
    /// Delete a saved context, with its key or token
    Delete {
        /// The context's name
        name: String,
    },
}

/// A context without its secrets.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct View<'a> {
    name: &'a str,
    current: bool,
    address: &'a Address,
    signed_in: bool,
    tenant: Option<&'a TenantRef>,
    env: Option<&'a EnvName>,
}

impl<'a> View<'a> {
    fn of(saved: &'a Contexts, name: &'a str) -> Result<Self> {
        let context = saved.get(name)?;
        Ok(Self {
            name,
            current: saved.current.as_deref() == Some(name),
            address: &context.address,
            signed_in: context.has_credentials(),
            tenant: context.tenant.as_ref(),
            env: context.env.as_ref(),
        })
    }

    fn row(&self) -> [Text; 5] {
        let notes = [
            self.current.then(|| Tone::Good.on("current")),
            (!self.signed_in).then(|| Tone::Warning.on("signed out")),
        ];
        let notes = Text::join(notes.into_iter().flatten(), ", ");
        cells![
            self.name,
            self.address,
            human::or_empty(self.tenant),
            human::or_empty(self.env),
            notes
        ]
    }
}

impl Command {
    pub fn run(self, options: &Options) -> Result<()> {
        let (mut saved, out) = (Contexts::load()?, options.format);
        match self {
            Self::List => {
                let views = saved.contexts.keys().map(|name| View::of(&saved, name));
                let if_none = "there are no contexts; `nomadpaas login ADDRESS` saves one";
                let header = ["CONTEXT", "HUB", "TENANT", "ENV", "NOTE"];
                out.list(&views.collect::<Result<Vec<_>>>()?, if_none, header, View::row)
            }
            Self::Use { name } => {
                let message = format!("now using {name}, at {}", saved.get(&name)?.address);
                saved.current = Some(name.clone());
                save(&saved, options, &name, &message)
            }
            Self::Set { tenant, no_tenant, env } => {
                let (name, context) = chosen(&mut saved, options)?;
                context.tenant = tenant.or(context.tenant.take()).filter(|_| !no_tenant);
                context.env = env.or(context.env.take());
                let env = context.env.clone().unwrap_or_default();
                let place = context.tenant.as_ref().map(|tenant| format!("{tenant}/{env}"));
                let message = format!(
                    "the context {name} now defaults to {}",
                    place.as_deref().unwrap_or("no tenant")
                );
                save(&saved, options, &name, &message)
            }
            Self::Delete { name } => {
                saved.get(&name)?;
                saved.contexts.remove(&name);
                saved.current.take_if(|current| *current == name);
                saved.save()?;
                out.done(&json!({"deleted": name}), format_args!("forgot the context {name}"))
            }
        }
    }
}

pub fn logout(options: &Options) -> Result<()> {
    let mut saved = Contexts::load()?;
    let (name, context) = chosen(&mut saved, options)?;
    (context.token, context.token_command) = (None, None);
    save(&saved, options, &name, &format!("signed out of {name}"))?;
    terminal::tty_note("a key stays valid until it expires or is revoked");
    Ok(())
}

fn chosen<'a>(saved: &'a mut Contexts, options: &Options) -> Result<(String, &'a mut Context)> {
    let name = options.context_name().map(String::from).or(saved.current.clone());
    let name = name.context("there is no current context; run `nomadpaas login ADDRESS`")?;
    let context = saved.contexts.get_mut(&name);
    Ok((name.clone(), context.with_context(|| format!("there is no context {name}"))?))
}

fn save(saved: &Contexts, options: &Options, name: &str, message: &str) -> Result<()> {
    saved.save()?;
    options.format.done(&View::of(saved, name)?, message)?;
    if variable("NOMADPAAS_ADDR").is_some() {
        terminal::warn("NOMADPAAS_ADDR is set, and is used instead unless you give --context");
    }
    Ok(())
}
