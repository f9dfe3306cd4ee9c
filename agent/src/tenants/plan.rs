//! What an environment has in Nomad and Consul, and the steps to give it that.

use nomadpaas_shared::names::EnvId;
use uuid::Uuid;

use crate::clients::consul::{Link, Policy, Token};
use crate::clients::nomad::Namespace;

/// In a namespace's `Meta`: the id of the tenant that it was made for.
const OWNER_KEY: &str = "nomadpaas_tenant";

pub struct Wanted {
    pub namespace: Namespace,
    pub policy: Policy,
    pub token: Token,
}

#[derive(Debug, Clone)]
pub struct Seen {
    pub namespace: Option<Namespace>,
    /// `None` where Consul has no ACLs.
    pub access: Option<Access>,
}

#[derive(Debug, Clone, Default)]
pub struct Access {
    pub policy: Option<Policy>,
    pub token: Option<Token>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    CreateNamespace(Namespace),
    SavePolicy(Policy),
    CreateToken(Token),
    UpdateToken(Token),
}

impl Wanted {
    pub fn new(env: &EnvId, tenant: Uuid) -> Self {
        let name = env.namespace().to_string();
        let description = format!("NomadPaaS environment {env} of the tenant {tenant}");
        // Names hold only letters, digits and hyphens, so they are plain text in HCL. Consul hides
        // a service from a token that cannot read its node.
        let rules = format!(
            "service_prefix \"{}\" {{ policy = \"write\" }}\n\
             key_prefix \"{}\" {{ policy = \"write\" }}\n\
             node_prefix \"\" {{ policy = \"read\" }}\n",
            env.service_prefix(),
            env.key_prefix(),
        );
        Self {
            namespace: Namespace {
                name: name.clone(),
                description: description.clone(),
                meta: [(OWNER_KEY.to_owned(), tenant.to_string())].into(),
            },
            policy: Policy {
                id: None,
                name: name.clone(),
                description: description.clone(),
                rules,
            },
            token: Token {
                // Derived, so that every writer finds the same token and none makes a second.
                accessor_id: Uuid::new_v5(&tenant, env.env.as_str().as_bytes()).to_string(),
                description,
                policies: vec![Link { name }],
                roles: Vec::new(),
            },
        }
    }

    /// What has this environment's name but was made by someone else.
    pub fn obstacle(&self, seen: &Seen) -> Option<String> {
        let owner = |namespace: &Namespace| namespace.meta.get(OWNER_KEY).cloned();
        let policy = seen.access.as_ref().and_then(|access| access.policy.as_ref());
        let kind = if seen.namespace.as_ref().is_some_and(|it| owner(it) != owner(&self.namespace))
        {
            "Nomad namespace"
        } else if policy.is_some_and(|it| it.description != self.policy.description) {
            "Consul policy"
        } else {
            return None;
        };
        Some(format!(
            "the {kind} {} was not made for this tenant; remove it first",
            self.namespace.name
        ))
    }

    /// A namespace that exists is left as it is: an operator may have given it a quota or a pool.
    pub fn plan(self, seen: Seen) -> Vec<Step> {
        let mut steps = Vec::new();
        if seen.namespace.is_none() {
            steps.push(Step::CreateNamespace(self.namespace));
        }
        let Some(access) = seen.access else { return steps };
        let policy =
            Policy { id: access.policy.as_ref().and_then(|it| it.id.clone()), ..self.policy };
        if access.policy.as_ref() != Some(&policy) {
            steps.push(Step::SavePolicy(policy));
        }
        match access.token {
            None => steps.push(Step::CreateToken(self.token)),
            Some(token) if token != self.token => steps.push(Step::UpdateToken(self.token)),
            Some(_) => {}
        }
        steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::shop;

    fn wanted(tenant: u128) -> Wanted {
        Wanted::new(&shop().env_id(), Uuid::from_u128(tenant))
    }

    fn provisioned() -> (Namespace, Policy, Token) {
        let Wanted { namespace, policy, token } = wanted(1);
        (namespace, Policy { id: Some("id".into()), ..policy }, token)
    }

    fn seen((namespace, policy, token): (Namespace, Policy, Token)) -> Seen {
        Seen {
            namespace: Some(namespace),
            access: Some(Access { policy: Some(policy), token: Some(token) }),
        }
    }

    #[test]
    fn a_second_round_changes_nothing() {
        assert_eq!(
            wanted(1).plan(Seen { namespace: None, access: Some(Access::default()) }).len(),
            3
        );
        assert_eq!(wanted(1).plan(seen(provisioned())), []);
    }

    #[test]
    fn widened_rights_are_narrowed_again_in_place() {
        let (namespace, policy, token) = provisioned();
        let wide_policy = Policy { rules: "acl = \"write\"".into(), ..policy.clone() };
        let wide_token = Token { roles: vec![Link { name: "admin".into() }], ..token.clone() };
        let steps = wanted(1).plan(seen((namespace, wide_policy, wide_token)));
        assert_eq!(steps, [Step::SavePolicy(policy), Step::UpdateToken(token)]);
    }

    #[test]
    fn a_consul_without_acls_gets_no_policy() {
        let steps = wanted(1).plan(Seen { namespace: None, access: None });
        assert!(matches!(steps[..], [Step::CreateNamespace(_)]));
    }

    #[test]
    fn what_an_earlier_tenant_of_the_name_left_is_not_inherited() {
        assert_eq!(wanted(1).obstacle(&seen(provisioned())), None);
        assert!(
            wanted(2).obstacle(&seen(provisioned())).unwrap().contains("namespace tenant-acme")
        );
    }
}
