//! Gives each environment of each tenant a Nomad namespace, a Consul policy and a Consul token.

mod plan;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::{Body, ObjectKey};
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{EnvId, EnvName, TenantName};
use plan::{Access, Seen, Step, Wanted};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use uuid::Uuid;

use crate::Agent;
use crate::clients::ApiError;
use crate::cluster::{Entry, Records};
use crate::intents::Intents;
use crate::writer::Setback;

/// An environment is recorded before anything is made for it. From then on, what has its name is
/// the platform's, however someone edits it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Claim {
    /// The id that marks what was made. A restored hub may have given the tenant another since.
    tenant: Uuid,
    /// Of the intent that it was first made for.
    made: Version,
    environments: BTreeSet<EnvName>,
}

impl Stored for Claim {
    const FORMAT: u32 = 1;
}

/// Work on one tenant is done by one pass at a time, since each of its apps may need an environment.
pub struct Tenants<'a> {
    records: &'a Records<'a>,
    /// The environments seen complete, and for which version of their tenant.
    ready: RefCell<BTreeMap<TenantName, Rc<Mutex<Ready>>>>,
}

type Ready = BTreeMap<EnvName, Version>;

impl<'a> Tenants<'a> {
    pub fn new(records: &'a Records<'a>) -> Self {
        Self { records, ready: RefCell::default() }
    }

    fn turn(&self, tenant: &TenantName) -> Rc<Mutex<Ready>> {
        Rc::clone(self.ready.borrow_mut().entry(tenant.clone()).or_default())
    }

    /// Makes sure that an app has its environment.
    pub async fn require(&self, env: &EnvId) -> Result<(), Setback> {
        let turn = self.turn(&env.tenant);
        let mut ready = turn.lock().await;
        let version =
            self.records.agent.ledger.intents.load().tenant(&env.tenant).map(|it| it.version);
        if version.is_none() || ready.get(&env.env).copied() != version {
            ready.insert(env.env.clone(), self.provision(env).await?);
        }
        Ok(())
    }

    /// Repairs the default environment and every other that has had an app here.
    pub async fn reconcile(
        &self,
        intents: &Intents,
        tenant: &TenantName,
        version: Version,
    ) -> Result<Condition, Setback> {
        let turn = self.turn(tenant);
        let _alone = turn.lock().await;
        let record = self.open(tenant, version).await?;
        let claim = record
            .get()
            .filter(|it| Some(it.made) > intents.tenant(tenant).and_then(|it| it.since));
        let mut environments = claim.map(|claim| claim.environments.clone()).unwrap_or_default();
        environments.insert(EnvName::default());
        let running = intents.running().filter(|(_, app, _)| app.id.tenant == *tenant);
        environments.extend(running.map(|(_, app, _)| app.id.env.clone()));

        let mut conditions = Vec::new();
        for env in environments {
            let provisioned =
                self.provision(&EnvId { tenant: tenant.clone(), env: env.clone() }).await;
            conditions.push((
                env,
                provisioned.map_or_else(Into::into, |_| Condition::new(Phase::Healthy, "ready")),
            ));
        }
        Ok(Condition::worst(conditions).expect("there is always the default environment"))
    }

    pub async fn remove(
        &self,
        tenant: &TenantName,
        version: Version,
    ) -> Result<Condition, Setback> {
        let turn = self.turn(tenant);
        let _alone = turn.lock().await;
        self.withdraw(tenant, &mut self.open(tenant, version).await?).await?;
        Ok(Condition::new(Phase::Healthy, "removed"))
    }

    async fn open(
        &self,
        tenant: &TenantName,
        version: Version,
    ) -> Result<Entry<'a, Claim>, Setback> {
        self.records.open(&ObjectKey::Tenant(tenant.clone()), version).await
    }

    /// Goes by the ledger as it is now: the tenant may have been deleted while this waited its turn.
    async fn provision(&self, env: &EnvId) -> Result<Version, Setback> {
        let agent = self.records.agent;
        let intent =
            agent.ledger.intents.load().tenant(&env.tenant).cloned().ok_or(Setback::Overtaken)?;
        let Body::Tenant(tenant) = &intent.body else { return Err(Setback::Overtaken) };
        let mut record = self.open(&env.tenant, intent.version).await?;
        // The next owner of a name inherits nothing, even on a cluster that missed the deletion.
        if record.get().is_some_and(|claim| Some(claim.made) < intent.since) {
            self.withdraw(&env.tenant, &mut record).await?;
        }
        let blank =
            || Claim { tenant: tenant.id, made: intent.version, environments: BTreeSet::new() };
        let mut claim = record.get().cloned().unwrap_or_else(blank);

        let wanted = Wanted::new(env, claim.tenant);
        let seen = observe(agent, &wanted).await?;
        if claim.environments.insert(env.env.clone())
            && let Some(obstacle) = wanted.obstacle(&seen)
        {
            return Err(Setback::Blocked(obstacle));
        }
        let steps = wanted.plan(seen);
        if steps.is_empty() {
            record.set(claim).await?;
        } else {
            record.fence(claim).await?;
            apply(agent, &steps).await?;
            tracing::info!("provisioned the environment {env}");
        }
        Ok(intent.version)
    }

    /// Each step is skipped if it was done, and the record goes last, so a crash loses nothing.
    async fn withdraw(
        &self,
        tenant: &TenantName,
        record: &mut Entry<'_, Claim>,
    ) -> Result<(), Setback> {
        if self.records.has_apps_of(tenant).await? {
            return Err(Setback::Waiting("the deleted tenant's apps to stop"));
        }
        let Some(claim) = record.get().cloned() else { return Ok(()) };
        record.set(claim.clone()).await?;
        for env in claim.environments {
            dismantle(self.records.agent, &EnvId { tenant: tenant.clone(), env }, claim.tenant)
                .await?;
        }
        record.delete().await
    }
}

async fn apply(agent: &Agent, steps: &[Step]) -> Result<(), ApiError> {
    for step in steps {
        match step {
            Step::CreateNamespace(namespace) => agent.nomad.put_namespace(namespace).await?,
            Step::SavePolicy(policy) => agent.consul.save_policy(policy).await?,
            Step::CreateToken(token) => agent.consul.create_token(token).await?,
            Step::UpdateToken(token) => agent.consul.update_token(token).await?,
        }
    }
    Ok(())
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
