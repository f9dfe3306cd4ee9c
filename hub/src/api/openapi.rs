//! The parts of the OpenAPI document that all routes share.

use nomadpaas_shared::api::Problem;
use utoipa::OpenApi;
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};

use super::problem;

#[derive(OpenApi)]
#[openapi(
    info(title = "NomadPaaS", description = "Tenants and OAM apps on a fleet of Nomad clusters."),
    components(schemas(Problem)),
    security(("apiKey" = []), ("bearer" = [])),
)]
struct Base;

pub fn complete(routes: openapi::OpenApi) -> openapi::OpenApi {
    let mut document = Base::openapi().merge_from(routes);
    document.components.get_or_insert_default().add_security_schemes_from_iter([
        ("apiKey", SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new("X-API-Key")))),
        ("bearer", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer))),
    ]);
    let refusal = ResponseBuilder::new()
        .description("Why the request was not carried out")
        .content(problem::MEDIA_TYPE, Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for item in document.paths.paths.values_mut() {
        let operations =
            [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete];
        for operation in operations.into_iter().flatten() {
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
    document
}
