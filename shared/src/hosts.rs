//! The rules on which hosts and paths an app may serve.
//!
//! The hub applies them to a deploy, and an agent to an override. Start at [`foreign`],
//! [`repeated`] and [`taken`]. This module uses `model`, and `oam` to point at lines of the file.

use derive_more::Display;

use crate::model::app::{Component, Ingress, PathMatch, UrlPath};
use crate::names::{AppId, HostPattern, Hostname, InvalidName};
use crate::oam::{Diagnostic, Location, SourceMap};

/// One ingress of an app, with the host that it asks for. Unrelated to a claim for a resource.
#[derive(Display)]
#[display("{host}{}", self.path().path())]
pub struct HostRoute<'a> {
    pub host: &'a HostPattern,
    component: &'a Component,
    index: usize,
    ingress: &'a Ingress,
}

/// A sample request, to compare routes with. A wildcard host stands for a name that no route has.
pub struct Request<'a> {
    host: &'a HostPattern,
    path: UrlPath,
}

impl<'a> HostRoute<'a> {
    pub fn path(&self) -> &'a PathMatch {
        &self.ingress.path
    }

    pub fn location(&self, origins: &SourceMap) -> Location {
        origins.ingress(&self.component.name, self.index)
    }

    pub fn is_same_route(&self, other: &HostRoute<'_>) -> bool {
        self.host == other.host && self.path() == other.path()
    }

    /// Whether the two are one prefix of one host, with or without a trailing slash.
    pub fn is_same_prefix(&self, other: &HostRoute<'_>) -> bool {
        let (PathMatch::Prefix(own), PathMatch::Prefix(theirs)) = (self.path(), other.path())
        else {
            return false;
        };
        self.host == other.host
            && own.as_str().trim_end_matches('/') == theirs.as_str().trim_end_matches('/')
    }

    /// Why the app `id` cannot have this route while `owner` has `other`.
    pub fn conflict(&self, id: &AppId, owner: &AppId, other: &HostRoute<'_>) -> Option<String> {
        let host = other.host;
        if host.overlaps(self.host) && owner.env != id.env {
            return Some(format!(
                "{owner} serves {host}, and two environments cannot share a host"
            ));
        }
        self.is_same_route(other).then(|| format!("{owner} already serves this path of {host}"))
    }

    pub fn matches(&self, Request { host, path }: &Request<'_>) -> bool {
        self.host.covers(host) && self.path().matches(path)
    }

    /// Whether this route wins over `other` when both match, as in
    /// [`Route::rank`](crate::edge::Route::rank).
    pub fn outranks(&self, other: &HostRoute<'_>) -> bool {
        let rank = |it: &HostRoute<'_>| {
            let is_named = matches!(it.host, HostPattern::Exact(_));
            (is_named, it.path().path().as_str().len(), matches!(it.path(), PathMatch::Exact(_)))
        };
        rank(self) > rank(other)
    }

    /// Sample requests that both routes match: at each route's own path, and just below it. If a
    /// third route wins all of them, the two routes no longer compete for any request.
    pub fn shared_requests(&self, other: &HostRoute<'a>) -> Vec<Request<'a>> {
        if !self.host.overlaps(other.host) {
            return Vec::new();
        }
        let host = if self.host.covers(other.host) { other.host } else { self.host };
        // The child stands for any path that no route names.
        let paths = [self.path(), other.path()].into_iter().map(PathMatch::path);
        let paths = paths.flat_map(|path| [path.clone(), path.unnamed_child()]);
        let requests = paths.map(|path| Request { host, path });
        requests.filter(|it| self.matches(it) && other.matches(it)).collect()
    }

    fn refuse(&self, origins: &SourceMap, detail: String) -> Diagnostic {
        Diagnostic { location: self.location(origins), detail }
    }
}

pub fn routes(components: &[Component]) -> impl Iterator<Item = HostRoute<'_>> {
    components.iter().flat_map(|component| {
        component.ingresses.iter().enumerate().filter_map(move |(index, ingress)| {
            Some(HostRoute { host: ingress.host.as_ref()?, component, index, ingress })
        })
    })
}

/// Sets each missing host to `APP.DOMAIN`, or to `APP.ENV.DOMAIN` outside the default environment.
pub fn fill_in(
    components: &mut [Component],
    id: &AppId,
    domain: &Hostname,
) -> Result<(), InvalidName> {
    let ingresses = components.iter_mut().flat_map(|component| &mut component.ingresses);
    for ingress in ingresses.filter(|ingress| ingress.host.is_none()) {
        let host = if id.env.is_default() {
            format!("{}.{domain}", id.name)
        } else {
            format!("{}.{}.{domain}", id.name, id.env)
        };
        ingress.host = Some(host.parse()?);
    }
    Ok(())
}

/// An error for each host that is not under the tenant's domain.
pub fn foreign(
    components: &[Component],
    domain: &Hostname,
    origins: &SourceMap,
) -> Vec<Diagnostic> {
    let outside = routes(components).filter(|it| !it.host.base().is_within(domain));
    let refuse = |claim: HostRoute<'_>| {
        let detail = format!(
            "the host {} is outside the tenant's domain; use {domain} or a name under it",
            claim.host
        );
        claim.refuse(origins, detail)
    };
    outside.map(refuse).collect()
}

/// An error for each route that the app has twice, in components that `share_a_cluster`.
pub fn repeated(
    components: &[Component],
    share_a_cluster: impl Fn(&Component, &Component) -> bool,
    origins: &SourceMap,
) -> Vec<Diagnostic> {
    let repeats = routes(components).enumerate().filter_map(|(position, claim)| {
        let earlier = routes(components).take(position).find(|it| {
            it.is_same_route(&claim) && share_a_cluster(it.component, claim.component)
        })?;
        let detail = format!(
            "the component {} already serves this path of {}",
            earlier.component.name, claim.host
        );
        Some(claim.refuse(origins, detail))
    });
    repeats.collect()
}

/// An error for each route that one of the `others` has, or whose host another environment has.
pub fn taken<'a>(
    id: &AppId,
    components: &[Component],
    others: impl Iterator<Item = (&'a AppId, &'a [Component])>,
    origins: &SourceMap,
) -> Vec<Diagnostic> {
    let others = others.filter(|(owner, _)| *owner != id);
    let theirs: Vec<_> =
        others.flat_map(|(owner, parts)| routes(parts).map(move |it| (owner, it))).collect();
    let conflicts = routes(components).filter_map(|claim| {
        let detail = theirs.iter().find_map(|(owner, other)| claim.conflict(id, owner, other))?;
        Some(claim.refuse(origins, detail))
    });
    conflicts.collect()
}
