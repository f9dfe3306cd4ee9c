//! The platform never changes a job that it does not own.

use anyhow::Result;
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, WEB_IMAGES};
use serde_json::{Value, json};

use crate::acme::{self, App, NAMESPACE};

/// Jobs that others made: an unrelated one, one in the tenant's namespace, one named like a
/// component of a managed app, and one with the ID that the app `blog` needs.
const FOREIGN_JOBS: [(&str, &str); 4] = [
    ("default", "shop--web"),
    (NAMESPACE, "legacy"),
    (NAMESPACE, "shop--cache"),
    (NAMESPACE, "blog--web"),
];

#[test]
fn a_foreign_job_is_never_touched_even_when_an_app_needs_its_id() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let [shop, blog] = ["shop", "blog"].map(|name| App::new(name, &["aws"]));
        acme::create(&hub).await?;
        shop.deploy(&hub).await?;
        for (namespace, id) in FOREIGN_JOBS {
            let task =
                json!({"Name": "web", "Driver": "docker", "Config": {"image": WEB_IMAGES[1]}});
            let groups = json!([{"Name": "web", "Tasks": [task]}]);
            let job = json!({"Job": {"ID": id, "Namespace": namespace, "TaskGroups": groups}});
            aws.nomad().post("/jobs", &job).await?;
        }
        let registered = foreign_jobs(&aws).await?;

        blog.submit(&hub).await?;
        let failed = blog.await_phase(&hub, "failed").await?;
        let reason = failed["clusters"][0]["message"].to_string();
        assert!(reason.contains("blog--web"), "the reason names the job: {failed}");

        // Only `blog` fails, and neither an agent restart nor a delete removes the foreign jobs.
        aws.node().agent.restart().await?;
        shop.updated().deploy(&hub).await?;
        for app in [shop, blog] {
            hub.api.delete(&app.path()).await?;
            acme::await_gone(&hub, &app.path()).await?;
        }
        shop.await_removed(&aws).await?;
        assert_eq!(foreign_jobs(&aws).await?, registered);
        Ok(())
    });
}

async fn foreign_jobs(cluster: &Cluster) -> Result<Vec<Value>> {
    let mut marks = Vec::new();
    for (namespace, id) in FOREIGN_JOBS {
        let job = cluster.nomad().get(&format!("/job/{id}?namespace={namespace}")).await?;
        marks.push(json!([id, job["JobModifyIndex"], job["Stop"]]));
    }
    Ok(marks)
}
