//! The commands that an operator runs on a node without the hub, such as holds and overrides.
//!
//! `nomadpaas-agent` sends a [`LocalCommand`] over the [`socket`] to the running agent, which
//! records the decision in Consul. Every agent applies those local decisions on top of its intents.

pub mod socket;
pub mod status;

use nomadpaas_shared::model::Blob;
use nomadpaas_shared::names::{AppId, EnvId};
use serde::{Deserialize, Serialize};

use crate::model::settings::Policy;
use crate::store::Store;
use crate::store::cluster::operator::Operator;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LocalCommand {
    Status,
    /// With no app, `Hold` and `Release` apply to the whole cluster.
    Hold(Option<AppId>),
    Release(Option<AppId>),
    Apply(EnvId, Blob),
    Rollback(AppId),
    Withdraw(AppId),
    Retry(AppId),
    Rebind,
}

pub async fn execute(
    store: &Store,
    policy: &Policy,
    operator: &Operator<'_>,
    command: LocalCommand,
) -> anyhow::Result<String> {
    match command {
        LocalCommand::Status => Ok(status::of_agent(store).await),
        LocalCommand::Hold(app) => operator.hold(app.as_ref()).await,
        LocalCommand::Release(app) => operator.release(app.as_ref()).await,
        LocalCommand::Apply(env, file) => operator.apply(&env, &file.0, policy).await,
        LocalCommand::Rollback(app) => operator.rollback(&app, policy).await,
        LocalCommand::Withdraw(app) => operator.withdraw(&app).await,
        LocalCommand::Retry(app) => operator.retry(&app).await,
        LocalCommand::Rebind => operator.rebind().await,
    }
}
