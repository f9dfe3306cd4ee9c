//! Who may call which route. Whatever is not in the table is for admins.

use axum::http::Method;
use nomadpaas_shared::api::access::Role::{self, Admin, Deployer, Operator, Owner, Viewer};

use crate::model::{Caller, Refusal, Result, World};

#[derive(Debug, Clone, Copy, PartialEq, Eq, derive_more::Display)]
pub enum Requirement {
    /// Any caller. The handler shows each what it may see.
    #[display("a key or a token")]
    Credential,
    /// Any caller but a planner, who would take an empty list to mean that nothing is there.
    #[display("the role viewer in some tenant")]
    Listing,
    /// At least this role in the path's tenant.
    #[display("the role {_0} in that tenant")]
    Tenant(Role),
    /// The role deployer in the path's tenant, or for a dry run the role planner.
    #[display("the role deployer in that tenant, or planner for a dry run")]
    Deploy,
    /// At least this role across the fleet.
    #[display("the role {_0}{}", if *_0 == Admin { "" } else { " across the fleet" })]
    Fleet(Role),
}

/// What an owner may patch of its tenant. The rest, such as quotas and the domain, is for admins.
pub const OWNERS_SETTINGS: [&str; 3] = ["rateLimit", "securityHeaders", "circuitBreaker"];

