//! Nomad's lists of nodes, jobs and allocations, a page at a time.

use std::collections::BTreeMap;

use chrono::DateTime;
use nomadpaas_shared::api::Page;
use nomadpaas_shared::api::inventory::{AllocationView, JobView, NodeView};
use nomadpaas_shared::wire::PageRequest;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::nodes::Node;
use super::{Allocation, JobStub, Nomad, Result};
use crate::clients::call::Call;
use crate::clients::json_stream::JsonStream;
use crate::clients::or_default;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Job {
    #[serde(flatten)]
    stub: JobStub,
    namespace: String,
    r#type: String,
    submit_time: i64,
    #[serde(rename = "JobSummary", deserialize_with = "or_default")]
    summary: JobSummary,
}

#[derive(Default, Deserialize)]
struct JobSummary {
    #[serde(default, rename = "Summary", deserialize_with = "or_default")]
    groups: BTreeMap<String, GroupSummary>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct GroupSummary {
    running: u32,
}

impl Nomad {
    pub async fn list_nodes(&self, page: &PageRequest) -> Result<Page<NodeView>> {
        let request = self.get(["nodes"]).query(&[("resources", true)]);
        let view = |node: Node| NodeView {
            eligible: node.is_eligible(),
            id: node.id,
            name: node.name,
            address: node.address,
            datacenter: node.datacenter,
            node_class: node.class,
            node_pool: node.pool,
            status: node.status,
            draining: node.drain,
            version: node.version,
            resources: node.resources.compute(),
        };
        self.page(request, page, view).await
    }

    pub async fn list_jobs(&self, page: &PageRequest) -> Result<Page<JobView>> {
        let request = self.get(["jobs"]).query(&[("meta", true)]);
        let view = |job: Job| JobView {
            managed: job.stub.is_managed(&job.namespace),
            id: job.stub.id,
            namespace: job.namespace,
            r#type: job.r#type,
            status: job.stub.status,
            running: job.summary.groups.values().map(|group| group.running).sum(),
            submitted_at: DateTime::from_timestamp_nanos(job.submit_time),
        };
        self.page(request, page, view).await
    }

    pub async fn list_allocations(&self, page: &PageRequest) -> Result<Page<AllocationView>> {
        let request = self.get(["allocations"]).query(&[("task_states", false)]);
        let view = |allocation: Allocation| AllocationView {
            id: allocation.id,
            namespace: allocation.namespace,
            job: allocation.job,
            group: allocation.task_group,
            node: allocation.node_name,
            status: allocation.client_status,
            desired: allocation.desired_status,
            created_at: DateTime::from_timestamp_nanos(allocation.create_time),
        };
        self.page(request, page, view).await
    }

    async fn page<T: DeserializeOwned, V>(
        &self,
        request: Call<'_>,
        PageRequest { namespace, limit, cursor }: &PageRequest,
        view: impl Fn(T) -> V,
    ) -> Result<Page<V>> {
        let request = request
            .query(&[("namespace", namespace.as_deref().unwrap_or("*"))])
            .query(&[("per_page", limit)])
            .query(&[("next_token", cursor)]);
        let response = request.success().await?;
        let next = response.headers().get("x-nomad-nexttoken");
        let next = next.map(|token| String::from_utf8_lossy(token.as_bytes()).into_owned());
        let mut items = Vec::new();
        JsonStream::new(&self.http, response).for_each(|item| items.push(view(item))).await?;
        Ok(Page { items, next })
    }
}
