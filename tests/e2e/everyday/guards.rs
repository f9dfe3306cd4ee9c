//! A request that would hurt a running app as a side effect is refused. The hub decides that from
//! its own records, so most of these tests need no cluster to be up.

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, ClusterSpec, Hub, Lab, Reply};
use reqwest::Method;
use serde_json::{Value, json};

use crate::acme::{self, items};
use crate::gitops::forge::Forge;
use crate::gitops::{SOURCE, await_source};

/// A hub with the clusters `aws` and `gcp`, and the tenant `acme`.
async fn hub(lab: &Lab) -> Result<Hub> {
    let hub = lab.hub().await?;
    for name in ["aws", "gcp"] {
        hub.api.post("/clusters", &json!({"name": name})).await?;
    }
    acme::create(&hub).await?;
    Ok(hub)
}

/// An app on `aws`, as the text of its file.
fn app(name: &str, traits: &[Value]) -> String {
    let properties = json!({"image": "lab/web:1", "ports": [{"port": 8080}]});
    let web = json!({"name": "web", "type": "webservice", "targetClusters": ["aws"], "properties": properties, "traits": traits});
    acme::application(name, &json!([web])).to_string()
}

fn route(host: &str, path: &str) -> Value {
    json!({"type": "ingress", "properties": {"host": format!("{host}.acme.example"), "pathPrefix": path}})
}

fn volume(name: &str) -> Value {
    json!({"type": "volume", "properties": {"source": name, "mountPath": "/data"}})
}

/// Runs a line of the CLI for the tenant, and returns all that it printed.
async fn runs(hub: &Hub, line: &str) -> Result<String> {
    let ended = hub.cli(line.split(' ').chain(["--tenant", "acme"])).await?;
    let stderr = ended.stderr.clone();
    Ok(ended.success()? + &stderr)
}

async fn refuses(hub: &Hub, line: &str, cause: &str) -> Result<()> {
    let ended = hub.cli(line.split(' ').chain(["--tenant", "acme"])).await?;
    ensure!(ended.code == Some(1) && ended.stderr.contains(cause), "not {cause:?}: {ended:?}");
    Ok(())
}

async fn deploy(hub: &Hub, file: &str) -> Result<String> {
    hub.write("app.yaml", file)?;
    runs(hub, "deploy").await
}

/// Each app's revision and hosts, such as `shop@1 www`.
async fn apps(hub: &Hub) -> Result<String> {
    let list = hub.api.get("/tenants/acme/apps").await?;
    let apps = items(&list["items"]).map(|it| {
        let urls: Vec<_> = items(&it["urls"]).map(Value::to_string).collect();
        format!("{}@{} {}", it["name"], it["revision"], urls.join("+")).trim().to_owned()
    });
    let text = apps.collect::<Vec<_>>().join(", ");
    Ok(text.replace('"', "").replace("http://", "").replace(".acme.example/", ""))
}

#[test]
fn no_app_takes_requests_from_another_unless_it_is_forced() {
    lab::run(async |lab| {
        let hub = hub(lab).await?;
        deploy(&hub, &app("shop", &[route("www", "/api"), route("*.pages", "/")])).await?;
        for (host, path) in [("WWW", "/api/"), ("www", "/api/v1"), ("mine.pages", "/")] {
            let reply = acme::submit(&hub, "acme", app("blog", &[route(host, path)])).await?;
            ensure!(reply.status == 409 && reply.body.contains("acme/default/shop"), "{reply:?}");
        }

        hub.write("app.yaml", &app("blog", &[route("www", "/api/")]))?;
        refuses(&hub, "deploy --force", "already serves").await?;
        let carved = app("blog", &[route("www", "/api/v1")]);
        hub.write("app.yaml", &carved)?;
        refuses(&hub, "plan", "takes requests from acme/default/shop").await?;
        runs(&hub, "deploy --force").await?;
        deploy(&hub, &carved.replace("lab/web:1", "lab/web:2")).await.map(drop)
    });
}

