//! What a repository can reach: an admin's the fleet, and a tenant's only that tenant.

use std::os::unix::fs::symlink;

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, Hub};
use nomadpaas_shared::oam::MAX_DOCUMENT_BYTES;
use serde_json::Value;

use super::forge::{Forge, Repository};
use super::{SOURCE, await_source, objects, refuses, runs};
use crate::acme::{App, items};

const SHOP: App = App::new("shop", &["aws"]);

fn declared(kind: &str, name: &str, spec: &str) -> String {
    format!("apiVersion: nomadpaas/v1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}")
}

#[test]
fn one_tenants_repository_cannot_create_or_change_anything_of_anothers() {
    lab::run(async |lab| {
        let (hub, forge) = (lab.hub().await?, Forge::start(lab).await?);
        forge.allow(&hub).await?;
        an_admins_repository_sets_the_scene(&hub, &forge).await?;
        let theirs = SHOP.yaml().replace("acme.example", "beta.example");
        let outside = hub.write("beta.yaml", &theirs)?;
        runs(&hub, "deploy -t beta -f beta.yaml").await?;
        let before = all_but_acme(&hub).await?;

        let repository = forge.repository("acme").await?;
        let namesake = SHOP.yaml().replace("{name: shop}", "{name: shop, namespace: tenant-beta}");
        repository.write("shop.yaml", &namesake)?;
        repository.write("tenants/beta/apps/default/shop.yaml", &SHOP.updated().yaml())?;
        repository.write("apps/beta/host.yaml", &theirs)?;
        repository.write("beta.yaml", &declared("Tenant", "beta", "domain: other.example"))?;
        repository.write("new.yaml", &declared("Tenant", "new", "domain: new.example"))?;
        repository.write("own.yaml", &declared("Tenant", "acme", "domain: acme.example"))?;
        repository.write("aws.yaml", &declared("Cluster", "aws", "labels: {env: dev}"))?;
        repository.write("huge.yaml", &"#".repeat(MAX_DOCUMENT_BYTES + 1))?;
        symlink(&outside, repository.work.join("link.yaml"))?;
        symlink(outside.with_file_name(""), repository.work.join("apps/prod"))?;
        let commit = repository.push().await?;
        hub.api.post("/tenants/acme/sources", &forge.source(&repository, "1s")).await?;

        let source = await_source(&hub, SOURCE, &commit, "failed").await?;
        assert_eq!(objects(&source), "shop synced");
        let expected = [
            ("apps/beta/host.yaml", "acme.example"),
            ("apps/prod", "not followed"),
            ("aws.yaml", "only an admin's source"),
            ("beta.yaml", "only an admin's source"),
            ("huge.yaml", "over 256 KiB"),
            ("link.yaml", "not followed"),
            ("new.yaml", "only an admin's source"),
            ("own.yaml", "only an admin's source"),
        ];
        assert_eq!(items(&source["problems"]).count(), expected.len(), "{source}");
        for (problem, (file, cause)) in items(&source["problems"]).zip(expected) {
            let says = problem["detail"].as_str().is_some_and(|it| it.contains(cause));
            ensure!(problem["file"] == file && says, "not {cause:?} of {file}: {problem}");
        }
        assert_eq!(all_but_acme(&hub).await?, before);

        pruning_a_namesake_takes_only_the_tenants_own(&hub, &repository).await?;
        assert_eq!(all_but_acme(&hub).await?, before);
        Ok(())
    });
}

async fn an_admins_repository_sets_the_scene(hub: &Hub, forge: &Forge) -> Result<()> {
    let repository = forge.repository("fleet").await?;
    repository.write("clusters/aws.yaml", &declared("Cluster", "aws", "labels: {cloud: aws}"))?;
    for name in ["acme", "beta"] {
        let tenant = declared("Tenant", name, &format!("domain: {name}.example"));
        repository.write(&format!("tenants/{name}.yaml"), &tenant)?;
    }
    let commit = repository.push().await?;
    hub.api.post("/sources", &forge.source(&repository, "1s")).await?;
    await_source(hub, "/sources/main", &commit, "synced").await?;

    let edits = ["cluster label aws gpu=yes", "tenant update beta --apps 5"];
    for line in edits.into_iter().chain(["tenant delete beta", "cluster delete aws"]) {
        refuses(hub, line, "belongs to the Git source main").await?;
    }
    for line in edits {
        runs(hub, &format!("{line} --force")).await?;
    }
    let source = await_source(hub, "/sources/main", &commit, "outOfSync").await?;
    assert_eq!(objects(&source), "aws outOfSync, acme synced, beta outOfSync");
    runs(hub, "source sync main --fleet --force --wait").await?;
    await_source(hub, "/sources/main", &commit, "synced").await.map(drop)
}

async fn pruning_a_namesake_takes_only_the_tenants_own(hub: &Hub, old: &Repository) -> Result<()> {
    for file in ["shop", "apps/beta/host", "beta", "new", "own", "aws", "huge", "link"] {
        old.remove(&format!("{file}.yaml"))?;
    }
    old.remove("apps/prod")?;
    old.write("blog.yaml", &App::new("blog", &["aws"]).yaml())?;
    let source = await_source(hub, SOURCE, &old.push().await?, "synced").await?;
    assert_eq!((&*objects(&source), hub.api.status(&SHOP.path()).await?), ("blog synced", 404));
    Ok(())
}

async fn all_but_acme(hub: &Hub) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for list in ["/tenants", "/clusters", "/apps", "/events?tenant=beta"] {
        let page = hub.api.get(list).await?;
        let others =
            items(&page["items"]).filter(|it| it["name"] != "acme" && it["tenant"] != "acme");
        all.extend(others.cloned());
    }
    Ok(all)
}
