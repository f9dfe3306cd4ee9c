//! Nomad's variables, and the policies that let a namespace's tasks read them.

use std::collections::BTreeMap;

use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};

use super::{CasOutcome, Nomad, Result, Scoped};
use crate::clients::call::{Call, optional};
use crate::clients::or_default;

/// A Nomad variable. It has no `Debug`, since its items may be secret.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Variable {
    #[serde(deserialize_with = "or_default")]
    pub items: BTreeMap<String, String>,
    /// 0 for a variable that does not exist yet.
    pub modify_index: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct WorkloadPolicy {
    pub name: String,
    pub description: String,
    pub rules: String,
    #[serde(rename = "JobACL")]
    pub workloads: Option<Workloads>,
}

/// The jobs whose workload identities a policy is attached to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Workloads {
    pub namespace: String,
    /// Empty for every job.
    #[serde(rename = "JobID")]
    pub job: String,
}

impl Nomad {
    pub const ACLS_OFF: &str = "ACL support disabled";

    /// Fails with [`ACLS_OFF`](Self::ACLS_OFF) where there are no policies.
    pub async fn workload_policy(&self, name: &str) -> Result<Option<WorkloadPolicy>> {
        optional(self.get(["acl", "policy", name]).read().await)
    }

    pub async fn put_workload_policy(&self, policy: &WorkloadPolicy) -> Result<()> {
        self.request(Method::POST, ["acl", "policy", &policy.name]).json(policy).done().await
    }

    pub async fn delete_workload_policy(&self, name: &str) -> Result<()> {
        self.request(Method::DELETE, ["acl", "policy", name]).done().await
    }
}

impl<'a> Scoped<'a> {
    pub(super) fn at_variable(self, method: Method, path: &str) -> Call<'a> {
        self.request(method, ["var"].into_iter().chain(path.split('/')))
    }

    pub async fn variable(self, path: &str) -> Result<Option<Variable>> {
        optional(self.at_variable(Method::GET, path).read().await)
    }

    /// Writes `variable` if the stored one is still at its index.
    pub async fn swap_variable(self, path: &str, variable: &Variable) -> Result<CasOutcome> {
        let request = self.at_variable(Method::PUT, path).json(variable);
        self.if_still_at(variable.modify_index, request).await
    }

    pub async fn delete_variable_at(self, path: &str, index: u64) -> Result<CasOutcome> {
        self.if_still_at(index, self.at_variable(Method::DELETE, path)).await
    }

    async fn if_still_at(self, index: u64, request: Call<'_>) -> Result<CasOutcome> {
        let response = request.query(&[("cas", index)]).send().await?;
        // A conflict comes with the stored items, which must not reach an error's text.
        if response.status() == StatusCode::CONFLICT {
            return Ok(CasOutcome::Conflict);
        }
        self.nomad.http.check(response).await.map(|_| CasOutcome::Done)
    }
}
