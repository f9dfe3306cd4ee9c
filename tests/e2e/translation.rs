//! What validation cannot show: the translator's jobs running, with no hub or agent in between.

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Api, BUSYBOX_IMAGE, ClusterSpec, Reply, eventually};
use nomadpaas_shared::names::AppId;
use nomadpaas_shared::oam;
use nomadpaas_shared::translate::{self, Job, SecretStore, Target};
use reqwest::Method;
use serde_json::{Value, json};

const NAMESPACE: &str = "tenant-acme";

/// Text that means something to a shell, HCL, Nomad's own substitution or a Go template.
const AWKWARD: [&str; 16] = [
    "${X}",
    "${NOMAD_JOB_ID} ${attr.unique.hostname} ${meta.cloud}",
    "${NOMAD_META_nomadpaas_dollar}",
    "${upper(\"a\")} ${PORT:-80}",
    "$$",
    "$${NOMAD_JOB_ID}",
    "$$${X} $$$${X}",
    "${",
    "%{ if true }x%{ endif }",
    "%%{x} %%%{x} %",
    "{{ env \"HOME\" }} {{{ }}}",
    "\"double\" 'single' `back` \\n \\",
    "two\nlines\r\n\ttabbed\n",
    " # <a&b> ",
    "été 🎉",
    "",
];

fn app() -> Result<AppId> {
    Ok("acme/default/shop".parse()?)
}

/// Registers one component, given as it would be in a file, with its volumes.
async fn deploy(nomad: &Api, component: Value) -> Result<Job> {
    let file = json!({
        "apiVersion": "core.oam.dev/v1beta1",
        "kind": "Application",
        "metadata": {"name": "shop"},
        "spec": {"components": [component]},
    });
    let manifest = oam::parse(file.to_string().as_bytes())?.remove(0);
    let (app, component) = (app()?, &manifest.app.components[0]);
    nomad.post("/namespace", &json!({"Name": NAMESPACE})).await?;
    let target = Target { secrets: SecretStore::NomadVariables, ..Target::new(&app) };
    for volume in translate::volumes(&target, component) {
        let path = format!("/volume/host/create?namespace={NAMESPACE}");
        nomad.put(&path, &json!({"Volume": volume})).await?;
    }
    let job = translate::job(&target, component);
    nomad.post("/jobs", &json!({"Job": job})).await?;
    Ok(job)
}

/// Stores a secret as a Nomad variable, and lets the namespace's tasks read it.
async fn store_secret(nomad: &Api, path: &str, values: &Value) -> Result<()> {
    nomad.post("/namespace", &json!({"Name": NAMESPACE})).await?;
    let variable = app()?.env_id().variable_path(&path.parse()?);
    nomad.put(&format!("/var/{variable}?namespace={NAMESPACE}"), &json!({"Items": values})).await?;
    let rules = format!(
        r#"namespace "{NAMESPACE}" {{ variables {{ path "secrets/*" {{ capabilities = ["read"] }} }} }}"#
    );
    let policy = json!({"Name": "secrets", "Rules": rules, "JobACL": {"Namespace": NAMESPACE}});
    nomad.post("/acl/policy/secrets", &policy).await.map(drop)
}

async fn allocations(nomad: &Api, job: &Job) -> Result<Vec<Value>> {
    let path = format!("/job/{}/allocations?namespace={NAMESPACE}", job.id);
    Ok(serde_json::from_value(nomad.get(&path).await?)?)
}

/// A command that runs `script` for [`prints`]. Nomad can lose the log of a container that exits
/// at once, so the output goes to a file.
fn shell(script: &str) -> Value {
    json!(["/bin/sh", "-ec", format!("exec >\"$NOMAD_ALLOC_DIR/output\"; {script}"), "sh"])
}

/// Waits until a job has run to completion, and checks what its [`shell`] printed.
async fn prints(nomad: &Api, job: &Job, expected: &str) -> Result<()> {
    let id = eventually(&format!("{} completes", job.id), async || {
        let all = allocations(nomad, job).await?;
        let done = all.iter().find(|it| it["ClientStatus"] == "complete");
        let id = done.and_then(|it| it["ID"].as_str()).map(str::to_owned);
        id.with_context(|| format!("tasks: {}", json!(all)[0]["TaskStates"]))
    })
    .await?;
    let request = nomad.request(Method::GET, &format!("/client/fs/cat/{id}?path=alloc/output"));
    assert_eq!(Reply::to(request).await?.success()?.body, expected, "{}", job.id);
    Ok(())
}

