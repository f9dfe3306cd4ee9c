//! The commands that an operator runs on a node without the hub, such as holds and overrides.
//!
//! `nomadpaas-agent` sends an [`Order`] over the [`socket`] to the running agent, which records the
//! decision in Consul. Every agent applies those local decisions on top of its intents.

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
pub enum Order {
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
    order: Order,
) -> anyhow::Result<String> {
    match order {
        Order::Status => Ok(status::of_agent(store).await),
        Order::Hold(app) => operator.hold(app.as_ref()).await,
        Order::Release(app) => operator.release(app.as_ref()).await,
        Order::Apply(env, file) => operator.apply(&env, &file.0, policy).await,
        Order::Rollback(app) => operator.rollback(&app, policy).await,
        Order::Withdraw(app) => operator.withdraw(&app).await,
        Order::Retry(app) => operator.retry(&app).await,
        Order::Rebind => operator.rebind().await,
    }
}