#[test]
fn one_deploy_moves_or_swaps_hosts_and_is_all_or_nothing() {
    lab::run(async |lab| {
        let hub = hub(lab).await?;
        std::fs::create_dir(hub.write("app.yaml", "")?.with_file_name("apps"))?;
        let write = |a: &[Value], b: &[Value]| {
            hub.write("apps/a.yaml", &app("a", a))?;
            hub.write("apps/b.yaml", &app("b", b))
        };
        let (www, blog) = ([route("www", "/")], [route("blog", "/")]);
        for (a, b, expected) in [
            (&[][..], &www[..], "a@1, b@1 www"),
            (&www, &[], "a@2 www, b@2"),
            (&blog, &www, "a@3 blog, b@3 www"),
            (&www, &blog, "a@4 www, b@4 blog"),
        ] {
            write(a, b)?;
            runs(&hub, "plan -f apps").await?;
            runs(&hub, "deploy -f apps").await?;
            assert_eq!(apps(&hub).await?, expected);
        }

        write(&[www[0].clone(), route("new", "/")], &www)?;
        for command in ["plan -f apps", "deploy -f apps"] {
            refuses(&hub, command, "apps/b.yaml:1").await?;
        }
        assert_eq!(apps(&hub).await?, "a@4 www, b@4 blog");

        // Together the files are larger than one document may be.
        let padding = format!("\n#{}", " ".repeat(200 * 1024) + "end");
        hub.write("apps/a.yaml", &(app("a", &www) + &padding))?;
        hub.write("apps/b.yaml", &(app("b", &blog) + &padding))?;
        runs(&hub, "deploy -f apps").await.map(drop)
    });
}

#[test]
fn one_commit_swaps_hosts_and_git_passes_the_same_guards() {
    lab::run(async |lab| {
        let (hub, forge) = (hub(lab).await?, Forge::start(lab).await?);
        forge.allow(&hub).await?;
        let repository = forge.repository("acme").await?;
        let (www, blog) = ([route("www", "/")], [route("blog", "/")]);
        let push = async |a: &str, b: &str| {
            repository.write("a.yaml", a)?;
            repository.write("b.yaml", b)?;
            repository.push().await
        };
        let commit = push(&app("a", &www), &app("b", &blog)).await?;
        hub.api.post("/tenants/acme/sources", &forge.source(&repository, "1s")).await?;
        await_source(&hub, SOURCE, &commit, "synced").await?;

        let commit = push(&app("a", &blog), &app("b", &www)).await?;
        await_source(&hub, SOURCE, &commit, "synced").await?;
        assert_eq!(apps(&hub).await?, "a@2 blog, b@2 www");

        let on_no_cluster = app("a", &www).replace("aws", "moon");
        let commit = push(&on_no_cluster, &app("b", &[])).await?;
        await_source(&hub, SOURCE, &commit, "failed").await?;
        assert_eq!(apps(&hub).await?, "a@2 blog, b@2 www", "b keeps the host that a cannot take");

        let shared = app("b", &[route("new", "/b")]);
        let commit = push(&app("a", &[route("new", "/"), volume("data")]), &shared).await?;
        await_source(&hub, SOURCE, &commit, "synced").await?;
        let renamed = app("a", &[route("new", "/"), volume("files")]);
        let commit = push(&renamed, &shared).await?;
        let source = await_source(&hub, SOURCE, &commit, "failed").await?;
        ensure!(source["problems"].to_string().contains("nomadpaas deploy --force"), "{source}");

        hub.write("app.yaml", &renamed)?;
        runs(&hub, "deploy --force").await?;
        runs(&hub, "source sync main --wait").await?;
        await_source(&hub, SOURCE, &commit, "synced").await.map(drop)
    });
}

#[test]
fn git_does_not_rename_an_app_away_from_its_volume() {
    lab::run(async |lab| {
        let (hub, forge) = (hub(lab).await?, Forge::start(lab).await?);
        forge.allow(&hub).await?;
        let repository = forge.repository("acme").await?;
        repository.write("app.yaml", &app("old", &[volume("data")]))?;
        let commit = repository.push().await?;
        let mut source = forge.source(&repository, "1s");
        source["prune"] = true.into();
        hub.api.post("/tenants/acme/sources", &source).await?;
        await_source(&hub, SOURCE, &commit, "synced").await?;

        repository.write("app.yaml", &app("new", &[volume("data")]))?;
        let source = await_source(&hub, SOURCE, &repository.push().await?, "failed").await?;
        ensure!(source["problems"].to_string().contains("keep the name old"), "{source}");
        assert_eq!(apps(&hub).await?, "old@1");
        Ok(())
    });
}

#[test]
fn secret_set_merges_and_what_an_app_reads_goes_only_by_force() {
    lab::run(async |lab| {
        let hub = hub(lab).await?;
        let keys =
            async || anyhow::Ok(hub.api.get("/tenants/acme/secrets/db").await?["keys"].take());
        let reads = [
            json!({"type": "vault-secret", "properties": {"path": "db", "env": {"USER": "user"}}}),
        ];
        runs(&hub, "secret set db user=shop password=one spare=x").await?;
        for name in ["blog", "shop"] {
            deploy(&hub, &app(name, &reads)).await?;
        }

        runs(&hub, "secret set db password=two").await?;
        assert_eq!(keys().await?, json!(["password", "spare", "user"]));
        runs(&hub, "secret unset db spare").await?;
        for line in
            ["secret unset db user", "secret set db password=x --replace", "secret delete db"]
        {
            refuses(&hub, line, "the app shop reads the key user").await?;
        }
        let reply = Reply::to(hub.api.request(Method::DELETE, "/tenants/acme/secrets/db")).await?;
        ensure!(reply.status == 409 && items(&reply.json()?["errors"]).count() == 2, "{reply:?}");
        assert_eq!(keys().await?, json!(["password", "user"]));

        runs(&hub, "secret set db token=x --replace --force").await?;
        assert_eq!(keys().await?, json!(["token"]));
        runs(&hub, "secret set db user=shop").await?;
        runs(&hub, "secret delete db --force").await.map(drop)
    });
}

