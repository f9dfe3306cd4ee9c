//! The event log.

use std::net::IpAddr;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::names::{AppName, ClusterName, EnvName, TenantName};

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    /// Rises with each event.
    pub id: u64,
    pub time: DateTime<Utc>,
    #[schema(example = "app.deploy")]
    pub r#type: String,
    pub actor: String,
    pub tenant: Option<TenantName>,
    pub env: Option<EnvName>,
    pub app: Option<AppName>,
    pub cluster: Option<ClusterName>,
    pub message: String,
    /// The tenant that may see the event. A later one of the same name has another id.
    pub tenant_id: Option<Uuid>,
    /// Where the request that caused it came from.
    #[schema(value_type = Option<String>, example = "192.0.2.7")]
    pub address: Option<IpAddr>,
    /// That request's `X-Request-Id`.
    pub request_id: Option<String>,
}
