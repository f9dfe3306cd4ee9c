//! Enrolled agents, and the CA that issues their certificates.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use nomadpaas_shared::api::{
    AuthorityPatch, AuthorityView, EnrolledAgent, Page, Retirement, RevokedAgent, Rotation,
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::HubState;
use super::call::Call;
use super::extract::{Body, Path, Query};
use super::filter::Substring;
use super::page::{Filtered, Listing, Paging};
use crate::model::Result;
use crate::rules::{authority, members, rekey};
use crate::state::Hub;

router! {
    list_agents;
    revoke_agent;
    get_authority, patch_authority;
    rotate_authority;
    retire_authority;
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct AgentFilter {
    /// Return only agents whose node's name contains this text.
    #[param(value_type = Option<String>)]
    name: Substring,
    /// Return only agents that are connected, or with `false` only those that are not.
    connected: Option<bool>,
}

/// List the agents that have joined a cluster
#[utoipa::path(get, path = "/clusters/{cluster}/agents", params(AgentFilter, Paging), responses((status = OK, body = Page<EnrolledAgent>)))]
async fn list_agents(
    State(hub): HubState,
    Path(cluster): Path<String>,
    Listing(paging, AgentFilter { name, connected }): Listing<AgentFilter>,
) -> Result<Json<Page<EnrolledAgent>>> {
    let world = hub.state.world();
    let cluster = world.cluster(&cluster)?;
    let by_node: BTreeMap<_, _> = members::of(&world, &cluster)
        .filter(|member| name.is_in(member.node.as_str()))
        .map(|member| (format!("{}.{}", member.node, member.short_id()), member))
        .collect();
    Ok(Json(paging.filtered(by_node, |member| {
        let agent = members::view(&world, member, hub.fleet.validity_of(member));
        Filtered {
            item: connected.is_none_or(|it| it == agent.connected).then_some(agent),
            work: 1,
        }
    })))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Revocation {
    /// Keep the join token that the agent used valid for other agents. By default it is revoked
    /// too.
    keep_token: bool,
}

/// Revoke an agent
///
/// The hub disconnects the agent at once, and never accepts its key again. Workloads on its node
/// keep running.
#[utoipa::path(delete, path = "/clusters/{cluster}/agents/{agent}", params(Revocation), responses((status = OK, body = RevokedAgent)))]
async fn revoke_agent(
    call: Call,
    Path((cluster, agent)): Path<(String, String)>,
    Query(Revocation { keep_token }): Query<Revocation>,
) -> Result<Json<RevokedAgent>> {
    let revoked = call.change(|draft| {
        let revoked = members::revoke(draft, &cluster, &agent, keep_token)?;
        rekey::report_waiting(draft);
        Ok(revoked)
    });
    let (member, token_voided) = revoked.await?;
    Ok(Json(RevokedAgent {
        agent: members::view(&call.hub.state.world(), &member, None),
        token_voided,
    }))
}

fn show(hub: &Hub) -> Json<AuthorityView> {
    Json(authority::view(&hub.state.world(), &hub.keys))
}

/// Read the state of the CA that issues the hub's and the agents' certificates
#[utoipa::path(get, path = "/authority", responses((status = OK, body = AuthorityView)))]
async fn get_authority(State(hub): HubState) -> Json<AuthorityView> {
    show(&hub)
}

/// Set how long the hub's and the agents' certificates last
#[utoipa::path(patch, path = "/authority", request_body = AuthorityPatch, responses((status = OK, body = AuthorityView)))]
async fn patch_authority(
    call: Call,
    Body(patch): Body<AuthorityPatch>,
) -> Result<Json<AuthorityView>> {
    call.change(|draft| authority::patch(draft, &patch)).await?;
    Ok(show(&call.hub))
}

/// Start a new CA
///
/// Each agent makes a new key as soon as it is connected, after which any copy of its old key is
/// useless.
#[utoipa::path(post, path = "/authority/rotate", request_body = Rotation, responses((status = OK, body = AuthorityView)))]
async fn rotate_authority(call: Call, _: Body<Rotation>) -> Result<Json<AuthorityView>> {
    let rotated = call.change(|draft| {
        authority::rotate(draft);
        rekey::report_waiting(draft);
        Ok(())
    });
    rotated.await?;
    Ok(show(&call.hub))
}

/// Retire every CA but the current one
///
/// Join tokens from the older CAs stop working. Their certificates are accepted only from agents
/// that the hub has on record.
#[utoipa::path(post, path = "/authority/retire", request_body = Retirement, responses((status = OK, body = AuthorityView)))]
async fn retire_authority(
    call: Call,
    Body(retirement): Body<Retirement>,
) -> Result<Json<AuthorityView>> {
    call.change(|draft| authority::retire(draft, &retirement)).await?;
    Ok(show(&call.hub))
}
