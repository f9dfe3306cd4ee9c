//! What an app is made of.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::app::Component;
use crate::names::ComponentName;

/// A component as its file gives it, before any cluster's overrides.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ComponentView {
    pub name: ComponentName,
    /// The revision that it is from.
    pub revision: u32,
    #[schema(example = "webservice")]
    pub r#type: String,
    pub images: Vec<String>,
    /// The number of replicas on each cluster.
    pub replicas: u32,
    pub routes: Vec<RouteView>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RouteView {
    pub host: String,
    pub path: String,
    pub port: u16,
    pub tls: bool,
}

impl ComponentView {
    pub fn new(component: &Component, revision: u32) -> Self {
        let images = component.tasks.iter().filter_map(|task| task.runtime.image());
        let routes = component.ingresses.iter().filter_map(|ingress| {
            Some(RouteView {
                host: ingress.host.as_ref()?.to_string(),
                path: ingress.path.path().to_string(),
                port: ingress.port,
                tls: ingress.options.tls.is_some(),
            })
        });
        Self {
            name: component.name.clone(),
            revision,
            r#type: component.kind.name().into(),
            images: images.map(|image| image.name.to_string()).collect(),
            replicas: component.scale.replicas,
            routes: routes.collect(),
        }
    }
}
