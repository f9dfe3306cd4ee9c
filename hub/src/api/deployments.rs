//! Deploying several apps and claims in one transaction.

use std::collections::BTreeSet;

use axum::Json;
use futures_util::{StreamExt, TryStreamExt, stream};
use nomadpaas_shared::api::{Deployments, Documents};
use nomadpaas_shared::names::{EnvId, EnvName};
use nomadpaas_shared::oam::resource::{self, Contents};

use super::Reply;
use super::apps::{DeployQuery, answer};
use super::call::Call;
use super::extract::{self, LargeBody, Path, Query, RawBody};
use crate::model::{Draft, Error, Refusal, Result, World};
use crate::rules::apps::{self, DeployMode, Deployed};
use crate::rules::placement::FleetStatus;
use crate::rules::resources;

/// The same limit as on a Git source. Other changes wait while these documents are checked.
const MAX_DOCUMENTS: usize = 1000;

/// Each plan asks the app's clusters, and a few at a time hide the round trips.
const PLANS_AT_ONCE: usize = 4;

router! { deploy_together }

/// Create or update several apps and claims, all or none
///
/// The documents are deployed in the order given. Routes are checked after all of them, so one app
/// may take over a route that another gives up. An error's pointer starts with its document's
/// position in the body, such as `/documents/0`.
#[utoipa::path(
    post,
    path = "/tenants/{tenant}/deployments",
    params(DeployQuery),
    request_body = Documents,
    responses(
        (status = ACCEPTED, body = Deployments),
        (status = OK, description = "The result of a dry run, which changed nothing", body = Deployments),
        (status = PAYLOAD_TOO_LARGE, description = "The body is larger than 8 MiB, or a document than 256 KiB", body = nomadpaas_shared::api::Problem, content_type = "application/problem+json"),
    ),
)]
async fn deploy_together(
    call: Call,
    Path(tenant): Path<String>,
    Query(query): Query<DeployQuery>,
    RawBody(body): LargeBody,
) -> Reply<Deployments> {
    let Documents { documents } = extract::json(&body)?;
    if !(1..=MAX_DOCUMENTS).contains(&documents.len()) {
        return Err(
            Refusal::Invalid.at("/documents", format!("give 1 to {MAX_DOCUMENTS} documents"))
        );
    }
    // Store each app's outcome first, since any of them may be about to get a newer revision.
    let (hub, env) = (&*call.hub, &query.env);
    let world = hub.state.world();
    let scope = EnvId { tenant: world.tenant(&tenant)?.tenant.name.clone(), env: env.clone() };
    for id in world.apps_in(&scope).map(|app| app.id.clone()).collect::<Vec<_>>() {
        hub.record_outcome(&id).await;
    }
    hub.release_fallbacks().await;
    let fleet_status = hub.fleet_status();
    let deploy_all = |draft: &mut Draft| {
        let (before, mut all, mut names) = (World::clone(draft), Vec::new(), BTreeSet::new());
        for (index, document) in documents.iter().enumerate() {
            let deployed = deploy(&call, draft, &fleet_status, (&tenant, env), document);
            let deployed = deployed.map_err(|error| in_document(index, error))?;
            let name = &deployed.app.id.name;
            if !names.insert(name.clone()) {
                let twice = Refusal::Invalid.at("/metadata/name", format!("{name} is given twice"));
                return Err(in_document(index, twice));
            }
            all.push(deployed);
        }
        for (index, deployed) in all.iter_mut().enumerate() {
            query.check(&call, &before, draft, deployed).map_err(|it| in_document(index, it))?;
        }
        Ok((all, World::clone(draft)))
    };
    let (status, (all, world)) = query.commit(&call, deploy_all).await?;
    let answers: Vec<_> =
        all.into_iter().map(|it| answer(hub, &world, it, query.dry_run)).collect();
    let deployments = stream::iter(answers).buffered(PLANS_AT_ONCE).try_collect().await?;
    Ok((status, Json(Deployments { deployments })))
}

fn deploy(
    call: &Call,
    draft: &mut Draft,
    fleet_status: &FleetStatus,
    scope: (&str, &EnvName),
    document: &str,
) -> Result<Deployed> {
    let Contents { claims, apps: files } = resource::parse(document.as_bytes())?;
    match (&claims[..], &files[..]) {
        ([claim], []) => resources::submit(draft, &call.hub.keys, fleet_status, scope, claim),
        ([], [file]) => {
            let file = call.hide_secrets_from_planner(file.clone());
            apps::release(draft, &call.hub.keys, fleet_status, scope, &file, DeployMode::WithOthers)
        }
        _ => Err(Refusal::Invalid.because("give one Application or Resource in each document")),
    }
}

fn in_document(index: usize, mut error: Error) -> Error {
    if let Error::Refused(_, notes) = &mut error {
        for note in notes {
            note.pointer = format!("/documents/{index}{}", note.pointer);
        }
    }
    error
}
