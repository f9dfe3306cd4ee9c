//! Who is in the mesh, and who may call whom, from the intents alone.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::model::app::{Grant, Mesh};
use nomadpaas_shared::model::intent::{AppIntent, ObjectKey};
use nomadpaas_shared::names::{AppId, EnvId};
use nomadpaas_shared::translate;

use crate::clients::consul::Action;
use crate::model::intents::Intents;
use crate::model::mesh::EDGE;

/// The source that stands for every other. Consul has no wildcard for part of a name.
pub const ANYONE: &str = "*";

/// The source and destination of one intention.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub destination: String,
    pub source: String,
}

pub type Rules = BTreeMap<Call, Action>;

/// A component that is in Consul's service mesh.
pub struct Member<'a> {
    pub app: &'a AppId,
    pub service: String,
    mesh: &'a Mesh,
    /// The apps that let this member's tenant call them, but meant a deleted tenant of that name.
    void_grants: Option<&'a BTreeSet<AppId>>,
}

impl Member<'_> {
    fn admits(&self, caller: &Member<'_>) -> bool {
        let is_void = caller.void_grants.is_some_and(|apps| apps.contains(self.app));
        let caller = caller.app;
        let is_granted = |Grant { tenant, env, app }: &Grant| {
            *tenant == caller.tenant
                && *env.as_ref().unwrap_or(&self.app.env) == caller.env
                && app.as_ref().is_none_or(|app| *app == caller.name)
        };
        (&self.app.tenant, &self.app.env) == (&caller.tenant, &caller.env)
            || !is_void && self.mesh.allow.iter().any(is_granted)
    }
}

pub fn of_app(app: &AppIntent) -> impl Iterator<Item = Member<'_>> {
    app.components.iter().filter_map(|component| {
        let mesh = component.mesh.as_ref()?;
        let service = app.id.service(&component.name, None).to_string();
        Some(Member { app: &app.id, service, mesh, void_grants: None })
    })
}

pub fn all(intents: &Intents) -> Vec<Member<'_>> {
    let members = intents.running_apps().flat_map(of_app).map(|member| {
        let lineage = intents.tenant(&member.app.tenant).and_then(|it| it.lineage.as_ref());
        Member { void_grants: lineage.map(|it| &it.void_grants), ..member }
    });
    members.collect()
}

/// Each destination has its own denial, so the cluster's default does not matter.
pub fn rules(members: &[Member<'_>]) -> Rules {
    let mut rules = Rules::new();
    for member in members {
        let callers = members.iter().filter(|it| member.admits(it)).map(|it| &*it.service);
        let allowed = callers.chain([EDGE]).map(|source| (source, Action::Allow));
        rules.extend(allowed.chain([(ANYONE, Action::Deny)]).map(|(source, action)| {
            (Call { destination: member.service.clone(), source: source.to_owned() }, action)
        }));
    }
    rules
}

/// The services of other environments that `env`'s tokens must be able to read. A sidecar cannot
/// call what it cannot find.
pub fn discoverable(intents: &Intents, env: &EnvId) -> BTreeSet<String> {
    let granted = granted(intents).into_iter().filter(|(grantee, _)| grantee == env);
    granted.flat_map(|(_, service)| [translate::sidecar_of(&service), service]).collect()
}

/// The tenants for which [`discoverable`] has changed, so that their policies must be rewritten.
pub fn changed_grantees(old: &Intents, new: &Intents) -> Vec<ObjectKey> {
    let (old, new) = (granted(old), granted(new));
    old.symmetric_difference(&new).map(|(env, _)| ObjectKey::Tenant(env.tenant.clone())).collect()
}

/// Pairs of an environment and a service of another environment that it may call.
fn granted(intents: &Intents) -> BTreeSet<(EnvId, String)> {
    let (members, mut granted) = (all(intents), BTreeSet::new());
    for host in members.iter().filter(|it| !it.mesh.allow.is_empty()) {
        let callers = members.iter().filter(|it| host.admits(it)).map(|it| it.app.env_id());
        let guests = callers.filter(|env| *env != host.app.env_id());
        granted.extend(guests.map(|env| (env, host.service.clone())));
    }
    granted
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::model::intent::Body;

    use super::*;
    use crate::model::fixtures::{app, intents, shop, sign, tenant};

    #[test]
    fn a_grant_is_for_the_environment_of_the_same_name_unless_it_names_one() {
        let allow = r#"{"allow": [{"tenant": "b", "app": "x"}, {"tenant": "c", "env": "test"}]}"#;
        let (app, mesh) = ("a/prod/store".parse().unwrap(), serde_json::from_str(allow).unwrap());
        let store = Member { app: &app, service: String::new(), mesh: &mesh, void_grants: None };
        let void = [app.clone()].into();
        for (caller, is_admitted) in [
            ("a/prod/other", true),
            ("a/test/store", false),
            ("b/prod/x", true),
            ("b/prod/y", false),
            ("b/test/x", false),
            ("c/test/any", true),
            ("c/prod/any", false),
            ("d/prod/x", false),
        ] {
            let id: AppId = caller.parse().unwrap();
            let member =
                |void_grants| Member { app: &id, service: String::new(), mesh: &mesh, void_grants };
            assert_eq!(store.admits(&member(None)), is_admitted, "{caller}");
            // The next tenant of a name gets none of the grants to it.
            assert_eq!(store.admits(&member(Some(&void))), caller == "a/prod/other", "{caller}");
        }
    }

    #[test]
    fn a_granted_service_can_be_found_once_the_grantee_has_a_caller() {
        let web = "{name: web, type: worker, properties: {image: 'a:1'}, \
                   traits: [{type: mesh, properties: {allow: [{tenant: acme, env: test}]}}]}";
        let Body::App(mut caller) = app(3, web).body.clone() else { unreachable!() };
        caller.id = "acme/test/caller".parse().unwrap();
        let (own, test) = (shop().env_id(), caller.id.env_id());
        let before = intents([tenant(1, None), app(2, web)]);
        let after = intents([tenant(1, None), app(2, web), sign(3, None, Body::App(caller))]);

        assert!(discoverable(&before, &test).is_empty() && discoverable(&after, &own).is_empty());
        assert_eq!(
            Vec::from_iter(discoverable(&after, &test)),
            ["acme--default--shop--web", "acme--default--shop--web-sidecar-proxy"]
        );
        assert_eq!(changed_grantees(&before, &after), [ObjectKey::Tenant(own.tenant)]);
    }
}
