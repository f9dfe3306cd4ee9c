//! Puts the agent's part into a Caddy configuration, and leaves the rest as it is.

use anyhow::Context;
use serde_json::{Map, Value};

/// The `@id` of the agent's one route in each server starts with this, and its certificates have
/// it as a tag.
pub const MARK: &str = "nomadpaas";

/// The packaged configuration, from which a server that Caddy lacks is copied.
const RECOMMENDED: &str = include_str!("../../../../../packaging/caddy/caddy.json");

pub const SERVERS: [&str; 2] = ["web", "websecure"];

/// Puts one of `routes` first in each of the [`SERVERS`], and replaces the agent's certificates.
pub fn merge(
    config: &mut Value,
    routes: [Value; 2],
    certificates: Vec<Value>,
) -> anyhow::Result<()> {
    let recommended: Value = serde_json::from_str(RECOMMENDED)?;
    for (name, route) in SERVERS.into_iter().zip(routes) {
        let server = descend(config, &["apps", "http", "servers", name])?;
        if server.is_null() {
            server.clone_from(&recommended["apps"]["http"]["servers"][name]);
        }
        let is_ours = |it: &Value| it["@id"] == route["@id"];
        let theirs =
            take_list(descend(server, &["routes"])?).filter(|it| !is_ours(it)).collect::<Vec<_>>();
        server["routes"] = [route].into_iter().chain(theirs).collect();
    }

    if !certificates.is_empty() || config.pointer("/apps/tls/certificates/load_pem").is_some() {
        let loaded = descend(config, &["apps", "tls", "certificates", "load_pem"])?;
        *loaded =
            take_list(loaded).filter(|it| it["tags"][0] != MARK).chain(certificates).collect();
    }
    Ok(())
}

/// Removes the certificate that Caddy's `error` names. Returns false if it is not the agent's.
pub fn drop_rejected_certificate(config: &mut Value, error: &str) -> bool {
    let rejected =
        error.split_once("PEM pair ").and_then(|(_, rest)| rest.split(':').next()?.parse().ok());
    let loaded =
        config.pointer_mut("/apps/tls/certificates/load_pem").and_then(Value::as_array_mut);
    let is_ours = |(loaded, index): &(&mut Vec<Value>, usize)| {
        loaded.get(*index).is_some_and(|it| it["tags"][0] == MARK)
    };
    loaded.zip(rejected).filter(is_ours).map(|(loaded, index)| loaded.remove(index)).is_some()
}

/// Returns the value at `path`, creating any missing objects on the way, like `mkdir -p`.
fn descend<'a>(value: &'a mut Value, path: &[&str]) -> anyhow::Result<&'a mut Value> {
    path.iter().try_fold(value, |value, key| {
        if value.is_null() {
            *value = Map::new().into();
        }
        let object = value
            .as_object_mut()
            .with_context(|| format!("Caddy's configuration has no place for {key}"))?;
        Ok(object.entry(*key).or_insert(Value::Null))
    })
}

fn take_list(value: &mut Value) -> impl Iterator<Item = Value> + use<> {
    value.as_array_mut().map(std::mem::take).unwrap_or_default().into_iter()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merged(mut config: Value, version: u32) -> Value {
        let routes = SERVERS.map(|id| json!({"@id": id, "group": version}));
        merge(&mut config, routes, vec![json!({"key": version, "tags": [MARK]})]).unwrap();
        config
    }

    #[test]
    fn a_caddy_with_no_configuration_gets_the_recommended_servers() {
        let config = merged(Value::Null, 1);
        let server = &config["apps"]["http"]["servers"]["websecure"];
        assert_eq!(
            (&server["listen"][0], &server["automatic_https"]["disable"]),
            (&json!(":443"), &json!(true))
        );
        assert_eq!(server["routes"][1]["handle"][0]["status_code"], 404);
    }

    #[test]
    fn a_certificate_that_caddy_blames_is_dropped_only_if_it_is_the_agents() {
        let mut config = merged(json!({"apps": {"tls": {"certificates": {"load_pem": [{}]}}}}), 1);
        let errors = ["other", "PEM pair 0: bad", "PEM pair 1: bad", "PEM pair 1: bad"];
        assert_eq!(
            errors.map(|it| drop_rejected_certificate(&mut config, it)),
            [false, false, true, false]
        );
    }

    #[test]
    fn only_the_agents_own_part_is_replaced() {
        let theirs = json!({"logging": {}, "apps": {
            "http": {"servers": {"web": {"listen": [":81"], "routes": [{"@id": "blog"}]}}},
            "tls": {"certificates": {"load_pem": [{"key": "theirs"}]}},
        }});
        let config = merged(merged(theirs.clone(), 1), 2);
        assert_eq!(config, merged(theirs, 2));
        let web =
            json!({"listen": [":81"], "routes": [{"@id": "web", "group": 2}, {"@id": "blog"}]});
        assert_eq!(config["apps"]["http"]["servers"]["web"], web);
        assert_eq!(config["apps"]["tls"]["certificates"]["load_pem"][0]["key"], "theirs");
    }
}
