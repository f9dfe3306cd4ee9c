//! Secrets, from the hub to the tasks, through Vault and through Nomad's variables.

mod engines;
pub mod leaks;
mod neighbours;
mod registry;
pub mod scene;

use std::fs;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::programs::Finished;
use nomadpaas_lab::{self as lab, BUSYBOX_IMAGE, ClusterSpec, Lab, eventually};
use registry::Registry;
use scene::{Scene, idle, worker};
use serde_json::{Value, json};

use crate::acme::{self, NAMESPACE, items};

const TOKEN_FILE: &str = "vault.token";

/// Every value in these tests has this in it, and nothing else does.
const MARKER: &str = "kumquat";

const FIRST: &str =
    "kumquat \"double\" 'single' $HOME ${NOMAD_JOB_ID} # \\n \\\r\n{{ x }} <é>\nend\n";
const SECOND: &str = "second \"kumquat\"\n$2";
const INLINE: &str = "inline \"kumquat\"\n$3";
const PASSWORD: &str = "{\n \"key\": \"kumquat\\n\" # ${x} é\n}";

#[test]
fn secrets_reach_their_own_tasks_through_nomad_variables_and_nothing_else() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let scene = Scene { hub, aws, vault: None };
        in_either_store(lab, &scene).await?;
        engines::need_vault(&scene).await?;
        nothing_is_left_of_a_deleted_tenant(&scene).await
    });
}

#[test]
fn secrets_reach_their_own_tasks_through_vault_and_nothing_else() {
    lab::run(async |lab| {
        let vault = lab.vault().await?;
        // Only in development mode does Vault start with this engine.
        vault.api.delete("/sys/mounts/secret").await?;
        let token = lab.dir().join(TOKEN_FILE);
        fs::write(&token, &vault.api.token)?;
        let spec = ClusterSpec::new("aws").vault(&vault);
        let spec = spec.agent_env("VAULT_TOKEN_FILE", token.display().to_string());
        let (hub, [aws]) = lab.fleet([spec]).await?;
        let scene = Scene { hub, aws, vault: Some(vault) };
        in_either_store(lab, &scene).await?;
        engines::give_values_that_belong_together(&scene).await?;
        a_sealed_vault_holds_up_only_what_needs_it(&scene).await?;
        nothing_is_left_of_a_deleted_tenant(&scene).await
    });
}

/// From its next start, the agent has only the rights that `setup` gives it in Vault.
async fn give_up_the_root_token(lab: &Lab, Scene { aws, vault, .. }: &Scene) -> Result<()> {
    let Some(vault) = vault else { return Ok(()) };
    let (mut setup, out) = (aws.node().command("nomadpaas-agent")?, lab.dir().join("tokens"));
    setup.args(["setup", "--cluster", "aws", "--out"]).arg(&out);
    for (address, token, api) in [
        ("NOMAD_ADDR", "NOMAD_TOKEN", aws.nomad()),
        ("CONSUL_HTTP_ADDR", "CONSUL_HTTP_TOKEN", aws.consul()),
        ("VAULT_ADDR", "VAULT_TOKEN", &vault.api),
    ] {
        setup.env(address, api.url()).env(token, &api.token);
    }
    Finished::run(&mut setup).await?.success()?;
    let tokens = fs::read_to_string(out.join("writer.env"))?;
    let token = tokens.lines().find_map(|line| line.strip_prefix("VAULT_TOKEN="));
    Ok(fs::write(lab.dir().join(TOKEN_FILE), token.context("setup made no token for Vault")?)?)
}

async fn in_either_store(lab: &Lab, scene: &Scene) -> Result<()> {
    acme::create(&scene.hub).await?;
    let registry = Registry::start(lab, "robot", PASSWORD).await?;
    scene.deploy("shop", shop(&registry)).await?;
    an_app_waits_for_its_secrets_and_says_so(scene).await?;
    values_arrive_exactly(scene).await?;
    a_new_value_replaces_only_the_component_that_reads_it(scene).await?;
    give_up_the_root_token(lab, scene).await?;
    an_edit_is_repaired_and_nothing_else_is_written(scene).await?;
    neighbours::read_only_their_own(scene).await?;
    a_removal_takes_only_what_the_hub_gave(scene).await?;
    leaks::none(lab, scene, &[FIRST, SECOND, INLINE, PASSWORD]).await
}

