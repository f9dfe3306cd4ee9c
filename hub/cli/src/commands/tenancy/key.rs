//! `nomadpaas key`.

use std::time::Duration;

use anyhow::{Result, anyhow};
use nomadpaas_shared::api::Problem;
use nomadpaas_shared::api::access::{IssuedKey, KeyName, KeyView, NewKey, RevokedKeys, Role};

use crate::args::{Confirm, variant};
use crate::commands::Cli;
use crate::contexts::TenantRef;
use crate::hub::ApiError;
use crate::terminal::{self, Format, Text, cells, human};

#[derive(clap::Subcommand)]
pub enum Key {
    /// List a tenant's keys, or all keys
    #[command(visible_alias = "ls")]
    List(OwnerFlags),
    /// Create an API key
    ///
    /// The key is printed once and cannot be read again. It cannot have a higher role than your
    /// own, or outlive your own key.
    #[command(after_long_help = "\
Examples:
  nomadpaas key create ci --tenant acme --role deployer --ttl 30d
  nomadpaas key create alice --fleet --role admin")]
    Create {
        /// The key's name, which events show
        name: KeyName,
        /// The key's role: planner, viewer, deployer, operator or owner for a tenant; viewer or
        /// admin for the fleet
        #[arg(long, value_parser = variant::<Role>)]
        role: Role,
        #[command(flatten)]
        holder: OwnerFlags,
        /// How long the key is valid [default: 90d, or until your own key expires if that is
        /// sooner]
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        ttl: Option<Duration>,
    },
    /// Revoke an API key immediately
    ///
    /// This also revokes every key that was created with it, and suspends the Git sources that
    /// those keys added.
    Revoke {
        /// The key's name
        name: KeyName,
        #[command(flatten)]
        holder: OwnerFlags,
        /// With --cascade=false, keep the keys that it made and the sources that it added
        #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set, default_value = "true", default_missing_value = "true")]
        cascade: bool,
        #[command(flatten)]
        confirm: Confirm,
    },
}

#[derive(clap::Args)]
pub struct OwnerFlags {
    /// The tenant's name or id [default: the context's, or else the whole fleet]
    #[arg(short, long, value_name = "NAME")]
    tenant: Option<TenantRef>,
    /// Work on the fleet's keys, even if the context has a tenant
    #[arg(long, conflicts_with = "tenant")]
    fleet: bool,
}

impl Key {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let (Self::Create { holder, .. } | Self::List(holder) | Self::Revoke { holder, .. }) =
            &self;
        let tenant = holder.tenant.clone().or(cli.context.tenant.clone()).filter(|_| !holder.fleet);
        self.call(cli, tenant.as_ref()).await.map_err(|error| match error.downcast_ref() {
            Some(ApiError(Problem { status: 403 | 404, detail, errors, .. }))
                if tenant.is_none() && errors.iter().all(|note| note.pointer.is_empty()) =>
            {
                anyhow!("{detail}; for a tenant's keys, give --tenant")
            }
            _ => error,
        })
    }

    async fn call(self, Cli { hub, out, .. }: &Cli, tenant: Option<&TenantRef>) -> Result<()> {
        let keys = tenant.map_or_else(|| "keys".to_owned(), |it| format!("tenants/{it}/keys"));
        match self {
            Self::List(_) => {
                let header = ["KEY", "TENANT", "ROLE", "EXPIRES", "CREATED BY"];
                out.list(&hub.get(keys).list().await?, "no key was found", header, row)
            }
            Self::Create { name, role, ttl, .. } => {
                let flag = if tenant.is_some() { "--fleet" } else { "--tenant" };
                role.check_scope(tenant.is_some()).map_err(|why| anyhow!("{why}; give {flag}"))?;
                let issued: IssuedKey =
                    hub.post(keys).json(&NewKey { name, role, ttl }).read().await?;
                let KeyView { name, grant, expires_at, .. } = &issued.view;
                let (grant, end) = (human::grant(grant), human::date_time(*expires_at));
                terminal::note(format_args!("the key {name} is {grant} until {end}"));
                out.show(&issued, |report| report.line(&issued.key))
            }
            Self::Revoke { name, cascade, confirm, .. } => {
                let holder = tenant.map_or_else(|| "the fleet".to_owned(), ToString::to_string);
                let others = if cascade { ", and every key that it made" } else { "" };
                confirm.ask(format_args!("revoke the key {name} of {holder}{others}"))?;
                let call = hub.delete(format!("{keys}/{name}")).query("cascade", cascade);
                let keys: RevokedKeys = call.read().await?;
                out.show(&keys, |report| {
                    for KeyView { name, grant, .. } in &keys.revoked {
                        let message = format!("revoked the key {name}, {}", human::grant(grant));
                        report.wrap(Format::tick(), message);
                    }
                    for source in &keys.suspended_sources {
                        report.wrap(Format::tick(), format!("suspended the Git source {source}"));
                    }
                    if keys.revoked.is_empty() {
                        report.wrap(Format::tick(), format!("the key {name} was revoked already"));
                    }
                })
            }
        }
    }
}

fn row(KeyView { name, grant, expires_at, created_by, .. }: &KeyView) -> [Text; 5] {
    let tenant = human::or_empty(grant.tenant.as_ref());
    cells![name, tenant, grant.role, human::expiry(*expires_at), created_by]
}
