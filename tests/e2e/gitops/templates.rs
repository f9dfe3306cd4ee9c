//! What `nomadpaas new` writes, from the pull request's plan to the sync.

use std::fs;

use anyhow::{Result, ensure};
use nomadpaas_lab::programs::{self, Finished};
use nomadpaas_lab::{self as lab, Hub};
use serde_json::json;
use tokio::process::Command;

use super::forge::{Forge, Repository};
use super::{SOURCE, await_source, objects, refuses, runs};
use crate::acme;

#[test]
fn a_new_service_and_its_database_are_planned_by_ci_and_synced() {
    lab::run(async |lab| {
        let (hub, forge) = (lab.hub().await?, Forge::start(lab).await?);
        forge.allow(&hub).await?;
        acme::create(&hub).await?;
        runs(&hub, "cluster create aws").await?;
        let key = runs(&hub, "key create ci -t acme --role planner").await?;
        let repository = forge.repository("acme").await?;
        let folder = repository.work.display();
        runs(&hub, &format!("new service shop --env dev,prod --dir {folder}")).await?;
        runs(&hub, &format!("new resource db --env prod --dir {folder}")).await?;
        let shop = fs::read_to_string(repository.work.join("apps/prod/shop.yaml"))?;
        let bound = shop.replace("# - {type: binding", "- {type: binding");
        repository.write("apps/prod/shop.yaml", &bound)?;

        let planned = plan(&hub, &key, &repository).await?.success()?;
        for object in ["dev/shop", "prod/db", "prod/shop"] {
            ensure!(planned.contains(&format!("{object} would be revision 1")), "{planned}");
        }
        let commit = repository.push().await?;
        hub.api.post("/tenants/acme/sources", &forge.source(&repository, "1s")).await?;
        let source = await_source(&hub, SOURCE, &commit, "synced").await?;
        assert_eq!(objects(&source), "db synced, shop synced, shop synced");
        let db = hub.api.get("/tenants/acme/resources/db?env=prod").await?;
        assert_eq!(db["git"]["file"], "resources/prod/db.yaml");
        assert_eq!(db["usedBy"], json!(["shop"]));
        let dev = hub.api.get("/tenants/acme/apps/shop?env=dev").await?;
        assert_eq!(dev["urls"], json!(["http://shop.dev.acme.example/"]));

        repository.write("apps/prod/shop.yaml", &shop)?;
        await_source(&hub, SOURCE, &repository.push().await?, "synced").await?;
        refuses(&hub, "resource delete db -t acme -e prod", "belongs to the Git source").await?;

        repository
            .write("apps/dev/shop.yaml", &shop.replace("pathPrefix: /", "host: other.example"))?;
        let refused = plan(&hub, &key, &repository).await?;
        ensure!(
            refused.code == Some(1) && refused.stderr.contains("apps/dev/shop.yaml:"),
            "{refused:?}"
        );
        ensure!(refused.stdout.contains("prod/db stays at revision 1"), "{refused:?}");
        Ok(())
    });
}

/// Runs the workflow's last step.
async fn plan(hub: &Hub, key: &str, repository: &Repository) -> Result<Finished> {
    let mut command = Command::new(programs::find("bash")?);
    command.arg(".github/nomadpaas-plan.sh").current_dir(&repository.work).env_clear().envs([
        ("PATH", format!("{}:/usr/bin:/bin", programs::build_dir().display())),
        ("HOME", repository.work.display().to_string()),
        ("NOMADPAAS_ADDR", hub.api.url()),
        ("NOMADPAAS_TOKEN", key.trim().to_owned()),
        ("NOMADPAAS_TENANT", "acme".to_owned()),
    ]);
    Finished::run(&mut command).await
}
