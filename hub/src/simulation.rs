//! The hub with a store in memory and no sockets, for the seeded simulation.

use std::convert::Infallible;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::api::access::{NewKey, Role};
use nomadpaas_shared::api::{
    AppView, ClusterPatch, Event, Labels, NewCluster, NewJoinToken, NewTenant,
};
use nomadpaas_shared::model::app::Strategy;
use nomadpaas_shared::model::secret::SecretData;
use nomadpaas_shared::model::{Blob, Hash};
use nomadpaas_shared::names::{AppId, ClusterName, NodeName, SecretId};
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::{Credentials, Hello, ROTATES_KEYS, Reader, Secret, Writer};
use tokio::io::DuplexStream;
use uuid::Uuid;

use crate::controllers::Controllers;
use crate::link;
use crate::link::dispatch::Dispatcher;
use crate::link::replicas::{lease, status};
use crate::link::signer::Signer;
use crate::link::sync::Sync;
use crate::model::{Actor, AgentCert, App, Caller, Draft, EventIndex, Keys, World, pki};
use crate::rules::recovery::carrier::Payload;
use crate::rules::recovery::recovery_data::RecoveryData;
use crate::rules::{access, apps, clusters, cordons, enrolment, rollouts, secrets, tenants};
use crate::state::store::{Memory, Store};
use crate::state::{Replica, State, fleet};

/// The store. It outlives the hubs that use it, as a disk outlives a restart.
#[derive(Clone, Default)]
pub struct Disk(Memory);

/// An agent's certificate, as TLS would have verified it, and the recovery data that it stores.
#[derive(Clone)]
pub struct AgentIdentity(AgentCert, Arc<Snapshot<Option<Blob>>>);

#[expect(clippy::struct_field_names, reason = "it wraps the real one")]
pub struct Hub {
    hub: crate::state::Hub,
    signer: Signer,
    dispatcher: Dispatcher,
    /// `None` for a hub that has no replicas.
    me: Option<Replica>,
}

