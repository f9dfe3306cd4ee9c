//! Naming a tenant, an environment and an app. What is not named comes from the context.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context as _, Result, ensure};
use derive_more::Display;
use nomadpaas_shared::api::AppView;
use nomadpaas_shared::names::{AppId, AppName, EnvName, InvalidName};
use reqwest::Method;

use super::source;
use crate::contexts::{Context, TenantRef};
use crate::hub::{Call, Hub};

#[derive(clap::Args)]
pub struct TenantFlag {
    /// The tenant's name or id [default: the current context's tenant]
    #[arg(short, long, value_name = "NAME")]
    pub tenant: Option<TenantRef>,
}

impl TenantFlag {
    pub fn resolve(&self, context: &Context) -> Result<TenantRef> {
        let tenant = self.tenant.as_ref().or(context.tenant.as_ref()).cloned();
        tenant.context(
            "no tenant is selected; give --tenant, or choose one with `nomadpaas context set \
             --tenant NAME`",
        )
    }
}

#[derive(clap::Args)]
pub struct EnvFlags {
    #[command(flatten)]
    pub owner: TenantFlag,
    /// The environment [default: the current context's, or else "default"]
    #[arg(short, long, value_name = "NAME")]
    pub env: Option<EnvName>,
}

impl EnvFlags {
    pub fn resolve(&self, context: &Context) -> Result<Scope> {
        let env = self.env.as_ref().or(context.env.as_ref()).cloned().unwrap_or_default();
        Ok(Scope { tenant: self.owner.resolve(context)?, env })
    }

    pub fn locate(&self, app: &AppRef, context: &Context) -> Result<App> {
        match app {
            AppRef::Name(name) => Ok(self.resolve(context)?.app(name)),
            AppRef::Id(id) => {
                let scope = Scope { tenant: id.tenant.clone().into(), env: id.env.clone() };
                let agrees = self.owner.tenant.as_ref().is_none_or(|it| *it == scope.tenant)
                    && self.env.as_ref().is_none_or(|it| *it == scope.env);
                ensure!(
                    agrees,
                    "{id} names its tenant and environment; leave out --tenant and --env"
                );
                Ok(scope.app(&id.name))
            }
        }
    }
}

/// One environment of one tenant.
#[derive(Clone, Display)]
#[display("{tenant}/{env}")]
pub struct Scope {
    pub tenant: TenantRef,
    pub env: EnvName,
}

impl Scope {
    pub fn app(&self, name: &AppName) -> App {
        App { scope: self.clone(), name: name.clone() }
    }

    /// Starts a request to `tenants/TENANT/ROUTE`, in this environment.
    pub fn call<'a>(&self, hub: &'a Hub, method: Method, route: impl fmt::Display) -> Call<'a> {
        hub.call(method, format_args!("tenants/{}/{route}", self.tenant)).query("env", &self.env)
    }
}

/// An app as the user names it: `NAME`, or `TENANT/ENV/NAME`.
#[derive(Clone)]
pub enum AppRef {
    Name(AppName),
    Id(AppId),
}

impl FromStr for AppRef {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        if text.contains('/') { text.parse().map(Self::Id) } else { text.parse().map(Self::Name) }
    }
}

#[derive(clap::Args)]
pub struct AppArgs {
    /// The app's name, or TENANT/ENV/APP [default: the one in ./app.yaml]
    app: Option<AppRef>,
    #[command(flatten)]
    flags: EnvFlags,
}

impl AppArgs {
    pub fn resolve(&self, context: &Context) -> Result<App> {
        match &self.app {
            Some(app) => self.flags.locate(app, context),
            None => self.flags.locate(&source::local_app()?, context),
        }
    }
}

#[derive(Display)]
#[display("{scope}/{name}")]
pub struct App {
    pub scope: Scope,
    pub name: AppName,
}

impl App {
    pub fn call<'a>(&self, hub: &'a Hub, method: Method) -> Call<'a> {
        self.scope.call(hub, method, format_args!("apps/{}", self.name))
    }

    /// Starts a GET request to `tenants/TENANT/apps/APP/ROUTE`.
    pub fn get<'a>(&self, hub: &'a Hub, route: impl fmt::Display) -> Call<'a> {
        self.scope.call(hub, Method::GET, format_args!("apps/{}/{route}", self.name))
    }

    pub fn post<'a>(&self, hub: &'a Hub, route: impl fmt::Display) -> Call<'a> {
        self.scope.call(hub, Method::POST, format_args!("apps/{}/{route}", self.name))
    }
}

impl From<&AppView> for App {
    fn from(view: &AppView) -> Self {
        Scope { tenant: view.tenant.clone().into(), env: view.env.clone() }.app(&view.name)
    }
}