/// `web` reads secrets in every way, beside a task that reads none. `private` needs a login.
fn shop(registry: &Registry) -> Value {
    let script = r#"printf %s "$TRAIT" >trait; printf %s "$REF" >ref; printf %s "$INLINE" >inline
                    cat /run/db >file"#;
    let inline = json!({
        "name": "given", "stringData": {"a": INLINE},
        "mountToEnv": {"envName": "INLINE", "secretKey": "a"},
    });
    let mut web = worker(
        "web",
        script,
        &json!([
            {"type": "vault-secret", "properties": {
                "path": "pay/db.main", "env": {"TRAIT": "pass-word"},
                "files": [{"key": "pass-word", "mountPath": "/run/db"}],
            }},
            {"type": "storage", "properties": {"secret": [inline]}},
            {"type": "sidecar", "properties": {"name": "aside", "image": BUSYBOX_IMAGE, "cmd": idle("true")}},
        ]),
    );
    let reference = json!({"secretKeyRef": {"name": "pay/db.main", "key": "pass-word"}});
    web["properties"]["env"] = json!([{"name": "REF", "valueFrom": reference}]);

    let mut private = worker("private", "env >env", &json!([]));
    private["properties"]["image"] = json!(registry.image);
    private["properties"]["imagePullSecrets"] = json!(["registry"]);
    json!([web, private])
}

