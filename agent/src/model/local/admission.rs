//! What an override must pass: the hub's rules for a deploy, as far as one cluster can apply them.

use std::collections::BTreeSet;

use nomadpaas_shared::encryption::EncryptionKey;
use nomadpaas_shared::hosts;
use nomadpaas_shared::model::app::{Application, Component};
use nomadpaas_shared::model::encrypted::EncryptedSecret;
use nomadpaas_shared::model::intent::{Body, ObjectKey};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::{AppId, ClusterName, SecretId, SecretPath};
use nomadpaas_shared::oam::{
    Diagnostic, Diagnostics, InlineSecrets, Location, Manifest, SourceMap,
};
use secrecy::ExposeSecret;

use crate::model::intents::Intents;
use crate::model::settings::Policy;

pub struct Admission<'a> {
    pub cluster: &'a ClusterName,
    pub policy: &'a Policy,
    pub key: &'a EncryptionKey,
    pub intents: &'a Intents,
    pub tenant: &'a Tenant,
    pub app: &'a AppId,
}

impl Admission<'_> {
    /// Checks the file, and returns its components for this cluster as the hub would send them.
    pub fn admit(&self, manifest: &Manifest) -> Result<Vec<Component>, Diagnostics> {
        let Manifest { app: spec, origins, secrets, .. } = manifest.in_env(&self.app.env);
        let mut details = Vec::new();
        let mut components = self.select_components(spec).unwrap_or_else(|detail| {
            details.push(detail);
            Vec::new()
        });
        if let Err(error) = hosts::fill_in(&mut components, self.app, &self.tenant.domain) {
            details.push(format!("give the ingress a host: {error}"));
        }
        details.extend(self.changed_secrets(secrets));

        let whole = |detail| Diagnostic { location: Location::default(), detail };
        let mut errors: Vec<_> = details.into_iter().map(whole).collect();
        errors.extend(self.check(&components, origins).err().into_iter().flat_map(|it| it.errors));
        into_result(errors).map(|()| components)
    }

    /// Whether `components` may run here now.
    pub fn check(&self, components: &[Component], origins: &SourceMap) -> Result<(), Diagnostics> {
        // A route that the hub gave to an app stays taken while an override replaces that app.
        let wanted = self.intents.in_effect.values().chain(self.intents.waiting.values());
        let wanted = wanted.filter_map(|intent| match &intent.body {
            Body::App(app) => Some(app),
            _ => None,
        });
        let others = (self.intents.running_apps().chain(wanted))
            .filter(|app| app.id.tenant == self.app.tenant)
            .map(|app| (&app.id, &app.components[..]));

        let mut errors = hosts::foreign(components, &self.tenant.domain, origins);
        errors.extend(hosts::repeated(components, |_, _| true, origins));
        errors.extend(hosts::taken(self.app, components, others, origins));
        for component in components {
            let mut absent = component.depends_on.iter();
            let absent = absent.find(|name| components.iter().all(|it| it.name != **name));
            let missing = absent.map(|it| {
                format!(
                    "the component depends on {it}, which the file does not deploy to this cluster"
                )
            });
            let details = missing.into_iter().chain(self.policy.violation(component));
            let location = origins.component(&component.name);
            errors.extend(details.map(|detail| Diagnostic { location: location.clone(), detail }));
        }
        into_result(errors)
    }

    /// Picks the components that the workflow deploys to this cluster. A cluster does not know its
    /// labels, so a step that selects by label, or leaves the choice to the hub, is taken to mean
    /// this cluster.
    fn select_components(&self, spec: &Application) -> Result<Vec<Component>, String> {
        let (delivery, cluster) = (&spec.delivery, self.cluster);
        let steps = delivery.deploys().filter(|step| {
            let mut topologies = delivery.topologies_of(step);
            delivery.leaves_choice(step)
                || topologies.any(|it| it.selector.is_some() || it.clusters.contains(cluster))
        });
        let steps: Vec<_> = steps.collect();
        let mut variants: BTreeSet<_> = steps.iter().map(|step| step.variant).collect();
        let variant = variants.pop_first();
        if !variants.is_empty() {
            return Err(format!(
                "workflow steps with different overrides may deploy to {cluster}, and the agent \
                 cannot tell which applies; keep only the step for this cluster"
            ));
        }
        let is_here = |component: &&Component| match &component.target_clusters {
            targets if targets.is_empty() => {
                steps.iter().flat_map(|it| spec.deployed_by(it)).any(|it| it.name == component.name)
            }
            targets => targets.contains(cluster),
        };
        let all = spec.components_of(variant.unwrap_or_else(|| delivery.common_variant()));
        let components: Vec<_> = all.iter().filter(is_here).cloned().collect();
        if components.is_empty() {
            return Err(format!(
                "the file deploys no component to the cluster {cluster}; check its placement"
            ));
        }
        Ok(components)
    }

    /// An error for each secret that the file would change. Other apps may read a secret too, so
    /// only the hub sets one.
    fn changed_secrets(&self, inline: &InlineSecrets) -> Vec<String> {
        let changed = inline.iter().filter(|(path, given)| {
            let stored = self.secret(path).and_then(|encrypted| encrypted.decrypt(self.key));
            stored.is_none_or(|stored| {
                given.iter().any(|(key, value)| {
                    stored.data.get(key).map(String::as_str) != Some(value.expose_secret())
                })
            })
        });
        let refuse = |(path, _)| {
            format!(
                "the file changes the secret {path}, which only the hub can do; remove the new \
                 values from the file"
            )
        };
        changed.map(refuse).collect()
    }

    fn secret(&self, path: &SecretPath) -> Option<&EncryptedSecret> {
        let key = ObjectKey::Secret(SecretId { env: self.app.env_id(), path: path.clone() });
        match &self.intents.in_effect.get(&key)?.body {
            Body::Secret(encrypted) => Some(encrypted),
            _ => None,
        }
    }
}

