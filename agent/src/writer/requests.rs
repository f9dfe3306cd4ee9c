//! Answers the hub's requests.

pub mod site;

use std::convert::Infallible;

use futures_util::{StreamExt, stream};
use nomadpaas_shared::wire::{Answer, FrameError, Reader, Rejection, Request, Writer};
use quinn::{Connection, RecvStream, SendStream};
use serde::Serialize;

use crate::writer::instances::{App, StreamLimits};
use crate::writer::jobs::inventory;
use crate::writer::{Context, tenants};

/// Serves each request on its own stream, so that a slow one holds up no other.
pub async fn serve(cx: &Context<'_>, connection: &Connection) -> anyhow::Result<Infallible> {
    let limits = StreamLimits::default();
    let streams = stream::unfold((), async |()| Some((connection.accept_bi().await.ok()?, ())));
    let each = async |(send, receive)| {
        if let Err(error) = Box::pin(answer(cx, &limits, send, receive)).await {
            tracing::debug!("cannot answer the hub: {error}");
        }
    };
    streams.for_each_concurrent(None, each).await;
    Err(connection.closed().await.into())
}

async fn answer(
    cx: &Context<'_>,
    limits: &StreamLimits,
    send: SendStream,
    receive: RecvStream,
) -> Result<(), FrameError> {
    let (mut input, nomad) = (Reader::new(receive), cx.nomad);
    match input.receive().await {
        Ok(Request::Site(request)) => reply(send, site::answer(cx.store, request).await).await,
        Ok(Request::ConsulToken { env, tenant, rotate }) => {
            reply(send, tenants::token::fetch(cx, &env, tenant, rotate).await).await
        }
        Ok(Request::DeleteVolume { app, volume, tenant }) => {
            reply(send, Box::pin(inventory::delete(cx, &app, &volume, tenant)).await).await
        }
        Ok(Request::Nodes(excerpt)) => reply(send, nomad.list_nodes(&excerpt).await).await,
        Ok(Request::Jobs(excerpt)) => reply(send, nomad.list_jobs(&excerpt).await).await,
        Ok(Request::Allocations(excerpt)) => {
            reply(send, nomad.list_allocations(&excerpt).await).await
        }
        Ok(Request::App { app, tenant, request }) => {
            App { cx, id: app, tenant }.answer(request, limits, (send, input)).await
        }
        Err(_) => {
            let unknown = Rejection::Conflict(
                "its writer is too old for this request; upgrade the cluster's agents".into(),
            );
            reply(send, Answer::<()>::Err(unknown)).await
        }
    }
}

async fn reply(
    send: SendStream,
    answer: Result<impl Serialize, impl Into<Rejection>>,
) -> Result<(), FrameError> {
    Writer::new(send).send(&answer.map_err(Into::<Rejection>::into)).await
}
