//! Every route of the OpenAPI document has a command. A relay in front of the hub sees the calls.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use nomadpaas_lab::{self as lab, Reply};
use serde_json::Value;
use tokio::net::TcpListener;

use super::User;
use crate::acme::App;

/// Routes that have no command: the dashboard's sign-in, and a Git server's webhook.
const FOR_OTHERS: [&str; 3] = ["GET /auth/oidc", "POST /auth/oidc/token", "POST /hooks/git/{id}"];

/// These succeed on a hub whose one cluster has no agent.
const CARRIED_OUT: &str = "
    whoami
    hub health
    hub metrics
    cluster create aws --label cloud=aws
    cluster label aws region=eu
    cluster join-token aws --ttl 1m --uses 1
    cluster list a --label cloud=aws --state pending,online --agent-version 1
    cluster show aws
    cluster confirm-removals aws --yes
    fleet
    status
    agent list --cluster aws
    authority show
    authority set --lifetime 1h
    authority rotate
    authority retire --yes
    key create ci --role viewer
    key list
    key revoke ci --yes
    tenant create acme --domain acme.example --rate-limit 5 --frame-options none
    tenant update acme --apps 9 --max-server-errors 50 --referrer-policy origin
    tenant list
    context set --tenant acme
    key create ci --role deployer
    key list
    key revoke ci --cascade --yes
    secret set db user=shop
    secret set db user=shop password=x --replace --force
    secret unset db password
    secret show db
    secret list
    secret delete db --yes
    certificate put www --cert www.pem
    certificate show www
    certificate list
    certificate delete www --yes
    status
    init shop --host old.acme.example
    deploy
    plan -f new.yaml
    deploy -f new.yaml
    status --all
    status acme/default/shop
    apps s --tenant acme --env default --cluster aws --phase pending,unknown
    catalog s --tenant acme --env default --phase pending,unknown
    components
    instances --component web --cluster aws
    history
    history --revision 1
    diff --from 1 --to 2
    rollback --to 1 --plan
    rollback --to 1
    events acme/default/shop --type app.deploy --actor admin --since 1h --until 0s --request r
    source list
    source list --fleet
    class put -f class.yaml
    class list
    class show s3-bucket
    class delete s3-bucket --yes
    deploy -f database.yaml
    deploy -f claim.yaml --force
    volume list
    resource list
    resource list --all
    resource show db
    delete clock --yes
    resource delete db --yes
    resource delete kv --yes
    cluster cordon aws
    cluster drain aws --yes
    cluster uncordon aws
";

/// The hub understands these, and may refuse them for want of an agent or of something to act on.
const UNDERSTOOD: &str = "
    cluster nodes aws
    cluster jobs aws --namespace default
    cluster allocations aws --namespace default
    catalog --backstage
    agent revoke nobody --cluster aws --yes
    override list --cluster aws
    override accept --cluster aws
    override revert --cluster aws --yes
    retry --cluster aws
    consul-token --cluster aws
    consul-token --cluster aws --rotate --yes
    logs --component web --instance abcd --task web --stream stderr --tail 5
    exec --component web --instance abcd --task web
    restart --instance abcd
    scale --reset
    run blog
    rollout pause
    rollout resume
    rollout abort
    promote --to prod --revision 9
    source add main file:///not/allowed
    source show main
    source update main --prune=false --rotate-webhook-secret
    source sync main --force
    source delete main --yes
    source add main file:///not/allowed --fleet
    source show main --fleet
    source update main --fleet --prune=false --rotate-webhook-secret
    source sync main --fleet --force
    source delete main --fleet --yes
    volume delete shop--data --cluster aws --force --yes
    tenant merge acme --yes
    delete shop --yes
    tenant delete acme --force --yes
    cluster delete aws --force --yes
";

const CLAIM: &str =
    "{apiVersion: nomadpaas/v1, kind: Resource, metadata: {name: kv}, spec: {class: redis}}";

type Calls = Arc<Mutex<Vec<(String, StatusCode)>>>;

#[test]
fn every_route_has_a_command_and_every_command_speaks_json() {
    lab::run(async |lab| {
        let hub = lab.hub().await?;
        let calls = Calls::default();
        let user =
            User::signed_in(lab, &relay(hub.api.url(), &calls).await?, &hub.api.token).await?;
        user.write("new.yaml", &App::new("shop", &["aws"]).yaml())?;
        user.write("class.yaml", include_str!("../../../examples/resources/s3-bucket.class.yaml"))?;
        user.write("database.yaml", include_str!("../../../examples/resources/database.yaml"))?;
        user.write("claim.yaml", CLAIM)?;
        let www = rcgen::generate_simple_self_signed(["www.acme.example".into()])?;
        user.write("www.pem", &(www.cert.pem() + &www.signing_key.serialize_pem()))?;

        for line in CARRIED_OUT.trim().lines() {
            user.json(&format!("nomadpaas {line}")).await?;
        }
        for line in UNDERSTOOD.trim().lines() {
            let ended = user.run(&format!("nomadpaas {line}")).await?;
            ensure!(matches!(ended.code, Some(0 | 1)), "{ended:?}");
        }
        let document = user.json("nomadpaas hub openapi").await?;

        let mut missing = documented(&document)?;
        for (call, status) in calls.lock().expect("the relay does not panic").iter() {
            ensure!(![400, 405, 500].contains(&status.as_u16()), "{call} was answered {status}");
            missing.retain(|route| !is_call_of(route, call));
        }
        assert_eq!(missing, FOR_OTHERS.map(String::from).into(), "give a new route a command");
        Ok(())
    });
}

fn documented(document: &Value) -> Result<BTreeSet<String>> {
    let paths = document["paths"].as_object().context("the document has paths")?;
    let routes = paths.iter().flat_map(|(path, item)| {
        let methods = item.as_object().into_iter().flat_map(|item| item.keys());
        methods.map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    Ok(routes.collect())
}

fn is_call_of(route: &str, call: &str) -> bool {
    let (route, call) = (route.split('/'), call.split('/'));
    route.clone().count() == call.clone().count()
        && route.zip(call).all(|(wanted, given)| wanted == given || wanted.starts_with('{'))
}

/// Starts a relay that records each call to the hub, and returns its address.
async fn relay(hub: String, calls: &Calls) -> Result<String> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let calls = Arc::clone(calls);
    let pass_on = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
        let request = client.request(method.clone(), format!("{hub}{uri}"));
        let reply = Reply::to(request.headers(headers).body(body)).await.expect("the hub answers");
        let status = StatusCode::from_u16(reply.status).expect("it is a status");
        calls.lock().expect("the test goes on").push((format!("{method} {}", uri.path()), status));
        (status, reply.body)
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?.to_string();
    tokio::spawn(axum::serve(listener, Router::new().fallback(pass_on)).into_future());
    Ok(address)
}
