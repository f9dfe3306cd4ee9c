//! The page of API routes, from the OpenAPI document.

use serde_json::Value;

use crate::page::{Page, code, codes, escape};

const PREFIX: &str = "/api/v1";
const METHODS: [&str; 5] = ["get", "post", "put", "patch", "delete"];

/// Each heading, with the path segments that belong under it. A route's last such segment decides.
const SUBJECTS: &[(&str, &[&str])] = &[
    ("Apps", &["apps", "deployments"]),
    ("Revisions and rollouts", &["revisions", "diff", "promote", "rollback", "rollout"]),
    ("Instances", &["instances", "logs", "exec", "restart", "run", "scale"]),
    ("Secrets and certificates", &["secrets", "certificates"]),
    ("Resources and volumes", &["classes", "resources", "volumes"]),
    ("Git sources", &["sources", "hooks"]),
    ("Tenants", &["tenants"]),
    ("Keys and sign-in", &["keys", "whoami", "auth"]),
    ("Clusters", &["clusters", "fleet"]),
    ("Agents and their certificate authority", &["agents", "join-tokens", "authority"]),
    ("Events and the catalog", &["events", "catalog"]),
    ("Health and metrics", &["healthz", "readyz", "metrics"]),
];

pub fn check(document: &impl serde::Serialize) {
    let mut page = Page::new(
        "the OpenAPI document, which comes from the handlers in hub/src/api",
        "API routes",
        "This page lists the routes of the hub's HTTP API, each with the least role that may call \
         it. `nomadpaas-hub openapi` prints the OpenAPI document, which also describes the \
         parameters, bodies and responses.",
    );
    let document = serde_json::to_value(document).unwrap();
    let mut paths: Vec<_> = document["paths"].as_object().unwrap().iter().collect();
    paths.sort_by_key(|(path, _)| *path);
    for (heading, _) in SUBJECTS {
        let own = paths.iter().filter(|(path, _)| subject(path) == *heading);
        let rows = own.flat_map(|(path, item)| {
            METHODS.iter().filter_map(move |method| Some(row(method, path, item.get(method)?)))
        });
        page.heading(2, heading);
        page.table(["Route", "Least role", "Summary", "Query"], &rows.collect::<Vec<_>>());
    }
    page.check("api-routes.md");
}

fn subject(path: &str) -> &'static str {
    let having = |segment| SUBJECTS.iter().find(|(_, segments)| segments.contains(&segment));
    path.rsplit('/').find_map(having).unwrap_or_else(|| panic!("add {path} to `SUBJECTS`")).0
}

fn row(method: &str, path: &str, operation: &Value) -> [String; 4] {
    let route = format!("{} {path}", method.to_uppercase());
    let summary = operation["summary"].as_str().unwrap_or_else(|| panic!("{route} has no summary"));
    let role = if path.starts_with(PREFIX) {
        // The hub ends each description with a paragraph such as "Needs the role admin."
        let description = operation["description"].as_str().unwrap_or_default();
        let (_, need) = description.rsplit_once("Needs ").expect("the route says what it needs");
        need.trim_start_matches("the role ").trim_end_matches('.')
    } else {
        "none"
    };
    let parameters = operation["parameters"].as_array().into_iter().flatten();
    let query = parameters.filter(|it| it["in"] == "query").filter_map(|it| it["name"].as_str());
    [code(route), escape(role), escape(summary), codes(query)]
}