/// The IDs of the running allocations, once the job's newest version has deployed.
async fn healthy(nomad: &Api, job: &Job) -> Result<Vec<Value>> {
    eventually(&format!("{} is healthy", job.id), async || {
        let path = format!("/job/{}", job.id);
        let live = nomad.get(&format!("{path}?namespace={NAMESPACE}")).await?;
        let deployment = nomad.get(&format!("{path}/deployment?namespace={NAMESPACE}")).await?;
        let all = allocations(nomad, job).await?;
        let is_done =
            deployment["JobVersion"] == live["Version"] && deployment["Status"] == "successful";
        ensure!(is_done, "{}: {}", deployment["StatusDescription"], json!(all)[0]["TaskStates"]);
        let running = all.iter().filter(|it| it["DesiredStatus"] == "run");
        Ok(running.map(|it| it["ID"].clone()).collect())
    })
    .await
}

#[test]
fn arguments_variables_files_and_secrets_arrive_byte_for_byte() {
    lab::run(async |lab| {
        let cluster = lab.cluster(ClusterSpec::new("aws")).await?;
        let nomad = cluster.nomad();
        let names: Vec<_> = (0..AWKWARD.len()).map(|index| format!("V{index}")).collect();
        let values: Value = names.iter().cloned().zip(AWKWARD).collect();
        let keys: Value = names.iter().map(|name| (name.clone(), name.clone())).collect();
        let variables =
            names.iter().map(|name| format!("\"${name}\"")).collect::<Vec<_>>().join(" ");
        let show_variables = format!(r#"printf '[%s]' "$@" {variables}"#);
        let show_files =
            format!("for f in {}; do printf [; cat /files/$f; printf ]; done", names.join(" "));
        let once = AWKWARD.map(|text| format!("[{text}]")).concat();
        let task = |name, script: &str, properties: Value, traits: Value| {
            let mut task =
                json!({"name": name, "type": "task", "properties": properties, "traits": traits});
            task["properties"]["cmd"] = shell(script);
            task
        };

        store_secret(nomad, "db.main", &values).await?;

        let image = json!({"image": BUSYBOX_IMAGE});
        let items: Vec<_> = names.iter().map(|name| json!({"key": name, "path": name})).collect();
        let storage = |properties| json!([{"type": "storage", "properties": properties}]);
        let cases = [
            (
                task(
                    "docker",
                    &show_variables,
                    json!({"image": BUSYBOX_IMAGE, "args": AWKWARD, "env": values}),
                    json!([]),
                ),
                2,
            ),
            (
                task(
                    "process",
                    &show_variables,
                    json!({"driver": "raw_exec", "args": AWKWARD, "env": values}),
                    json!([]),
                ),
                2,
            ),
            (
                task(
                    "files",
                    &show_files,
                    image.clone(),
                    storage(
                        json!({"configMap": [{"name": "a", "mountPath": "/files", "data": values}]}),
                    ),
                ),
                1,
            ),
            (
                task(
                    "secret-env",
                    &show_variables,
                    image.clone(),
                    json!([{"type": "vault-secret", "properties": {"path": "db.main", "env": keys}}]),
                ),
                1,
            ),
            (
                task(
                    "secret-files",
                    &show_files,
                    image,
                    storage(
                        json!({"secret": [{"name": "db.main", "mountOnly": true, "mountPath": "/files", "items": items}]}),
                    ),
                ),
                1,
            ),
        ];
        let mut jobs = Vec::new();
        for (component, times) in cases {
            jobs.push((deploy(nomad, component).await?, times));
        }
        for (job, times) in jobs {
            prints(nomad, &job, &once.repeat(times)).await?;
        }
        Ok(())
    });
}

#[test]
fn a_missing_key_of_a_secret_fails_the_task_by_name() {
    lab::run(async |lab| {
        let cluster = lab.cluster(ClusterSpec::new("aws")).await?;
        let nomad = cluster.nomad();
        store_secret(nomad, "db", &json!({"password": "hunter2"})).await?;
        let component = json!({
            "name": "missing", "type": "task",
            "properties": {"image": BUSYBOX_IMAGE, "cmd": ["true"]},
            "traits": [{"type": "vault-secret", "properties": {"path": "db", "env": {"A": "no-such"}}}],
        });
        let job = deploy(nomad, component).await?;
        eventually("the task says why it failed", async || {
            let all = json!(allocations(nomad, &job).await?).to_string();
            ensure!(all.contains("the secret db has no key no-such"), "{all}");
            Ok(())
        })
        .await
    });
}

#[test]
fn every_kind_of_mount_is_where_the_file_puts_it() {
    lab::run(async |lab| {
        let cluster = lab.cluster(ClusterSpec::new("aws")).await?;
        let script = "cat /www/page /etc/motd; echo $(grep legacy /etc/hosts); grep -c 'tmpfs /fast' /proc/mounts; \
                      touch /data/a /scratch/a /third/a; stat -c %a /data /scratch /third /etc/motd";
        let job = deploy(cluster.nomad(), json!({
            "name": "mounts", "type": "task",
            "properties": {
                "image": BUSYBOX_IMAGE, "cmd": shell(script),
                "hostAliases": [{"ip": "192.0.2.1", "hostnames": ["legacy.example"]}],
            },
            "traits": [
                {"type": "volume", "properties": {"source": "data", "mountPath": "/data"}},
                {"type": "storage", "properties": {
                    "emptyDir": [
                        {"name": "scratch", "mountPath": "/scratch"},
                        {"name": "third", "mountPath": "/third"},
                        {"name": "fast", "mountPath": "/fast", "medium": "Memory"},
                    ],
                    "configMap": [{
                        "name": "motd", "mountPath": "/etc/motd", "subPath": "motd",
                        "defaultMode": "0640", "data": {"motd": "welcome\n"},
                    }],
                }},
                {"type": "init-container", "properties": {
                    "name": "build", "image": BUSYBOX_IMAGE, "cmd": ["sh", "-c", "echo built >/out/page"],
                    "initMountPath": "/out", "appMountPath": "/www",
                }},
            ],
        }))
        .await?;
        let expected = "built\nwelcome\n192.0.2.1 legacy.example\n1\n777\n777\n777\n640\n";
        prints(cluster.nomad(), &job, expected).await
    });
}

#[test]
fn a_group_reaches_itself_and_is_not_restarted_by_scale_or_ingress() {
    lab::run(async |lab| {
        let cluster = lab.cluster(ClusterSpec::new("aws")).await?;
        let nomad = cluster.nomad();
        let ask = |host| {
            format!("printf 'GET / HTTP/1.0\\r\\n\\r\\n' | nc {host} 9000 | grep -F '${{X}}'")
        };
        let probe = format!("{} && {}", ask("my-tools"), ask("localhost"));
        let mut group = json!({"name": "stack", "type": "service-group", "properties": {"services": [
            {
                "name": "front", "image": BUSYBOX_IMAGE, "cmd": ["serve"], "port": 8080, "needs": ["my-tools"],
                "readinessProbe": {"exec": {"command": ["sh", "-c", probe]}},
                "livenessProbe": {"httpGet": {"path": "/healthz", "port": 8080}},
            },
            {"name": "my-tools", "image": BUSYBOX_IMAGE, "cmd": ["serve", "${X}"], "port": 9000, "env": {"PORT": 9000}},
        ]}});
        let first = healthy(nomad, &deploy(nomad, group.clone()).await?).await?;

        group["traits"] = json!([
            {"type": "scaler", "properties": {"replicas": 2, "max": 3}},
            {"type": "ingress", "properties": {"port": "my-tools"}},
        ]);
        let job = deploy(nomad, group).await?;
        let second = healthy(nomad, &job).await?;
        assert!(second.len() == 2 && second.contains(&first[0]), "{first:?}, then {second:?}");
        assert_eq!(allocations(nomad, &job).await?.len(), 2);
        Ok(())
    });
}

#[test]
fn a_process_is_told_a_port_whose_name_has_a_hyphen() {
    lab::run(async |lab| {
        let cluster = lab.cluster(ClusterSpec::new("aws")).await?;
        let busybox = lab::programs::find("busybox-static")?;
        let script = r#"exec -a httpd "$0" -f -p "$PORT" -h local"#;
        let job = deploy(
            cluster.nomad(),
            json!({
                "name": "process", "type": "webservice", "traits": [{"type": "ingress"}],
                "properties": {
                    "driver": "raw_exec", "cmd": ["/bin/bash", "-c", script, busybox],
                    "ports": [{"name": "my-api", "port": 8080}],
                },
            }),
        )
        .await?;
        assert_eq!(healthy(cluster.nomad(), &job).await?.len(), 1);
        Ok(())
    });
}

#[test]
fn nomad_takes_a_grace_period_that_is_longer_than_a_deployments_usual_deadline() {
    lab::run(async |lab| {
        let server = lab.nomad_server().await?;
        for (kind, seconds) in [("worker", 600), ("daemon", 86_400)] {
            let properties =
                json!({"image": BUSYBOX_IMAGE, "terminationGracePeriodSeconds": seconds});
            deploy(&server.api, json!({"name": kind, "type": kind, "properties": properties}))
                .await?;
        }
        Ok(())
    });
}
