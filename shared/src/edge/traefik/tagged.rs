//! Reads back what a managed service's [tags](super::tags) say of its routes.
//!
//! An instance keeps the tags of the job that started it. So they tell which routes it was made to
//! serve, even after a newer revision has given those routes to another service.

const ROUTERS: &str = "traefik.http.routers.";
const RULE: &str = ".rule=";
const STRIP: &str = "---strip.stripPrefix.";
const H2C: &str = ".loadBalancer.server.scheme=h2c";
const HEALTH_PATH: &str = ".loadBalancer.healthCheck.path=";

/// How an instance expects to receive the requests of one route.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Protocol<'a> {
    pub strip_prefix: bool,
    pub grpc: bool,
    /// Where the proxy may check its health.
    pub health_path: Option<&'a str>,
}

/// Whether the functions here need the tag. A reader may drop the others to save memory.
pub fn is_needed(tag: &str) -> bool {
    router(tag).is_some() || tag.contains(STRIP) || tag.ends_with(H2C) || tag.contains(HEALTH_PATH)
}

/// The [rule](super::rule) and the [`Protocol`] of each route in `tags`.
pub fn routes(tags: &[String]) -> impl Iterator<Item = (&str, Protocol<'_>)> {
    tags.iter().filter_map(|tag| router(tag)).map(|(name, rule)| {
        let value = |field| {
            let mut parts = tags.iter().filter_map(|tag| tag.split_once(field));
            parts.find(|it| it.0.ends_with(name)).map(|it| it.1)
        };
        let (strip_prefix, grpc) = (value(STRIP).is_some(), value(H2C).is_some());
        (rule, Protocol { strip_prefix, grpc, health_path: value(HEALTH_PATH) })
    })
}

pub fn rules(tags: &[String]) -> impl Iterator<Item = &str> {
    routes(tags).map(|(rule, _)| rule)
}

/// Parses a router's name and rule. Skips HTTPS redirects, which repeat their route's rule.
fn router(tag: &str) -> Option<(&str, &str)> {
    tag.strip_prefix(ROUTERS)?.split_once(RULE).filter(|(name, _)| !name.ends_with("---plain"))
}