impl Requirement {
    /// `route` is a path template under `/api/v1`.
    #[expect(clippy::match_same_arms, reason = "it is a table, with a row for each route")]
    pub fn of(method: &Method, route: &str) -> Self {
        let method = if method == Method::HEAD { "GET" } else { method.as_str() };
        match (method, route) {
            ("GET", "/whoami") => Self::Credential,
            ("GET", "/tenants" | "/apps" | "/events" | "/resources") => Self::Listing,
            ("GET", "/catalog" | "/catalog/backstage.yaml") => Self::Listing,
            // A cluster's problems may name any tenant.
            ("GET", "/fleet" | "/clusters" | "/clusters/{cluster}") => Self::Fleet(Viewer),
            ("GET", "/fleet/summary") => Self::Fleet(Viewer),

            ("GET", "/tenants/{tenant}") => Self::Tenant(Viewer),
            ("PATCH", "/tenants/{tenant}") => Self::Tenant(Owner),

            ("GET", "/tenants/{tenant}/apps") => Self::Tenant(Viewer),
            ("POST", "/tenants/{tenant}/apps") => Self::Deploy,
            ("POST", "/tenants/{tenant}/deployments") => Self::Deploy,
            ("GET", "/tenants/{tenant}/apps/{app}") => Self::Tenant(Viewer),
            ("GET", "/tenants/{tenant}/apps/{app}/clusters") => Self::Tenant(Viewer),
            ("GET", "/tenants/{tenant}/apps/{app}/placement") => Self::Tenant(Viewer),
            ("DELETE", "/tenants/{tenant}/apps/{app}") => Self::Tenant(Deployer),
            ("POST", "/tenants/{tenant}/apps/{app}/promote") => Self::Tenant(Deployer),
            ("GET", "/tenants/{tenant}/apps/{app}/revisions") => Self::Tenant(Viewer),
            ("GET", "/tenants/{tenant}/apps/{app}/revisions/{revision}") => Self::Tenant(Viewer),
            ("GET", "/tenants/{tenant}/apps/{app}/diff") => Self::Tenant(Viewer),
            ("POST", "/tenants/{tenant}/apps/{app}/rollback") => Self::Tenant(Deployer),
            ("POST", "/tenants/{tenant}/apps/{app}/rollout/pause") => Self::Tenant(Deployer),
            ("POST", "/tenants/{tenant}/apps/{app}/rollout/resume") => Self::Tenant(Deployer),
            ("POST", "/tenants/{tenant}/apps/{app}/rollout/abort") => Self::Tenant(Deployer),
            ("POST", "/clusters/{cluster}/rollbacks/{tenant}/{app}/retry") => {
                Self::Tenant(Deployer)
            }

            ("GET", "/clusters/{cluster}/nodes") => Self::Fleet(Viewer),
            ("GET", "/clusters/{cluster}/jobs") => Self::Fleet(Viewer),
            ("GET", "/clusters/{cluster}/allocations") => Self::Fleet(Viewer),
            ("GET", "/tenants/{tenant}/apps/{app}/instances") => Self::Tenant(Viewer),
            ("GET", "/tenants/{tenant}/apps/{app}/logs") => Self::Tenant(Viewer),
            ("POST", "/tenants/{tenant}/apps/{app}/restart") => Self::Tenant(Deployer),
            ("POST", "/tenants/{tenant}/apps/{app}/scale") => Self::Tenant(Deployer),
            ("POST", "/tenants/{tenant}/apps/{app}/run") => Self::Tenant(Deployer),
            ("GET", "/tenants/{tenant}/apps/{app}/exec") => Self::Tenant(Operator),

            ("GET", "/tenants/{tenant}/apps/{app}/components") => Self::Tenant(Viewer),

            ("GET", "/classes" | "/classes/{class}") => Self::Credential,
            ("GET", "/tenants/{tenant}/resources") => Self::Tenant(Viewer),
            ("POST", "/tenants/{tenant}/resources") => Self::Deploy,
            ("GET", "/tenants/{tenant}/resources/{resource}") => Self::Tenant(Viewer),
            ("DELETE", "/tenants/{tenant}/resources/{resource}") => Self::Tenant(Deployer),

            ("GET", "/tenants/{tenant}/volumes") => Self::Tenant(Viewer),
            ("DELETE", "/tenants/{tenant}/volumes/{volume}") => Self::Tenant(Deployer),
            ("GET", "/tenants/{tenant}/secrets") => Self::Tenant(Viewer),
            ("GET", "/tenants/{tenant}/secrets/{path}") => Self::Tenant(Viewer),
            ("PUT" | "DELETE", "/tenants/{tenant}/secrets/{path}") => Self::Tenant(Deployer),
            ("PATCH", "/tenants/{tenant}/secrets/{path}") => Self::Tenant(Deployer),

            ("GET", "/tenants/{tenant}/certificates") => Self::Tenant(Viewer),
            ("GET", "/tenants/{tenant}/certificates/{name}") => Self::Tenant(Viewer),
            ("PUT" | "DELETE", "/tenants/{tenant}/certificates/{name}") => Self::Tenant(Owner),

            ("GET", "/tenants/{tenant}/consul-token") => Self::Tenant(Owner),
            ("POST", "/tenants/{tenant}/consul-token/rotate") => Self::Tenant(Owner),

            ("GET" | "POST", "/tenants/{tenant}/keys") => Self::Tenant(Owner),
            ("DELETE", "/tenants/{tenant}/keys/{name}") => Self::Tenant(Owner),

            ("GET", "/tenants/{tenant}/sources") => Self::Tenant(Viewer),
            ("POST", "/tenants/{tenant}/sources") => Self::Tenant(Owner),
            ("GET", "/tenants/{tenant}/sources/{name}") => Self::Tenant(Viewer),
            ("PATCH" | "DELETE", "/tenants/{tenant}/sources/{name}") => Self::Tenant(Owner),
            ("POST", "/tenants/{tenant}/sources/{name}/sync") => Self::Tenant(Deployer),
            ("GET", "/sources" | "/sources/{name}") => Self::Fleet(Viewer),

            _ => Self::Fleet(Admin),
        }
    }

    /// The refusal is the same whether or not `tenant` exists.
    pub fn check(self, caller: &Caller, world: &World, tenant: Option<&str>) -> Result<()> {
        let (role, scope) = match self {
            Self::Credential => return Ok(()),
            Self::Listing if !caller.is_only_planner() => return Ok(()),
            Self::Listing => (Viewer, None),
            Self::Tenant(role) => (role, tenant.and_then(|tenant| world.tenant(tenant).ok())),
            Self::Deploy => (Deployer, tenant.and_then(|tenant| world.tenant(tenant).ok())),
            Self::Fleet(role) => (role, None),
        };
        if caller.role_in(scope.map(|record| record.tenant.id)) >= Some(role) {
            return Ok(());
        }
        Err(Refusal::Forbidden.because(format!(
            "this needs {self}, which {} lacks; `nomadpaas whoami` shows your roles",
            caller.name
        )))
    }
}
