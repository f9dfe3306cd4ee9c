//! What an agent's tokens must allow. `setup` grants these lists, and `doctor` checks them.

use nomadpaas_shared::names::ClusterName;

use crate::clients::consul::Permission;
use crate::model::mesh::EDGE;
use crate::model::names::STATE_PREFIX;

/// A made-up name, used to test whether a token has a right on a whole prefix.
const ANY: &str = "nomadpaas-doctor";

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Role {
    /// May become the writer: the one agent that makes changes in Nomad and Consul
    Writer,
    /// Only looks after its own node's routes and firewall
    Reader,
}

/// A rule of a policy, and how to find out whether a token has it.
pub struct Right<Probe> {
    pub rule: String,
    /// What the right is for, worded to follow "the right to".
    pub purpose: &'static str,
    pub probe: Probe,
}

pub fn policy<Probe>(rights: &[Right<Probe>]) -> String {
    let lines = rights.iter().map(|it| format!("# To {}.\n{}", it.purpose, it.rule));
    lines.collect::<Vec<_>>().join("\n")
}

/// A reader's rights in Nomad, each with the API paths that test it. A writer has a management
/// token instead, since no policy can allow creating a namespace.
pub fn nomad_reader() -> Vec<Right<&'static [&'static str]>> {
    let right = |rule: &str, purpose, probe| Right { rule: rule.to_owned(), purpose, probe };
    vec![
        right(r#"node { policy = "read" }"#, "know the nodes' addresses", &["nodes"][..]),
        right(r#"agent { policy = "read" }"#, "learn about its own node", &["agent/self"]),
        right(
            r#"namespace "*" { capabilities = ["list-jobs", "read-job"] }"#,
            "tell the edge and the firewall whose each allocation is",
            &["jobs", "allocations"],
        ),
    ]
}

pub fn consul(role: Role, cluster: &ClusterName, has_namespaces: bool) -> Vec<Right<Permission>> {
    let store = format!("nomadpaas/{cluster}/");
    let mut rights = vec![
        under("node", "", "read", "route to the nodes"),
        Right {
            rule: format!(r#"service "{EDGE}" {{ policy = "write" }}"#),
            purpose: "get the edge's certificate for the mesh",
            probe: Permission::new("service", EDGE, "write"),
        },
    ];
    if role == Role::Reader {
        rights.extend([
            under("service", "", "read", "route to the services"),
            under("key", &store, "list", "catch up with the cluster without the hub"),
            under("key", &format!("{store}site/"), "write", "hold and override apps from its node"),
            under(
                "key",
                &format!("{store}nodes/"),
                "write",
                "close its node's addresses to tenants",
            ),
        ]);
        return rights;
    }
    rights.extend([
        under("service", "", "write", "route to services, and remove a deleted tenant's"),
        Right {
            rule: r#"service_prefix "" { policy = "write" intentions = "write" }"#.to_owned(),
            purpose: "say who may call whom in the mesh",
            probe: Permission::new("intention", ANY, "write"),
        },
        under("key", &store, "write", "record what it applied"),
        under("key", "nomadpaas-tenants/", "write", "remove a deleted tenant's keys"),
        under("key", STATE_PREFIX, "write", "read OpenTofu's outputs, and remove its state"),
        under("session", "", "write", "hold the writer's lock"),
        whole("acl", "give each environment its policy, role and token"),
    ]);
    rights.extend(has_namespaces.then(|| whole("operator", "give each environment a namespace")));
    rights
}

fn under(
    resource: &'static str,
    prefix: &str,
    access: &'static str,
    purpose: &'static str,
) -> Right<Permission> {
    Right {
        rule: format!(r#"{resource}_prefix "{prefix}" {{ policy = "{access}" }}"#),
        purpose,
        probe: Permission::new(resource, &format!("{prefix}{ANY}"), access),
    }
}

fn whole(resource: &'static str, purpose: &'static str) -> Right<Permission> {
    let rule = format!(r#"{resource} = "write""#);
    Right { rule, purpose, probe: Permission::new(resource, "", "write") }
}
