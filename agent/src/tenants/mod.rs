//! Gives each environment of each tenant a Nomad namespace, a Consul policy and a Consul token.

mod plan;

use std::collections::BTreeSet;

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::{EnvId, EnvName, TenantName};
use plan::{Access, Seen, Step, Wanted};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use uuid::Uuid;

use crate::Agent;
use crate::clients::ApiError;
use crate::cluster::Records;
use crate::intents::Intents;
use crate::writer::Setback;

/// An environment is recorded before anything is made for it. From then on, what has its name is
/// the platform's, however someone edits it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Claim {
    tenant: Uuid,
    environments: BTreeSet<EnvName>,
}

impl Stored for Claim {
    const FORMAT: u32 = 1;
}

pub struct Tenants<'a> {
    records: &'a Records<'a>,
    /// The environments seen complete in this term. Holding it keeps apps from racing to make one.
    ready: Mutex<BTreeSet<(Uuid, EnvName)>>,
}

impl<'a> Tenants<'a> {
    pub fn new(records: &'a Records<'a>) -> Self {
        Self { records, ready: Mutex::default() }
    }

    /// Makes sure that an app has its environment.
    pub async fn require(
        &self,
        intents: &Intents,
        tenant: &Tenant,
        env: &EnvName,
    ) -> Result<(), Setback> {
        let mut ready = self.ready.lock().await;
        let key = (tenant.id, env.clone());
        if !ready.contains(&key) {
            let version = intents.version(&ObjectKey::Tenant(tenant.name.clone()));
            self.provision(tenant, env, version.ok_or(Setback::Overtaken)?).await?;
            ready.insert(key);
        }
        Ok(())
    }

    /// Repairs the default environment and every other that has had an app here.
    pub async fn reconcile(
        &self,
        intents: &Intents,
        tenant: &Tenant,
        version: Version,
    ) -> Result<Condition, Setback> {
        let record =
            self.records.open::<Claim>(&ObjectKey::Tenant(tenant.name.clone()), version).await?;
        let mut environments =
            record.get().map(|claim| claim.environments.clone()).unwrap_or_default();
        environments.insert(EnvName::default());
        let running = intents.running().filter(|(_, app, _)| app.tenant_id == tenant.id);
        environments.extend(running.map(|(_, app, _)| app.id.env.clone()));

        let mut conditions = Vec::new();
        for env in environments {
            let _alone = self.ready.lock().await;
            let provisioned = self.provision(tenant, &env, version).await;
            conditions.push((
                env,
                provisioned.map_or_else(Into::into, |()| Condition::new(Phase::Healthy, "ready")),
            ));
        }
        Ok(Condition::worst(conditions).expect("there is always the default environment"))
    }

    async fn provision(
        &self,
        tenant: &Tenant,
        env: &EnvName,
        version: Version,
    ) -> Result<(), Setback> {
        let agent = self.records.agent;
        let mut record =
            self.records.open(&ObjectKey::Tenant(tenant.name.clone()), version).await?;
        let blank = Claim { tenant: tenant.id, environments: BTreeSet::new() };
        let mut claim =
            record.get().filter(|it: &&Claim| it.tenant == tenant.id).cloned().unwrap_or(blank);

        let wanted =
            Wanted::new(&EnvId { tenant: tenant.name.clone(), env: env.clone() }, tenant.id);
        let seen = observe(agent, &wanted).await?;
        if claim.environments.insert(env.clone())
            && let Some(obstacle) = wanted.obstacle(&seen)
        {
            return Err(Setback::Blocked(obstacle));
        }
        let steps = wanted.plan(seen);
        if steps.is_empty() {
            return record.set(claim).await;
        }
        record.fence(claim).await?;
        for step in steps {
            match &step {
                Step::CreateNamespace(namespace) => agent.nomad.put_namespace(namespace).await?,
                Step::SavePolicy(policy) => agent.consul.save_policy(policy).await?,
                Step::CreateToken(token) => agent.consul.create_token(token).await?,
                Step::UpdateToken(token) => agent.consul.update_token(token).await?,
            }
        }
        tracing::info!("provisioned the environment {}/{env}", tenant.name);
        Ok(())
    }

    /// Each step is skipped if it was done, and the record goes last, so a crash loses nothing.
    pub async fn remove(
        &self,
        tenant: &TenantName,
        version: Version,
    ) -> Result<Condition, Setback> {
        let mut ready = self.ready.lock().await;
        if self.records.has_apps_of(tenant).await? {
            return Ok(Condition::new(Phase::Progressing, "waiting for the tenant's apps to stop"));
        }
        let mut record =
            self.records.open::<Claim>(&ObjectKey::Tenant(tenant.clone()), version).await?;
        if let Some(claim) = record.get().cloned() {
            ready.retain(|(id, _)| *id != claim.tenant);
            record.set(claim.clone()).await?;
            for env in claim.environments {
                dismantle(self.records.agent, &EnvId { tenant: tenant.clone(), env }, claim.tenant)
                    .await?;
            }
            record.delete().await?;
        }
        Ok(Condition::new(Phase::Healthy, "removed"))
    }
}

async fn observe(agent: &Agent, wanted: &Wanted) -> Result<Seen, ApiError> {
    let namespace = agent.nomad.namespace(&wanted.namespace.name).await?;
    if !agent.consul.has_acls().await? {
        return Ok(Seen { namespace, access: None });
    }
    let policy = agent.consul.policy(&wanted.policy.name).await?;
    let token = agent.consul.token(&wanted.token.accessor_id).await?;
    Ok(Seen { namespace, access: Some(Access { policy, token }) })
}

/// Nomad refuses to delete a namespace where someone else's job runs, and says so.
async fn dismantle(agent: &Agent, env: &EnvId, tenant: Uuid) -> Result<(), ApiError> {
    let seen = observe(agent, &Wanted::new(env, tenant)).await?;
    if let Some(namespace) = seen.namespace {
        // Nomad would keep the volumes for the namespace's next owner.
        let nomad = agent.nomad.within(&namespace.name);
        for volume in nomad.host_volumes().await? {
            if volume.name.starts_with(&env.service_prefix()) {
                nomad.delete_host_volume(&volume.id).await?;
            }
        }
        agent.nomad.delete_namespace(&namespace.name).await?;
    }
    let Access { policy, token } = seen.access.unwrap_or_default();
    if let Some(token) = token {
        agent.consul.delete_token(&token.accessor_id).await?;
    }
    if let Some(id) = policy.and_then(|policy| policy.id) {
        agent.consul.delete_policy(&id).await?;
    }
    if !agent.consul.keys(&env.key_prefix()).await?.is_empty() {
        agent.consul.delete_tree(&env.key_prefix()).await?;
    }
    Ok(())
}
