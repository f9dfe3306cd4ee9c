use super::*;
use crate::model::app::{Argument, DeletionPolicy, Provider, Value, ValuePart};
use crate::translate::Target;
use crate::translate::run::{Action, Run};

const QUEUE: &str = r#"apiVersion: nomadpaas/v1
kind: ResourceClass
metadata: {name: queue}
spec:
  parameters:
    size: {type: integer, minimum: 16, maximum: 64, default: 32}
    owner: {type: name}
    motto: {type: string, default: ""}
  job:
    passwordEnv: PASSWORD
    properties:
      image: queue:1
      args: ["--owner={{ owner }}", "{{ not a name }}"]
      env: {MOTTO: "{{motto}}"}
      port: 80
      memory: "{{ size }}Mi"
  connection: {url: "{{ motto }}:{{ password }}"}
"#;

const BUCKET: &str = "apiVersion: nomadpaas/v1
kind: ResourceClass
metadata: {name: queue}
spec:
  parameters: {motto: {type: string}}
  opentofu: {credentials: aws, files: {main.tf: '# {{ motto }}'}}
";

/// It means something in YAML, a class, a Go template, HCL and a shell.
const TRICKY: &str = "a\": {{ password }} {{ size }} ${var.x} $(id) '\n- b";

fn claim(spec: &str) -> String {
    format!(
        "apiVersion: nomadpaas/v1\nkind: Resource\nmetadata: {{name: jobs}}\nspec:\n  class: queue\n  {spec}\n"
    )
}

fn manifest(class: &str, spec: &str) -> Result<Manifest, Diagnostics> {
    ClaimFile::parse(claim(spec).as_bytes())?.manifest(&Class::parse(class.as_bytes()).unwrap())
}

#[test]
fn a_claim_gets_its_defaults_and_its_text_stays_text() {
    let spec = format!("parameters: {{owner: me, motto: {}}}", serde_json::json!(TRICKY));
    let app = manifest(QUEUE, &spec).unwrap().app;
    let (claim, task) = (app.claim().unwrap(), &app.components[0].tasks[0]);
    assert_eq!(claim.deletion_policy, DeletionPolicy::Retain);
    assert_eq!(claim.parameters[&"size".parse().unwrap()], Argument::Integer(32));
    assert_eq!(task.resources.memory_mb, 32);
    assert_eq!(task.args, ["--owner=me", "{{ not a name }}"]);
    assert_eq!(task.env[&"MOTTO".parse().unwrap()], Value::Text(TRICKY.into()));
    assert!(task.env[&"PASSWORD".parse().unwrap()].is_secret());
    let url =
        vec![ValuePart::Text(TRICKY.into()), ValuePart::Text(":".into()), ValuePart::Password];
    assert_eq!(claim.provider, Provider::Job([("url".parse().unwrap(), url)].into()));
}

#[test]
fn a_modules_parameter_is_in_its_file_of_variables_and_nowhere_else_in_the_job() {
    let component =
        manifest(BUCKET, "parameters: {motto: telltale}").unwrap().app.components.remove(0);
    let run = Run { id: uuid::Uuid::nil(), action: Action::Apply, component };
    let job = run.job(&Target::new(&"acme/default/jobs".parse().unwrap()), "state").unwrap();
    assert_eq!(job.namespace.as_str(), "nomadpaas");
    assert_eq!(serde_json::to_string(&job).unwrap().matches("telltale").count(), 1);
    let mut templates = job.group().tasks[0].templates.iter();
    let holder = templates.find(|it| it.embedded_tmpl.contains("telltale")).unwrap();
    assert!(holder.dest_path.ends_with("/nomadpaas.auto.tfvars.json"), "{holder:?}");
}

#[test]
fn a_wrong_claim_names_its_line_field_and_cause() {
    for (spec, expected) in [
        ("parameters: {}", "line 6: spec.parameters: the class queue needs the parameter `owner`"),
        ("parameters: {owner: a, size: 65}", "size: expected a whole number from 16 to 64"),
        ("parameters: {owner: 'a; b'}", "owner: expected up to 63 letters"),
        ("parameters: {owner: -a}", "owner: expected up to 63 letters"),
        ("parameters: {owner: [a]}", "owner: expected text"),
        ("parameters: {owner: a, sise: 1}", "has no parameter \"sise\"; it has motto, owner, size"),
        ("parameters: [a]", "expected a map"),
        ("deletionPolicy: Orphan", "expected one of Retain, Delete"),
        ("deletionPolcy: Delete", "the nearest known key is `deletionPolicy`"),
    ] {
        let refusal = manifest(QUEUE, spec).unwrap_err().to_string();
        assert!(refusal.contains(expected), "{spec}: {refusal}");
    }
}

#[test]
fn a_wrong_class_is_refused_before_anyone_claims_it() {
    for (class, old, new, expected) in [
        (QUEUE, "--owner={{ owner }}", "{{ motto }}", "can only go under `env`"),
        (QUEUE, "--owner={{ owner }}", "{{ password }}", "has no parameter `password`"),
        (QUEUE, "default: 32", "default: 8", "from 16 to 64"),
        (QUEUE, "maximum", "max", "`max` is not a known key"),
        (QUEUE, "owner: {", "host: {type: name}\n    owner: {", "rename the parameter"),
        (QUEUE, "      port: 80\n", "", "give it a port"),
        (QUEUE, "}}Mi", "}}Xi", "line 16: spec.job.properties.memory"),
        (
            QUEUE,
            "  connection:",
            "    traits: [{type: ingress}]\n  connection:",
            "remove its ingress",
        ),
        (QUEUE, "kind: ResourceClass", "kind: Resource", "expected one of ResourceClass"),
        (BUCKET, "{motto:", "{claim:", "the platform keeps this name"),
        (BUCKET, "{motto:", "{version:", "OpenTofu keeps this name"),
        (BUCKET, "main.tf", "../main.tf", "write it without \"..\""),
        (BUCKET, "main.tf", "nomadpaas.tf.json", "rename this one"),
        (
            BUCKET,
            "credentials: aws",
            "credentials: aws, driftInterval: 1s",
            "this must be at least 30s",
        ),
        (BUCKET, "  opentofu:", "  job: {}\n  opentofu:", "either a `job` or an `opentofu`"),
    ] {
        let refusal = Class::parse(class.replace(old, new).as_bytes()).expect_err(new).to_string();
        assert!(refusal.contains(expected), "{new}: {refusal}");
    }
}

#[test]
fn a_file_may_hold_claims_and_apps_however_it_was_saved() {
    let example = include_str!("../../../../examples/resources/database.yaml");
    let saved = format!("\u{feff}{}", example.replace('\n', "\r\n"));
    let Contents { claims, apps } = parse(saved.as_bytes()).unwrap();
    assert_eq!(apps[0].app.components[0].bindings, [claims[0].name.clone()].into());
    assert_eq!((&claims[0].warnings, &apps[0].warnings), (&vec![], &vec![]));
    let twins = parse(example.replace("name: clock", "name: db").as_bytes()).unwrap_err();
    assert!(twins.to_string().contains("also named \"db\""), "{twins}");
}

#[test]
fn the_example_of_a_cloud_class_is_a_class() {
    let example = include_bytes!("../../../../examples/resources/s3-bucket.class.yaml");
    assert_eq!(Class::parse(example).unwrap().parameters.len(), 2);
}
