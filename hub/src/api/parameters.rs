//! Describes, in the OpenAPI document, the parameters that many routes share. A parameter that has
//! a doc comment of its own keeps it.

use utoipa::openapi::RefOr;
use utoipa::openapi::path::{Operation, ParameterIn};

use super::PREFIX;

pub fn describe(operation: &mut Operation, path: &str) {
    let route = path.strip_prefix(PREFIX).unwrap_or(path);
    for parameter in operation.parameters.iter_mut().flatten() {
        let RefOr::T(parameter) = parameter else { continue };
        let shared = match parameter.parameter_in {
            ParameterIn::Path => in_path(&parameter.name, route),
            _ => in_query(&parameter.name, route),
        };
        parameter.description = parameter.description.take().or(shared.map(String::from));
    }
}

fn in_path(name: &str, route: &str) -> Option<&'static str> {
    Some(match name {
        "tenant" => "The tenant's name or id.",
        "app" => "The app's name.",
        "cluster" => "The cluster's name.",
        "class" => "The class's name.",
        "agent" => "The agent's id, or its node's name.",
        "revision" => "The revision's number.",
        "resource" => "The claim's name.",
        "path" => "The secret's path, such as `db` or `payments/stripe`.",
        "volume" => "The volume's name, as `APP--VOLUME`.",
        "id" => "The id at the end of the source's `webhookPath`.",
        "name" if route.contains("/keys/") => "The API key's name.",
        "name" if route.contains("/sources/") => "The source's name.",
        "name" if route.contains("/certificates/") => "The certificate's name.",
        _ => return None,
    })
}

fn in_query(name: &str, route: &str) -> Option<&'static str> {
    Some(match name {
        "env" if route.contains("{tenant}") => "The environment. Defaults to `default`.",
        "env" => "Return only items of this environment. Defaults to all environments.",
        "tenant" => "Return only items of this tenant.",
        "app" => "Return only items of this app.",
        "class" => "Return only claims of this class.",
        "cluster" => "Limit the request to this cluster.",
        "component" => "Limit the request to this component.",
        _ => return None,
    })
}
