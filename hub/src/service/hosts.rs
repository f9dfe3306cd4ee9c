//! Who owns which host name.

use std::collections::BTreeSet;

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::model::app::{Application, Component, Ingress};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::{AppId, HostPattern, Hostname};
use nomadpaas_shared::oam::Origins;

use crate::error::{Refusal, Result, note};
use crate::placement::Placement;
use crate::state::World;

/// One ingress of an app, and the host that it lays claim to.
struct Claim<'a> {
    component: &'a Component,
    index: usize,
    ingress: &'a Ingress,
    host: &'a HostPattern,
}

impl Claim<'_> {
    fn is_same_route(&self, other: &Self) -> bool {
        self.host == other.host && self.ingress.path == other.ingress.path
    }

    fn note(&self, origins: &Origins, detail: String) -> FieldNote {
        note(origins.ingress(&self.component.name, self.index), detail)
    }
}

fn claims(spec: &Application) -> impl Iterator<Item = Claim<'_>> {
    spec.components.iter().flat_map(|component| {
        component.ingresses.iter().enumerate().filter_map(move |(index, ingress)| {
            Some(Claim { component, index, ingress, host: ingress.host.as_ref()? })
        })
    })
}

/// Gives each ingress that names no host `app.domain`, or outside the default environment
/// `app.env.domain`.
pub fn fill_in(spec: &mut Application, id: &AppId, domain: &Hostname) -> Result<()> {
    let ingresses = spec.components.iter_mut().flat_map(|component| &mut component.ingresses);
    for ingress in ingresses.filter(|ingress| ingress.host.is_none()) {
        let host = if id.env.is_default() {
            format!("{}.{domain}", id.name)
        } else {
            format!("{}.{}.{domain}", id.name, id.env)
        };
        let refuse = |error| Refusal::Invalid.because(format!("give the ingress a host: {error}"));
        ingress.host = Some(host.parse().map_err(refuse)?);
    }
    Ok(())
}

/// A tenant's domain overlaps no other's, and covers the hosts of its apps.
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
    for app in world.apps_of(name).filter(|app| !app.deleting) {
        if let Some(Claim { host, .. }) =
            claims(&app.spec).find(|it| !it.host.base().is_within(domain))
        {
            return conflict(format!("{} serves {host}, which is not under {domain}", app.id));
        }
    }
    Ok(())
}

/// An app's hosts are under its tenant's domain, and its routes are free.
pub fn check_app(
    world: &World,
    tenant: &Tenant,
    id: &AppId,
    placement: Placement<'_>,
    origins: &Origins,
) -> Result<()> {
    let wanted: Vec<_> = claims(placement.spec).collect();
    let domain = &tenant.domain;
    Refusal::Forbidden.if_any(wanted.iter().filter(|it| !it.host.base().is_within(domain)).map(
        |it| {
            let detail = format!(
                "the host {} is outside the tenant's domain; use {domain} or a name under it",
                it.host
            );
            it.note(origins, detail)
        },
    ))?;

    Refusal::Invalid.if_any(wanted.iter().enumerate().filter_map(|(position, claim)| {
        let clusters = |it: &Claim<'_>| -> BTreeSet<_> {
            placement.clusters_of(it.component).into_iter().cloned().collect()
        };
        let earlier = wanted[..position]
            .iter()
            .find(|it| it.is_same_route(claim) && !clusters(it).is_disjoint(&clusters(claim)))?;
        let detail = format!(
            "the component {} already serves this path of {}",
            earlier.component.name, claim.host
        );
        Some(claim.note(origins, detail))
    }))?;

    let others = world.apps_of(&id.tenant).filter(|app| app.id != *id && !app.deleting);
    let taken: Vec<_> = others.flat_map(|app| claims(&app.spec).map(|it| (&app.id, it))).collect();
    Refusal::Conflict.if_any(wanted.iter().filter_map(|claim| {
        let host = claim.host;
        let detail = taken.iter().find_map(|(owner, theirs)| {
            if theirs.host.overlaps(host) && owner.env != id.env {
                Some(format!(
                    "{owner} serves {}, and two environments cannot share a host",
                    theirs.host
                ))
            } else {
                theirs
                    .is_same_route(claim)
                    .then(|| format!("{owner} already serves this path of {host}"))
            }
        })?;
        Some(claim.note(origins, detail))
    }))
}
