//! The dashboard's files. They are public: all that it shows comes from the API.

use axum::Router;
use axum::extract::Path;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use rust_embed::{Embed, EmbeddedFile};

use super::problem;

/// Nothing inline and nothing from elsewhere. With Trusted Types, no script can turn a string into
/// markup either.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// `make dashboard` adds `site/`.
#[derive(Embed)]
#[folder = "ui/dist"]
struct Built;

pub fn routes() -> Router {
    let page = get(async || page(Built::get));
    ["/", "/ui", "/ui/", "/ui/{*page}"]
        .into_iter()
        .fold(Router::new(), |router, path| router.route(path, page.clone()))
        .route("/ui/assets/{name}", get(asset))
        .method_not_allowed_fallback(problem::no_method)
}

/// Serves the single-page app for every deep link. It does its own routing.
fn page(find: impl Fn(&str) -> Option<EmbeddedFile>) -> Response {
    let file = find("site/index.html").or_else(|| find("missing.html"));
    file.map_or_else(|| StatusCode::NOT_FOUND.into_response(), |file| send(file, "no-cache"))
}

async fn asset(Path(name): Path<String>, uri: Uri) -> Response {
    let is_plain = !name.contains(['/', '\\']);
    match is_plain.then(|| Built::get(&format!("site/assets/{name}"))).flatten() {
        // Its name holds a hash of its content.
        Some(file) => send(file, "public, max-age=31536000, immutable"),
        None => problem::no_route(uri).await.into_response(),
    }
}

fn send(file: EmbeddedFile, caching: &str) -> Response {
    let headers = [
        (CONTENT_TYPE, file.metadata.mimetype()),
        (CACHE_CONTROL, caching),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
    ];
    (headers, file.data).into_response()
}

#[cfg(test)]
mod tests {
    use axum::body::{Body, to_bytes};
    use axum::http::Request;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test]
    async fn a_hub_built_without_node_says_how_to_get_the_dashboard() {
        let response = page(|name| Built::get(name).filter(|_| !name.starts_with("site/")));
        assert_eq!(response.status(), 200);
        let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
        assert!(String::from_utf8_lossy(&body).contains("make dashboard"));
    }

    #[tokio::test]
    async fn a_deep_link_gets_the_page_and_a_missing_asset_does_not() {
        for (path, status, kind) in [
            ("/", 200, "text/html"),
            ("/ui/tenants/acme", 200, "text/html"),
            ("/ui/assets/gone.js", 404, problem::MEDIA_TYPE),
            ("/ui/assets/..%2F..%2Fmissing.html", 404, problem::MEDIA_TYPE),
        ] {
            let request = Request::get(path).body(Body::empty()).unwrap();
            let response = routes().oneshot(request).await.unwrap();
            assert_eq!(response.status(), status, "{path}");
            assert_eq!(response.headers()[CONTENT_TYPE], kind, "{path}");
        }
    }
}
