//! The parts of the OpenAPI document that all routes share.

use axum::http::Method;
use nomadpaas_shared::api::Problem;
use nomadpaas_shared::oam;
use serde_json::json;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::request_body::RequestBody;
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Header, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{OpenApi, PartialSchema};

use super::auth::policy::Requirement;
use super::middleware::Kind;
use super::{PREFIX, parameters, problem};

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
    for (path, item) in &mut document.paths.paths {
        let operations = [
            (Method::GET, &mut item.get),
            (Method::POST, &mut item.post),
            (Method::PUT, &mut item.put),
            (Method::PATCH, &mut item.patch),
            (Method::DELETE, &mut item.delete),
        ];
        for (method, operation) in operations {
            let Some(operation) = operation else { continue };
            parameters::describe(operation, path);
            if let Some(route) = path.strip_prefix(PREFIX) {
                describe_middleware(operation, &method, route);
            }
            refuses(operation, "default", "The request failed, and `detail` says why");
            takes(
                operation,
                "X-Request-Id",
                "An id for this request, which appears in events and in the hub's log: up to \
                 64 letters, digits and any of `-_.:`",
            );
            gives(operation, "", "X-Request-Id", "The request's id in events and in the log");
        }
    }
    document
}

fn describe_middleware(operation: &mut Operation, method: &Method, route: &str) {
    let need = format!("Needs {}.", Requirement::of(method, route));
    let paragraphs: Vec<_> = operation.description.take().into_iter().chain([need]).collect();
    operation.description = Some(paragraphs.join("\n\n"));
    refuses(operation, "401", "There is no valid key or token");
    refuses(operation, "403", "The caller may not do this");
    refuses(operation, "429", "The caller is over its rate limit");
    gives(operation, "429", "Retry-After", "How many seconds to wait");

    if let ("/tenants/{tenant}/apps", Some(body)) = (route, &mut operation.request_body) {
        give_example(body);
    }
    if operation.request_body.is_some() {
        let limit = oam::MAX_DOCUMENT_BYTES / 1024;
        refuses(operation, "413", &format!("The body is larger than {limit} KiB"));
    }
    if !method.is_safe() {
        takes(
            operation,
            "Idempotency-Key",
            "Makes the request safe to retry: for 24 hours, a repeat with the same key gets \
             the first response and changes nothing",
        );
        gives(
            operation,
            "2",
            "Idempotent-Replayed",
            "`true` if this is the stored response to an earlier request with the same \
             `Idempotency-Key`",
        );
        refuses(operation, "422", "The `Idempotency-Key` was used for another request");
    }
    let Some(kind) = Kind::of(method, route) else { return };
    gives(
        operation,
        "2",
        "ETag",
        "The object's version, for `If-Match`. It changes when the object is edited, and not \
         when its status changes",
    );
    if kind.takes_conditions(method) {
        takes(operation, "If-Match", "Make the change only if the object still has this `ETag`");
        takes(
            operation,
            "If-None-Match",
            "With `*`, make the change only if the object does not exist yet",
        );
        refuses(
            operation,
            "412",
            "The object does not meet the `If-Match` or `If-None-Match` condition",
        );
    }
}

/// Adds an example app, since the schema of an app's file says only that it is an object.
fn give_example(body: &mut RefOr<RequestBody>) {
    let web = json!({"name": "web", "type": "webservice", "properties": {"image": "example/web:1", "ports": [{"port": 8080}]}});
    let app = json!({
        "apiVersion": "core.oam.dev/v1beta1",
        "kind": "Application",
        "metadata": {"name": "hello"},
        "spec": {"components": [web]},
    });
    if let RefOr::T(body) = body
        && let Some(RefOr::T(content)) = body.content.get_mut("application/json")
    {
        content.example = Some(app);
    }
}

fn refuses(operation: &mut Operation, status: &str, description: &str) {
    let content = Content::new(Some(Ref::from_schema_name("Problem")));
    let response =
        ResponseBuilder::new().description(description).content(problem::MEDIA_TYPE, content);
    operation.responses.responses.entry(status.into()).or_insert(response.build().into());
}

fn takes(operation: &mut Operation, header: &str, description: &str) {
    let parameter = ParameterBuilder::new()
        .name(header)
        .parameter_in(ParameterIn::Header)
        .required(Required::False)
        .description(Some(description))
        .schema(Some(String::schema()));
    operation.parameters.get_or_insert_default().push(RefOr::T(parameter.build()));
}

/// Adds a header to each response whose status starts with `statuses`.
fn gives(operation: &mut Operation, statuses: &str, name: &str, description: &str) {
    for (status, response) in &mut operation.responses.responses {
        if let (true, RefOr::T(response)) = (status.starts_with(statuses), response) {
            let mut header = Header::new(String::schema());
            header.description = Some(description.into());
            response.headers.insert(name.into(), RefOr::T(header));
        }
    }
}
