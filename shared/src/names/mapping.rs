//! What things are called in Nomad, Consul and Vault.
//!
//! Parts are joined with `--`, which no part contains, so the mapping is one-to-one and no
//! environment's prefix starts another's. Running clusters depend on it: it never changes.

use aws_lc_rs::digest::{SHA256, digest};

use super::label::DNS_LABEL;
use super::{AppId, ComponentName, EnvId, EnvName, PortName, SecretPath, VolumeName, text_type};

text_type! {
    /// A Nomad namespace. The environment's Consul policy has the same name.
    Namespace
}

text_type! {
    /// A Nomad job within its namespace.
    JobId
}

text_type! {
    /// A Consul service.
    ServiceName
}

impl Namespace {
    /// The header in which a container's HTTP check gives its namespace. A redirected check carries
    /// it too, and the node's firewall recognises both by it. It is in lower case because proxies
    /// capitalise the headers of visitors.
    pub const PROBE_HEADER: &str = "nomadpaas-probe";

    /// The platform's own namespace, where OpenTofu runs. No environment maps to this name.
    pub fn of_platform() -> Self {
        Self("nomadpaas".to_owned())
    }
}

impl EnvId {
    pub fn namespace(&self) -> Namespace {
        let Self { tenant, env } = self;
        Namespace(if env.is_default() {
            format!("tenant-{tenant}")
        } else {
            format!("tenant-{tenant}--{env}")
        })
    }

    /// The environment that `namespace` would belong to.
    pub fn of_namespace(namespace: &str) -> Option<Self> {
        let rest = namespace.strip_prefix("tenant-")?;
        let id = match rest.split_once("--") {
            Some((tenant, env)) => Self { tenant: tenant.parse().ok()?, env: env.parse().ok()? },
            None => Self { tenant: rest.parse().ok()?, env: EnvName::default() },
        };
        (id.namespace().0 == namespace).then_some(id)
    }

    /// The name prefix of this environment's Consul services.
    pub fn service_prefix(&self) -> String {
        format!("{}--{}--", self.tenant, self.env)
    }

    /// This environment's folder in Consul's key-value store.
    pub fn key_prefix(&self) -> String {
        format!("nomadpaas-tenants/{}/{}/", self.tenant, self.env)
    }

    /// The Vault role that this environment's tasks log in with.
    pub fn vault_role(&self) -> String {
        format!("tenant-{}--{}", self.tenant, self.env)
    }

    /// Where a secret is read in the KV version 2 engine that Vault mounts at `secret`.
    pub fn vault_path(&self, secret: &SecretPath) -> String {
        format!("secret/data/tenant-{}--{}/{secret}", self.tenant, self.env)
    }

    /// The path of a secret's Nomad variable. Nomad allows no dot, so each becomes a tilde.
    pub fn variable_path(&self, secret: &SecretPath) -> String {
        format!("secrets/{}/{}/{}", self.tenant, self.env, secret.as_str().replace('.', "~"))
    }
}

impl AppId {
    /// The ID prefix of this app's jobs.
    pub fn job_prefix(&self) -> String {
        format!("{}--", self.name)
    }

    pub fn job(&self, component: &ComponentName) -> JobId {
        JobId(format!("{}{component}", self.job_prefix()))
    }

    /// The app that the job `job` in `namespace` would belong to.
    pub fn of_job(namespace: &str, job: &str) -> Option<Self> {
        let (name, _component) = job.split_once("--")?;
        Some(EnvId::of_namespace(namespace)?.app(name.parse().ok()?))
    }

    /// The job in the platform's namespace that runs OpenTofu for this claim.
    pub fn run_job(&self) -> JobId {
        JobId(format!("{}{}", self.env_id().service_prefix(), self.name))
    }

    /// The claim that the job `job` in `namespace` would run OpenTofu for.
    pub fn of_run_job(namespace: &str, job: &str) -> Option<Self> {
        (namespace == Namespace::of_platform().0).then(|| job.replace("--", "/").parse().ok())?
    }

    /// What a proxy calls the component's ingress at `index`.
    pub fn route(&self, component: &ComponentName, index: usize) -> String {
        format!("{}{}--{index}", self.env_id().service_prefix(), self.job(component))
    }

    /// The service for one port of a component, or with `None` for its main port.
    pub fn service(&self, component: &ComponentName, port: Option<&PortName>) -> ServiceName {
        let prefix = self.env_id().service_prefix();
        let rest = match port {
            Some(port) => format!("{}--{component}--{port}", self.name),
            None => format!("{}--{component}", self.name),
        };
        let rest = shorten(rest, DNS_LABEL - prefix.len());
        ServiceName(prefix + &rest)
    }

    /// The name prefix of this app's host volumes. It includes the environment, because a node has
    /// one set of volume names for all namespaces.
    pub fn volume_prefix(&self) -> String {
        format!("{}--{}--{}--", self.tenant, self.env, self.name)
    }

    pub fn host_volume(&self, volume: &VolumeName) -> String {
        format!("{}{volume}", self.volume_prefix())
    }
}

impl ServiceName {
    /// Whether `name` has the form `TENANT--ENV--...` of the platform's services.
    pub fn is_managed(name: &str) -> bool {
        name.splitn(3, "--").count() == 3
    }
}

/// Fits `name` into `limit` characters with a hash. The result has no `--`, unlike any full name.
fn shorten(name: String, limit: usize) -> String {
    /// 64 bits, which leave six readable characters after the longest prefix.
    const HASH_BYTES: usize = 8;

    if name.len() <= limit {
        return name;
    }
    let hash = hex::encode(&digest(&SHA256, name.as_bytes()).as_ref()[..HASH_BYTES]);
    let mut stem = name.replace("--", "-");
    stem.truncate(limit - hash.len() - 1);
    format!("{}-{hash}", stem.trim_end_matches('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn app(text: &str) -> AppId {
        text.parse().unwrap()
    }

    #[test]
    fn names_in_a_cluster_are_the_published_ones() {
        let web = "web".parse().unwrap();
        let shop = app("acme/default/shop");
        assert_eq!(shop.env_id().namespace().as_str(), "tenant-acme");
        assert_eq!(app("acme/prod/shop").env_id().namespace().as_str(), "tenant-acme--prod");
        assert_eq!(shop.job(&web).as_str(), "shop--web");
        assert_eq!(shop.service(&web, None).as_str(), "acme--default--shop--web");
    }

    #[test]
    fn a_job_leads_back_to_its_app() {
        assert_eq!(AppId::of_job("tenant-a-b--c", "d-e--f/periodic-1"), Some(app("a-b/c/d-e")));
        assert_eq!(AppId::of_job("tenant-a--default", "d--f"), None);
        assert_eq!(AppId::of_job("default", "d--f"), None);
    }
}