async fn an_app_waits_for_its_secrets_and_says_so(scene: &Scene) -> Result<()> {
    scene.set("registry", &json!({"username": "robot", "password": PASSWORD})).await?;
    scene.await_app("shop", "waiting for the secret pay/db.main, which is not set").await?;
    scene.set("pay/db.main", &json!({"other": MARKER})).await?;
    scene.await_app("shop", "pay/db.main to have the key pass-word").await?;
    let job = format!("/job/shop--web?namespace={NAMESPACE}");
    assert_eq!(scene.aws.nomad().status(&job).await?, 404);

    scene.hub.write("value", FIRST)?;
    let set = "secret set pay/db.main --tenant acme --from-file pass-word=value";
    scene.hub.cli(set.split(' ')).await?.success()?;
    scene.await_app("shop", r#""phase":"healthy""#).await
}

async fn values_arrive_exactly(scene: &Scene) -> Result<()> {
    for (file, value) in [("trait", FIRST), ("ref", FIRST), ("file", FIRST), ("inline", INLINE)] {
        assert_eq!(scene.output(NAMESPACE, "shop--web", file).await?, value, "{file}");
    }
    let env = scene.output(NAMESPACE, "shop--private", "env").await?;
    ensure!(env.contains("NOMAD_ALLOC_ID"), "{env}");
    ensure!([MARKER, "robot", "VAULT_TOKEN"].iter().all(|it| !env.contains(it)), "{env}");
    Ok(())
}

async fn a_new_value_replaces_only_the_component_that_reads_it(scene: &Scene) -> Result<()> {
    let before = scene.allocation(NAMESPACE, "shop--web").await?;
    scene.set("pay/db.main", &json!({"pass-word": SECOND})).await?;
    for file in ["trait", "ref", "file"] {
        eventually(&format!("{file} has the new value"), async || {
            let value = scene.output(NAMESPACE, "shop--web", file).await?;
            ensure!(value == SECOND, "{value:?}");
            Ok(())
        })
        .await?;
    }
    let after = scene.allocation(NAMESPACE, "shop--web").await?;
    assert_eq!((&before["JobVersion"], &after["JobVersion"]), (&json!(0), &json!(1)));
    let private = scene.allocation(NAMESPACE, "shop--private").await?;
    assert_eq!(private["JobVersion"], 0, "{private}");
    assert_eq!(private["TaskStates"]["private"]["Restarts"], 0, "{private}");
    Ok(())
}

async fn an_edit_is_repaired_and_nothing_else_is_written(scene: &Scene) -> Result<()> {
    let agent = &scene.aws.node().agent;
    let key_copies = || agent.log().map(|log| log.matches("gave Vault Nomad's").count());
    let untouched = (scene.stored("given").await?, key_copies()?);
    // An agent that has just become the writer reconciles everything at once.
    agent.stop().await?;
    scene.store("registry", &json!({"username": "someone"})).await?;
    let (api, rights) = match &scene.vault {
        Some(vault) => (&vault.api, "/auth/jwt-nomad/role/tenant-acme--default"),
        None => (scene.aws.nomad(), "/acl/policy/tenant-acme--default--secrets"),
    };
    api.delete(rights).await?;
    agent.start()?;
    eventually("the secret and the rights are back, with an event each", async || {
        let (stored, _) = scene.stored("registry").await?.context("it is gone")?;
        ensure!(stored["password"] == PASSWORD, "{stored}");
        api.get(rights).await?;
        let events = scene.hub.api.get("/events").await?;
        let count = |kind| items(&events["items"]).filter(|it| it["type"] == kind).count();
        ensure!((count("secret.drift"), count("tenant.drift")) == (1, 1), "{events}");
        scene.is_in_state("/tenants/acme/secrets/given", "stored").await
    })
    .await?;
    assert_eq!((scene.stored("given").await?, key_copies()?), untouched);
    Ok(())
}

async fn a_removal_takes_only_what_the_hub_gave(scene: &Scene) -> Result<()> {
    scene.store("theirs", &json!({"a": "the operator's"})).await?;
    let theirs = scene.stored("theirs").await?;
    for (path, value, state) in [
        ("theirs", FIRST, "NomadPaaS did not create it"),
        ("ours", FIRST, "stored"),
        ("ours", SECOND, "stored"),
    ] {
        scene.set(path, &json!({"a": value})).await?;
        let at = format!("/tenants/acme/secrets/{path}");
        eventually(&format!("{path}: {state}"), async || scene.is_in_state(&at, state).await)
            .await?;
    }
    for path in ["theirs", "ours"] {
        scene.hub.cli(["secret", "delete", path, "--tenant", "acme"]).await?.success()?;
    }
    eventually("both removals are done", async || {
        let log = scene.aws.node().agent.log()?;
        let is_done = |line: &str| line.contains("removed") && line.contains("default/theirs");
        ensure!(log.lines().any(is_done), "the agent has not got to theirs");
        ensure!(scene.stored("ours").await?.is_none(), "ours is still stored");
        Ok(())
    })
    .await?;
    assert_eq!(scene.stored("theirs").await?, theirs);
    if let Some(vault) = &scene.vault {
        assert_eq!(vault.api.status("/secret/metadata/tenant-acme--default/ours").await?, 404);
    }
    Ok(())
}

async fn a_sealed_vault_holds_up_only_what_needs_it(scene: &Scene) -> Result<()> {
    let vault = scene.vault.as_ref().context("this takes a Vault")?;
    vault.seal().await?;
    scene.aws.node().agent.restart().await?;
    scene.set("late", &json!({"a": FIRST})).await?;
    scene.deploy("plain", json!([worker("web", "true", &json!([]))])).await?;
    let late = async |words| scene.is_in_state("/tenants/acme/secrets/late", words).await;
    eventually("the secret waits", async || late("sealed").await).await?;
    scene.await_app("plain", r#""phase":"healthy""#).await?;
    let variables = format!("/vars?namespace={NAMESPACE}&prefix=secrets");
    assert_eq!(scene.aws.nomad().get(&variables).await?, json!([]));

    vault.unseal().await?;
    eventually("the secret is delivered", async || late("stored in Vault").await).await
}

async fn nothing_is_left_of_a_deleted_tenant(scene: &Scene) -> Result<()> {
    // The leases of the dynamic engine are Nomad tokens that are named after their role.
    let has_lease = async || {
        anyhow::Ok(scene.aws.nomad().get("/acl/tokens").await?.to_string().contains("acme"))
    };
    assert_eq!(has_lease().await?, scene.vault.is_some());
    scene.hub.api.delete("/tenants/acme?force=true").await?;
    acme::await_gone(&scene.hub, "/tenants/acme").await?;
    assert!(!has_lease().await?, "a lease outlived its tenant");
    let (nomad, consul) = (scene.aws.nomad(), scene.aws.consul());
    let mut lists = vec![
        (nomad, "/acl/policies"),
        (consul, "/kv/nomadpaas/aws/secret-access/?keys"),
        (consul, "/kv/nomadpaas/aws/records/secret/?keys"),
    ];
    if let Some(vault) = &scene.vault {
        let variables = nomad.get("/vars?namespace=*").await?;
        ensure!(items(&variables).all(|it| it["Namespace"] == "nomadpaas"), "{variables}");
        lists.extend(
            [
                "/secret/metadata?list=true",
                "/sys/policies/acl?list=true",
                "/auth/jwt-nomad/role?list=true",
                "/identity/entity-alias/id?list=true",
                "/pki/roles?list=true",
                "/nomad/role?list=true",
            ]
            .map(|list| (&vault.api, list)),
        );
    } else {
        lists.push((nomad, "/vars?namespace=*"));
    }
    for (api, list) in lists {
        let left = api.get(list).await?.to_string();
        ensure!(!left.contains("acme") && left.contains("globex"), "{list} has {left}");
    }
    Ok(())
}