/// A call to the API.
pub enum ApiCall<'a> {
    CreateCluster(&'a str),
    Label {
        cluster: &'a str,
        key: &'a str,
        value: Option<&'a str>,
        force: bool,
    },
    CreateTenant(&'a str),
    DeleteTenant(&'a str),
    Deploy(AppId, String),
    Delete(AppId),
    /// Deletes the app with its volumes.
    Purge(AppId),
    ConfirmRemovals(&'a str),
    MergeTenant(&'a str),
    /// Creates an admin key whose secret is its name.
    CreateKey(&'a str),
    RevokeKey(&'a str),
    SetSecret(SecretId, SecretData),
    Pause(AppId),
    Resume(AppId),
    Abort(AppId),
    Drain(&'a str),
    Uncordon(&'a str),
}

impl Disk {
    pub async fn copy(&self) -> anyhow::Result<Self> {
        Ok(Self(self.0.snapshot().await?.into_iter().collect()))
    }
}

impl Hub {
    /// Starts a hub. With an `address`, it is one of several replicas.
    pub async fn start(
        disk: &Disk,
        address: Option<String>,
        time_of_day: fn() -> DateTime<Utc>,
    ) -> anyhow::Result<Self> {
        let keys = Keys::for_tests();
        let state = State::load(Box::new(disk.0.clone()), keys.authority.pin()).await?;
        state.use_clock(time_of_day).await;
        let me = address.map(|address| Replica {
            id: Uuid::new_v4(),
            address,
            advertise: Vec::new(),
            admin_key: Hash::of_bytes(""),
        });
        if let Some(me) = &me {
            lease::join(&state, me).await?;
        }
        let hub = crate::state::Hub {
            state,
            fleet: fleet::Fleet::default(),
            keys,
            gitops: Snapshot::default(),
            advertise: Vec::new(),
            strategy: Snapshot::new(Strategy::default()),
        };
        Ok(Self { hub, signer: Signer::default(), dispatcher: Dispatcher::default(), me })
    }

    /// Returns only when the hub must stop.
    pub async fn run(&self) -> anyhow::Error {
        let controllers = Controllers::default();
        let (state, controllers) = (&self.hub.state, || Box::pin(controllers.run(&self.hub)));
        let share = async {
            let Some(me) = &self.me else { match controllers().await {} };
            tokio::select! {
                biased;
                fatal = state.follow() => fatal,
                never = lease::hold(state, me, controllers) => match never {},
            }
        };
        tokio::select! {
            biased;
            never = self.dispatcher.run(state) => match never {},
            fatal = Box::pin(share) => fatal.into(),
        }
    }

    /// Sends the status of this replica's agents to another replica.
    pub async fn send_status(&self, stream: DuplexStream) -> anyhow::Result<Infallible> {
        status::send(&self.hub, stream).await
    }

    /// Receives the status of another replica's agents.
    pub async fn receive_status(&self, stream: DuplexStream) -> anyhow::Result<Infallible> {
        status::mirror(&self.hub, stream, None, drop).await
    }

    pub async fn enrol(
        &self,
        cluster: &ClusterName,
        node: &NodeName,
    ) -> anyhow::Result<(AgentIdentity, Credentials)> {
        let (secret, key) = (Secret(pki::random()), Pin::of_public_key(node.as_str().as_bytes()));
        let cert = self.hub.state.change(Actor::hub(), |draft| {
            enrolment::issue_token(
                draft,
                None,
                cluster.as_str(),
                &NewJoinToken::default(),
                &secret,
            )?;
            enrolment::enrol(draft, &secret, node, key)
        });
        Ok((AgentIdentity(cert.await?, Arc::default()), self.hub.keys.credentials(cluster)))
    }

    /// Serves one agent's connection, given its streams for sync and for status.
    pub async fn serve(
        &self,
        AgentIdentity(cert, kept): &AgentIdentity,
        commands: DuplexStream,
        replies: DuplexStream,
        reports: DuplexStream,
    ) -> anyhow::Result<Infallible> {
        let (Self { hub, signer, dispatcher, .. }, agent) = (self, &cert.agent);
        let replies = &mut Reader::new(replies);
        // With no trust stream, an agent can take no new key.
        let hello = Hello { capability: ROTATES_KEYS - 1, ..replies.receive().await? };
        let shown = Option::as_ref(&kept.load())
            .and_then(|it| RecoveryData::decrypt(&hub.keys, RecoveryData::OWNER, it).ok());
        link::admit(hub, cert, &hello, shown.as_ref()).await?;
        let instance = hello.instance.map(|id| fleet::Instance { id, address: "a node".into() });
        let mut commands = Some(commands);
        let hang_up = |_: &link::LinkError| drop(commands.take());
        let session =
            &link::clones::start_session(hub, agent, &hello.version, instance, hang_up).await?;
        let commands = &mut Writer::new(commands.expect("only a refusal takes it"));
        let subscription = &dispatcher.subscribe(&hub.state, cert);
        let sync = Sync { hub, signer, subscription, agent, session, commands, replies };
        let keep = async {
            loop {
                kept.store(Some(
                    RecoveryData::of(&hub.state.world().trust())
                        .encrypt(&hub.keys, RecoveryData::OWNER),
                ));
                subscription.change_of_trust().await;
            }
        };
        let reports = &mut Reader::new(reports);
        tokio::select! {
            biased;
            ended = sync.run(hello.digest, hello.metadata, reports) => Ok(ended?),
            never = keep => never,
        }
    }

    /// Makes the API call, and returns whether it changed anything.
    pub async fn call(&self, order: &ApiCall<'_>) -> anyhow::Result<bool> {
        self.hub.state.catch_up().await?;
        let changed = self.hub.state.change(Actor::hub(), |draft| {
            self.decide(draft, order)?;
            Ok(!draft.is_empty())
        });
        Ok(changed.await?)
    }

    fn decide(&self, draft: &mut Draft, order: &ApiCall<'_>) -> crate::model::Result<()> {
        const VALID: &str = "the simulation's names are valid";
        let keys = &self.hub.keys;
        match order {
            ApiCall::CreateCluster(name) => {
                let new = NewCluster { name: name.parse().expect(VALID), labels: Labels::new() };
                clusters::create(draft, &new).map(drop)
            }
            ApiCall::Label { cluster, key, value, force } => {
                let before = World::clone(draft);
                let labels = [((*key).to_owned(), value.map(str::to_owned))].into();
                clusters::patch(draft, cluster, &ClusterPatch { labels })?;
                clusters::review(draft, &before, *force).map(drop)
            }
            ApiCall::CreateTenant(name) => {
                let domain = format!("{name}.test").parse().expect(VALID);
                tenants::create(draft, &NewTenant::new(name.parse().expect(VALID), domain))
                    .map(drop)
            }
            ApiCall::DeleteTenant(name) => tenants::delete(draft, name, true).map(drop),
            ApiCall::Deploy(id, document) => {
                let (scope, manifest) =
                    ((id.tenant.as_str(), &id.env), apps::read(document.as_bytes())?);
                apps::deploy(draft, keys, &self.hub.fleet_status(), scope, &manifest).map(drop)
            }
            ApiCall::Delete(id) => apps::delete(draft, id, false).map(drop),
            ApiCall::Purge(id) => apps::delete(draft, id, true).map(drop),
            ApiCall::ConfirmRemovals(name) => clusters::confirm_removals(draft, name).map(drop),
            ApiCall::MergeTenant(name) => crate::rules::tenant_names::merge(draft, name),
            ApiCall::CreateKey(name) => {
                let new = NewKey { name: name.parse().expect(VALID), role: Role::Admin, ttl: None };
                access::keys::create(draft, &Caller::bootstrap(), None, &new, Hash::of_bytes(name))
                    .map(drop)
            }
            ApiCall::RevokeKey(name) => {
                access::revocation::revoke(draft, None, &name.parse().expect(VALID), true).map(drop)
            }
            ApiCall::Pause(id) => rollouts::pause(draft, id),
            ApiCall::Resume(id) => rollouts::resume(draft, keys, &self.hub.fleet_status(), id),
            ApiCall::Abort(id) => rollouts::abort(draft, keys, id),
            ApiCall::Drain(name) => cordons::drain(draft, name).map(drop),
            ApiCall::Uncordon(name) => cordons::uncordon(draft, name).map(drop),
            ApiCall::SetSecret(id, data) => {
                tenants::live(draft, id.env.tenant.as_str())?;
                secrets::put(draft, keys, id.clone(), data).map(drop)
            }
        }
    }

    pub fn accepts_key(&self, secret: &str) -> bool {
        let world = self.hub.state.world();
        let key = world.api_keys.get(&Hash::of_bytes(secret));
        key.is_some_and(|it| it.caller().check_current(&world, it.created_at).is_ok())
    }

    /// How many agents are connected.
    pub fn agents(&self) -> usize {
        let world = self.hub.state.world();
        let count = |view: fleet::View<'_>| {
            world.clusters.values().map(|cluster| view.cluster(cluster).agents.len()).sum()
        };
        self.hub.fleet.view(&world, count)
    }

    /// Whether the hub has said that it leaves an old revision running on `cluster`.
    pub async fn has_reported_orphan(&self, app: &AppId, cluster: &str) -> anyhow::Result<bool> {
        let tells = |event: &Event| {
            event.r#type == "hub.stray"
                && event.app.as_ref() == Some(&app.name)
                && event.message.contains(cluster)
        };
        let told = self.hub.state.events(&EventIndex::All, 0..u64::MAX, 1, tells).await?;
        Ok(!told.items.is_empty())
    }

    /// Whether the app has no cluster, and keeps an old copy for that reason.
    pub fn is_stranded(&self, id: &AppId) -> bool {
        let world = self.hub.state.world();
        world.live_app(id).is_some_and(|app| {
            let placement = world.placement(app);
            placement.once_settled().clusters().is_empty() && !placement.clusters().is_empty()
        })
    }

    pub fn is_cordoned(&self, cluster: &str) -> bool {
        self.hub.state.world().cluster(cluster).is_ok_and(|it| it.cordon.is_some())
    }

    pub fn labels(&self, cluster: &str) -> Option<Labels> {
        Some(self.hub.state.world().cluster(cluster).ok()?.labels.clone())
    }

    /// The app's status, and the image of its first task.
    pub fn app(&self, id: &AppId) -> Option<(AppView, String)> {
        let world = self.hub.state.world();
        let app = world.apps.get(id)?;
        Some((self.hub.fleet.view(&world, |view| view.app(app)), first_image(app)?))
    }

    /// The image of the last revision that was deployed, even if that was rolled back.
    pub fn newest_image(&self, id: &AppId) -> Option<String> {
        first_image(self.hub.state.world().apps.get(id)?.newest())
    }
}

fn first_image(app: &App) -> Option<String> {
    Some(app.spec.components.first()?.tasks.first()?.runtime.image()?.name.to_string())
}
