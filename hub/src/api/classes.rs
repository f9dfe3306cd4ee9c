//! The classes of resources. Anyone may see what a class offers, and an admin how it is made.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use nomadpaas_shared::api::Page;
use nomadpaas_shared::api::resources::ClassView;
use nomadpaas_shared::oam::resource::Class;
use serde::Deserialize;
use utoipa::IntoParams;

use super::call::Call;
use super::extract::{Path, Query, RawBody};
use super::filter::ByName;
use super::page::{Filtered, Listing, Paging};
use super::{HubState, Reply};
use crate::model::{ClassRecord, Draft, Result};
use crate::rules::classes;

router! { list_classes, put_class; get_class, delete_class }

fn show(record: &ClassRecord) -> Result<ClassView> {
    let Class { name, description, kind, parameters, keys, .. } = record.read()?;
    let shipped = record.generation.is_none();
    Ok(ClassView { name, kind, description, parameters, keys, shipped, document: None })
}

/// List the classes that a claim may ask for
#[utoipa::path(get, path = "/classes", params(ByName, Paging), responses((status = OK, body = Page<ClassView>)))]
async fn list_classes(
    State(hub): HubState,
    Listing(paging, filter): Listing<ByName>,
) -> Json<Page<ClassView>> {
    let world = hub.state.world();
    let all = classes::all(&world).into_iter().map(|(name, record)| (name.as_str(), record));
    Json(paging.filtered(all.filter(|(name, _)| filter.name.is_in(name)), |record| Filtered {
        item: show(record).ok(),
        work: 1,
    }))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct PutQuery {
    /// Validate the class without storing it.
    dry_run: bool,
}

/// Create or replace a class
///
/// Existing claims get the change when they are next deployed.
#[utoipa::path(
    post,
    path = "/classes",
    params(PutQuery),
    request_body(description = "One ResourceClass", content((String = "application/yaml"), (Object = "application/json"))),
    responses((status = CREATED, body = ClassView), (status = OK, body = ClassView)),
)]
async fn put_class(
    call: Call,
    Query(PutQuery { dry_run }): Query<PutQuery>,
    RawBody(document): RawBody,
) -> Reply<ClassView> {
    let class = Class::parse(&document)?;
    let put = |draft: &mut Draft| classes::put(draft, &class);
    let (record, is_new) =
        if dry_run { call.hub.state.preview(put)? } else { call.change(put).await? };
    let status = if is_new && !dry_run { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(show(&record)?)))
}

/// Read a class
#[utoipa::path(get, path = "/classes/{class}", responses((status = OK, body = ClassView)))]
async fn get_class(
    Call { hub, caller, .. }: Call,
    Path(class): Path<String>,
) -> Result<Json<ClassView>> {
    let record = classes::get(&hub.state.world(), &class)?;
    let document = caller.is_admin().then(|| record.document.clone());
    Ok(Json(ClassView { document, ..show(&record)? }))
}

/// Delete a class that has no claims
///
/// If the class replaced a built-in class, the built-in one applies again.
#[utoipa::path(delete, path = "/classes/{class}", responses((status = NO_CONTENT, description = "The class is deleted")))]
async fn delete_class(call: Call, Path(class): Path<String>) -> Result<StatusCode> {
    call.change(|draft| classes::delete(draft, &class)).await?;
    Ok(StatusCode::NO_CONTENT)
}
