//! Answers the hub's requests about one app: a dry run, its instances, their logs, `exec`, and
//! actions such as a restart.
//!
//! Nomad gives the agent's token any allocation by its ID, whatever namespace the call names. So an
//! ID from the hub is never passed to Nomad. It only selects among those from [`App::instances`].

mod actions;
mod exec;
pub mod failed;
mod limits;
mod list;
mod logs;

pub use limits::StreamLimits;
pub use list::AppAllocation;
use nomadpaas_shared::model::intent::Body;
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::{AppId, EnvId, EnvName};
use nomadpaas_shared::wire::{
    Answer, AppRequest, FrameError, PlanReply, PlanRequest, Reader, Rejection, Writer,
};
use quinn::{RecvStream, SendStream};
use uuid::Uuid;

use crate::writer::{Context, jobs};

pub struct App<'a> {
    pub cx: &'a Context<'a>,
    pub id: AppId,
    /// The id of the tenant that asks. This cluster may still hold a deleted tenant of the same
    /// name.
    pub tenant: Uuid,
}

impl App<'_> {
    pub async fn answer(
        &self,
        request: AppRequest,
        limits: &StreamLimits,
        (send, input): (SendStream, Reader<RecvStream>),
    ) -> Result<(), FrameError> {
        let (stopped, mut reply) = (send.stopped(), Writer::new(send));
        let disconnected = async { drop(stopped.await) };
        match request {
            AppRequest::Plan(candidate) => reply.send(&self.plan(&candidate).await).await,
            AppRequest::Instances(pick) => reply.send(&self.views(&pick).await).await,
            AppRequest::Action(action) => reply.send(&self.execute(action).await).await,
            AppRequest::Logs(request) => tokio::select! {
                ended = logs::serve(self, &request, limits, reply) => ended,
                () = disconnected => Ok(()),
            },
            AppRequest::Exec(request) => {
                exec::serve(self, &request, limits, (reply, input), disconnected).await
            }
        }
    }

    async fn plan(&self, candidate: &PlanRequest) -> Answer<PlanReply> {
        Ok(jobs::preview(self.cx, &self.owner()?, &self.id, candidate).await?)
    }

    /// The tenant that asks. Fails until it is provisioned, and nothing is left of a deleted one of
    /// its name.
    fn owner(&self) -> Answer<Tenant> {
        let (intents, name) = (self.cx.store.intents(), &self.id.tenant);
        let home = EnvId { tenant: name.clone(), env: EnvName::default() };
        let intent = intents
            .tenant(name)
            .filter(|it| self.cx.tenant_cache.provisioned_version(&home) > it.since);
        match intent.map(|intent| &intent.body) {
            Some(Body::Tenant(tenant)) if tenant.id == self.tenant => Ok(tenant.clone()),
            _ => Err(Rejection::Unavailable(format!("the tenant {name} is not ready there yet"))),
        }
    }
}
