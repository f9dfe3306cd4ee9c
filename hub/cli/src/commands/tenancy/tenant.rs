//! `nomadpaas tenant`.

use anyhow::Result;
use nomadpaas_shared::api::{NewTenant, TenantView};
use nomadpaas_shared::model::chain::{ChainSettings, CircuitBreaker, RateLimit};
use nomadpaas_shared::model::quota::Quotas;
use nomadpaas_shared::model::tenant::PlacementRules;
use nomadpaas_shared::names::{Hostname, TenantName};

use super::settings::Settings;
use crate::args::{Confirm, ForceGit, TenantFlag};
use crate::commands::Cli;
use crate::commands::fleet::overview;
use crate::contexts::TenantRef;
use crate::terminal::{self, Report, Text, Tone, cells, human, text};

#[derive(clap::Subcommand)]
pub enum Tenant {
    /// List tenants, and what they use of their quotas
    #[command(visible_alias = "ls")]
    List,
    /// Show a tenant's quotas, what it uses of them, and where its apps may go
    Show {
        /// The tenant's name or id [default: the current context's tenant]
        name: Option<TenantRef>,
    },
    /// Create a tenant
    Create {
        /// The tenant's name
        name: TenantName,
        /// The tenant's domain. Its apps may use this host name and every name under it
        #[arg(long)]
        domain: Hostname,
        #[command(flatten)]
        settings: Settings,
    },
    /// Change a tenant's domain, quotas, placement or edge settings
    ///
    /// Settings that are not given stay as they are.
    Update {
        /// The tenant's name or id
        name: TenantRef,
        /// The tenant's domain. Its apps may use this host name and every name under it
        #[arg(long)]
        domain: Option<Hostname>,
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        force_git: ForceGit,
    },
    /// Merge tenants that have the same name after a restore
    ///
    /// A cluster may reconnect with a tenant whose name has since been given to a new tenant.
    /// Merging declares them the same: the hub's tenant gets the other's apps, secrets and data.
    Merge {
        /// The tenant's name
        name: TenantName,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Delete a tenant from every cluster
    Delete {
        /// The tenant's name
        name: TenantName,
        /// Delete the tenant even if it has apps or volumes, and delete those too
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        confirm: Confirm,
    },
}

impl Tenant {
    pub async fn run(self, Cli { hub, context, out }: &Cli) -> Result<()> {
        match self {
            Self::List => {
                let header =
                    ["TENANT", "DOMAIN", "APPS", "CPU MHZ", "MEMORY MIB", "PHASE", "MESSAGE"];
                out.list(&hub.get("tenants").list().await?, "no tenant was found", header, row)
            }
            Self::Show { name } => {
                let name = TenantFlag { tenant: name }.resolve(context)?;
                let view = hub.get(format!("tenants/{name}")).read().await?;
                out.show(&view, |report| draw(report, &view))
            }
            Self::Create { name, domain, settings } => {
                let message = format!("created the tenant {name}, which owns {domain}");
                let (quotas, placement, edge) = Default::default();
                let given = settings.patch(quotas, &placement, edge);
                let tenant = NewTenant {
                    name,
                    domain,
                    quotas: given.quotas,
                    placement: given.placement,
                    rate_limit: given.rate_limit,
                    security_headers: given.security_headers,
                    circuit_breaker: given.circuit_breaker,
                };
                let view: TenantView = hub.post("tenants").json(&tenant).read().await?;
                out.done(&view, message)?;
                terminal::hint("work in it with", format!("context set --tenant {}", tenant.name));
                Ok(())
            }
            Self::Update { name, domain, settings, force_git } => {
                let route = format!("tenants/{name}");
                let TenantView { tenant: old, .. } = hub.get(&route).read().await?;
                let mut patch = settings.patch(old.quotas, &old.placement, old.chain.settings);
                patch.domain = domain;
                let view: TenantView =
                    hub.patch(&route).force(force_git.force).json(&patch).read().await?;
                out.show(&view, |report| {
                    draw(report, &view);
                    overview::draw_leaving(report, &view.leaving);
                })
            }
            Self::Merge { name, confirm } => {
                let action = format!(
                    "give {name} the apps, secrets and data of the clusters' other tenants of \
                     that name"
                );
                confirm.ask_name(name.as_str(), action)?;
                let view: TenantView = hub.post(format!("tenants/{name}/merge")).read().await?;
                out.done(&view, format_args!("merged the tenants called {name}"))
            }
            Self::Delete { name, force, confirm } => {
                let apps = if force { "apps, volumes, " } else { "" };
                let action = format!("delete {name} with its {apps}secrets and keys");
                confirm.ask_name(name.as_str(), action)?;
                let call = hub.delete(format!("tenants/{name}")).query("force", force);
                let view: TenantView = call.read().await?;
                out.done(&view, format_args!("deleting the tenant {name}"))
            }
        }
    }
}

fn row(view: &TenantView) -> [Text; 7] {
    let ([apps, cpu, memory], tenant) = (usage(view), &view.tenant);
    let reason = human::reason(view.phase, &view.message);
    cells![&tenant.name, &tenant.domain, apps, cpu, memory, human::phase(view.phase), reason]
}

fn draw(report: &mut Report, view: &TenantView) {
    let ([apps, cpu, memory], tenant) = (usage(view), &view.tenant);
    let PlacementRules { strategy, clusters } = &tenant.placement;
    let ChainSettings { rate_limit, circuit_breaker, .. } = tenant.chain.settings;
    let rate_limit = match rate_limit {
        RateLimit { average: 0, .. } => "off".to_owned(),
        RateLimit { average, period, burst } => {
            format!("{average} requests in {}, {burst} at once", humantime::format_duration(period))
        }
    };
    report.line(text![Tone::Bold.on(&tenant.name), " is ", human::phase(view.phase)]);
    report.fields([
        ("Reason", human::reason(view.phase, &view.message)),
        ("Id", text![tenant.id]),
        ("Domain", text![&tenant.domain]),
        ("Apps", apps),
        ("CPU", cpu.and(" MHz")),
        ("Memory", memory.and(" MiB")),
        ("Clusters", clusters.as_ref().map_or_else(|| "all".to_owned(), human::list).into()),
        ("Strategy", strategy.map_or_else(|| "the hub's".to_owned(), |it| it.to_string()).into()),
        ("Rate limit", rate_limit.into()),
        ("Breaker", breaker(circuit_breaker).into()),
    ]);
}

fn breaker(breaker: CircuitBreaker) -> String {
    let tests = [
        (breaker.network_error_percent, "network errors"),
        (breaker.server_error_percent, "5xx answers"),
    ];
    let tests = tests.into_iter().filter(|(percent, _)| !percent.is_all());
    let tests: Vec<_> = tests.map(|(it, what)| format!("{}% {what}", u8::from(it))).collect();
    if tests.is_empty() { "off".to_owned() } else { format!("opens past {}", tests.join(" or ")) }
}

/// Apps, CPU and memory, each against its quota if it has one.
fn usage(TenantView { tenant, usage, .. }: &TenantView) -> [Text; 3] {
    let Quotas { cpu_mhz, memory_mb, apps } = tenant.quotas;
    let rows = [
        (usage.apps, apps),
        (usage.compute.cpu_mhz, cpu_mhz),
        (usage.compute.memory_mb, memory_mb),
    ];
    rows.map(|(used, quota)| match quota {
        Some(quota) if used > quota => Tone::Bad.on(format_args!("{used} of {quota} (over)")),
        Some(quota) => text![used, " of ", quota],
        None => text![used],
    })
}