fn into_result(errors: Vec<Diagnostic>) -> Result<(), Diagnostics> {
    if errors.is_empty() { Ok(()) } else { Err(Diagnostics { errors, warnings: Vec::new() }) }
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::model::app::Driver;
    use nomadpaas_shared::oam;

    use super::*;
    use crate::model::fixtures::{app, intents, tenant};

    fn web(rest: &str, traits: &str) -> String {
        format!(
            "{{name: web, type: webservice, {rest} properties: {{image: 'a:1', ports: [{{port: 80}}]}}, \
             traits: [{traits}]}}"
        )
    }

    fn ingress(host: &str) -> String {
        format!("{{type: ingress, properties: {{host: {host}}}}}")
    }

    fn admit(components: &str) -> Result<Vec<Component>, Diagnostics> {
        admit_spec(&format!("components: [{components}]"))
    }

    /// Applies `blog` to a cluster where `shop` serves shop.acme.test.
    fn admit_spec(spec: &str) -> Result<Vec<Component>, Diagnostics> {
        let intents = intents([tenant(1, None), app(2, &web("", &ingress("shop.acme.test")))]);
        let document = format!(
            "{{apiVersion: core.oam.dev/v1beta1, kind: Application, metadata: {{name: blog}}, \
             spec: {{{spec}}}}}"
        );
        let admission = Admission {
            cluster: &"aws".parse().unwrap(),
            policy: &Policy {
                datacenters: vec![],
                drivers: [Driver::Docker].into(),
                host_paths: vec![],
                sidecar: nomadpaas_shared::translate::Sidecar::default(),
            },
            key: &EncryptionKey::new(&[3; 32]),
            intents: &intents,
            tenant: intents.tenants().next().unwrap(),
            app: &"acme/default/blog".parse().unwrap(),
        };
        admission.admit(&oam::parse(document.as_bytes()).unwrap()[0])
    }

    #[test]
    fn a_cluster_takes_its_own_components_and_gives_them_the_default_host() {
        let elsewhere = web("targetClusters: [gcp],", "").replace("name: web", "name: far");
        let here = web("", "{type: ingress, properties: {pathPrefix: /}}");
        let components = admit(&format!("{here}, {elsewhere}")).unwrap();
        let hosts: Vec<_> = hosts::routes(&components).map(|it| it.host.to_string()).collect();
        assert_eq!((components.len(), hosts), (1, vec!["blog.acme.test".to_owned()]));
    }

    #[test]
    fn overrides_apply_as_at_the_hub_unless_that_takes_the_clusters_labels() {
        let replicas = |environment: &str, steps: &[&str]| {
            let steps: Vec<_> = (steps.iter())
                .map(|it| format!("{{type: deploy, properties: {{policies: [{it}]}}}}"))
                .collect();
            let spec = format!(
                "components: [{}], workflow: {{steps: [{}]}}, policies: [\
                 {{name: eu, type: topology, properties: {{clusterLabelSelector: {{region: eu}}}}}}, \
                 {{name: aws, type: topology, properties: {{clusters: [aws]}}}}, \
                 {{name: gcp, type: topology, properties: {{clusters: [gcp]}}}}, \
                 {{name: busy, type: override, environments: [{environment}], properties: \
                 {{components: [{{name: web, traits: [{{type: scaler, properties: {{replicas: 6}}}}]}}]}}}}]",
                web("", ""),
                steps.join(", ")
            );
            admit_spec(&spec).map(|it| it[0].scale.replicas).map_err(|error| error.to_string())
        };
        assert_eq!(replicas("default", &["gcp", "eu, busy"]), Ok(6));
        assert_eq!(replicas("default", &["aws", "gcp, busy"]), Ok(1));
        assert_eq!(replicas("prod", &["aws, busy"]), Ok(1));
        let error = replicas("default", &["aws", "eu, busy"]).unwrap_err();
        assert!(error.contains("steps with different overrides"), "{error}");
    }

    #[test]
    fn what_the_hub_or_the_policy_would_refuse_is_refused_with_its_cause() {
        let secret = "{type: storage, properties: {secret: [{name: db, mountPath: /db, \
                      stringData: {password: hunter2}}]}}";
        let raw = "{name: job, type: worker, properties: {driver: raw_exec, cmd: [/bin/true]}}";
        for (components, cause) in [
            (&*web("", &ingress("bank.example")), "outside the tenant's domain"),
            (&web("", &ingress("shop.acme.test")), "acme/default/shop already serves"),
            (
                &web("targetClusters: [gcp],", ""),
                "the file deploys no component to the cluster aws; check its placement",
            ),
            (&web("", secret), "the file changes the secret db"),
            (raw, "allowedDrivers"),
        ] {
            let error = admit(components).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