#[test]
fn the_only_certificate_of_a_served_host_goes_only_by_force() {
    lab::run(async |lab| {
        let hub = hub(lab).await?;
        for name in ["www", "other"] {
            let made = rcgen::generate_simple_self_signed([format!("{name}.acme.example")])?;
            hub.write(
                &format!("{name}.pem"),
                &(made.cert.pem() + &made.signing_key.serialize_pem()),
            )?;
        }
        runs(&hub, "certificate put first --cert www.pem").await?;
        let secure =
            json!({"type": "ingress", "properties": {"host": "www.acme.example", "tls": true}});
        deploy(&hub, &app("shop", &[secure])).await?;

        for line in ["certificate delete first", "certificate put first --cert other.pem"] {
            refuses(&hub, line, "acme/default/shop serves www.acme.example").await?;
        }
        runs(&hub, "certificate put second --cert www.pem").await?;
        runs(&hub, "certificate delete first").await?;
        runs(&hub, "certificate delete second --force").await.map(drop)
    });
}

#[test]
fn no_deploy_rollback_promotion_or_claim_swaps_data_for_an_empty_volume() {
    const KEEP: &str = "to keep the data, mount the host volume";

    lab::run(async |lab| {
        // Only a revision that is healthy may be promoted, so this one needs a cluster.
        let (hub, [_aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        hub.api.post("/clusters", &json!({"name": "gcp"})).await?;
        acme::create(&hub).await?;
        deploy(&hub, &app("shop", &[volume("data")])).await?;
        runs(&hub, "deploy --env prod").await?;
        hub.write("app.yaml", &app("shop", &[volume("data")]).replace("aws", "gcp"))?;
        refuses(&hub, "deploy", "on the cluster gcp without the data").await?;
        hub.write("app.yaml", &app("shop", &[volume("files")]))?;
        refuses(&hub, "deploy", KEEP).await?;
        assert_eq!(apps(&hub).await?, "shop@1");

        runs(&hub, "deploy --force --wait").await?;
        for line in ["rollback shop --to 1", "promote shop --to prod"] {
            refuses(&hub, line, KEEP).await?;
        }
        runs(&hub, "rollback shop --to 1 --force").await?;

        let class = include_str!("../../../hub/classes/redis.yaml")
            .replace("name: redis\n", "name: cache\n");
        let claim = "{apiVersion: nomadpaas/v1, kind: Resource, metadata: {name: kv}, spec: {class: cache}}";
        hub.write("class.yaml", &class)?;
        hub.cli(["class", "put", "-f", "class.yaml"]).await?.success()?;
        deploy(&hub, claim).await?;
        hub.write("class.yaml", &class.replace("source: redis", "source: keys"))?;
        hub.cli(["class", "put", "-f", "class.yaml"]).await?.success()?;
        refuses(&hub, "deploy", KEEP).await
    });
}

#[test]
fn a_deploy_that_pulls_no_new_build_says_so_and_names_the_command() {
    lab::run(async |lab| {
        let hub = hub(lab).await?;
        let always = r#"", "imagePullPolicy": "Always"#;
        let pinned = format!("lab/web@sha256:{}{always}", "0".repeat(64));
        for (image, is_stale) in [
            (&*format!("lab/web:1{always}"), true),
            ("lab/web:latest", true),
            ("registry.example:5000/web", true),
            ("lab/web:2", false),
            (&*pinned, false),
        ] {
            let file = app("shop", &[]).replace("lab/web:1", image);
            let (first, again) = (deploy(&hub, &file).await?, deploy(&hub, &file).await?);
            ensure!(!first.contains("old build") && again.contains("unchanged"), "{first}{again}");
            ensure!(again.contains("the old build still runs") == is_stale, "{image}: {again}");
            if is_stale {
                let command = again.split('`').nth(1).context("it names a command")?;
                assert_eq!(command, "nomadpaas restart acme/default/shop --component web");
            }
        }
        Ok(())
    });
}
