//! Reads back what a managed service's [tags](super::tags) say of its routes.
//!
//! An instance keeps the tags of the job that started it. So they tell which routes it was made to
//! serve, even after a newer revision has given those routes to another service.

const ROUTERS: &str = "traefik.http.routers.";
const RULE: &str = ".rule=";
const STRIP: &str = "---strip.stripPrefix.";
const H2C: &str = ".loadBalancer.server.scheme=h2c";

/// How an instance expects the requests of one route.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Protocol {
    pub strip_prefix: bool,
    pub grpc: bool,
}

/// Whether the functions here need the tag. A reader may drop the others to save memory.
pub fn is_needed(tag: &str) -> bool {
    router(tag).is_some() || tag.contains(STRIP) || tag.ends_with(H2C)
}

/// The [rule](super::rule) of each route.
pub fn rules(tags: &[String]) -> impl Iterator<Item = &str> {
    tags.iter().filter_map(|tag| Some(router(tag)?.1))
}

/// `None` unless the tags have a route with this rule.
pub fn protocol(tags: &[String], rule: &str) -> Option<Protocol> {
    let (name, _) = tags.iter().filter_map(|tag| router(tag)).find(|it| it.1 == rule)?;
    let has = |field: &str| tags.iter().any(|tag| tag.contains(&format!(".{name}{field}")));
    Some(Protocol { strip_prefix: has(STRIP), grpc: has(H2C) })
}

/// A router's name and rule. The router that redirects a route to HTTPS repeats the rule.
fn router(tag: &str) -> Option<(&str, &str)> {
    tag.strip_prefix(ROUTERS)?.split_once(RULE).filter(|(name, _)| !name.ends_with("---plain"))
}
