//! Who owns which host name.

use std::collections::BTreeSet;

use nomadpaas_shared::hosts;
use nomadpaas_shared::model::app::{Application, Component};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::{AppId, Hostname};
use nomadpaas_shared::oam::{Diagnostic, SourceMap};

use crate::model::{App, Refusal, Result, World, note};
use crate::rules::placement::outline;

/// Gives a host to each ingress that names none, under every set of overrides.
pub fn fill_in(spec: &mut Application, id: &AppId, domain: &Hostname) -> Result<()> {
    let overridden = spec.delivery.variants.iter_mut().map(|variant| &mut variant.components);
    let mut variants = overridden.chain([&mut spec.components]);
    let filled = variants.try_for_each(|components| hosts::fill_in(components, id, domain));
    filled.map_err(|error| Refusal::Invalid.because(format!("give the ingress a host: {error}")))
}

/// Checks that a tenant's domain overlaps no other's, and covers the hosts of its apps. Tenants and
/// apps that are being deleted count, since they may still be serving.
pub fn check_domain(world: &World, Tenant { name, domain, .. }: &Tenant) -> Result<()> {
    let conflict = |detail| Err(Refusal::Conflict.at("/domain", detail));
    for other in world.tenants.values().map(|record| &record.tenant) {
        if other.name != *name
            && (other.domain.is_within(domain) || domain.is_within(&other.domain))
        {
            return conflict(format!(
                "{domain} overlaps {}, which {} owns",
                other.domain, other.name
            ));
        }
    }
    for app in world.apps_of(name) {
        let mut claims = app.variants_in_use().flat_map(hosts::routes);
        if let Some(claim) = claims.find(|claim| !claim.host.base().is_within(domain)) {
            let host = claim.host;
            return conflict(format!("{} serves {host}, which is not under {domain}", app.id));
        }
    }
    Ok(())
}

/// Checks that an app's hosts are under its tenant's domain, and that no other app has its routes.
pub fn check_app(world: &World, tenant: &Tenant, app: &App, origins: &SourceMap) -> Result<()> {
    check_alone(world, tenant, app, origins)?;
    refuse(Refusal::Conflict, app, origins, |own, origins| {
        let others = world.live_apps_of(&tenant.name);
        let others = others.flat_map(|other| other.variants_in_use().map(|all| (&other.id, all)));
        hosts::taken(&app.id, own, others, origins)
    })
}

/// The part of [`check_app`] that does not depend on other apps.
pub fn check_alone(world: &World, tenant: &Tenant, app: &App, origins: &SourceMap) -> Result<()> {
    let domain = &tenant.domain;
    refuse(Refusal::Forbidden, app, origins, |own, origins| hosts::foreign(own, domain, origins))?;
    check_each_cluster(world, app, origins)
}

/// Refuses with what `check` finds in the app's components, under any set of overrides.
fn refuse(
    refusal: Refusal,
    app: &App,
    origins: &SourceMap,
    check: impl Fn(&[Component], &SourceMap) -> Vec<Diagnostic>,
) -> Result<()> {
    let found =
        app.spec.variants_in_use().flat_map(|(variant, all)| check(all, origins.of(variant)));
    refusal.if_any(found.collect::<BTreeSet<_>>().into_iter().map(Into::into))
}

/// Refuses two components with the same route, if some cluster would run both.
fn check_each_cluster(world: &World, app: &App, origins: &SourceMap) -> Result<()> {
    let (placement, mut seen) = (world.placement(app), BTreeSet::new());
    for cluster in placement.candidates().map(|cluster| &cluster.name) {
        let share = placement.due(cluster);
        let Some(last) = share.last().filter(|_| seen.insert(outline(&share))) else { continue };
        let components: Vec<_> = share.iter().map(|part| part.component.clone()).collect();
        let repeats = hosts::repeated(&components, |_, _| true, origins.of(last.variant));
        Refusal::Invalid.if_any(repeats.into_iter().map(|Diagnostic { location, detail }| {
            note(location, format!("on the cluster {cluster}, {detail}"))
        }))?;
    }
    Ok(())
}
