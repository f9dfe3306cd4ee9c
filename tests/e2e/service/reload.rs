//! New settings reach a running process, and bad ones do not.

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, ClusterSpec, Hub, Part, Reply, eventually};
use reqwest::Method;
use serde_json::json;
use tokio::net::TcpListener;

use super::{await_problem, supervise, supervise_hub};
use crate::acme::{self, App};

const RELOADED: [&str; 2] = ["RELOADING=1", "READY=1"];

#[test]
fn an_agent_is_ready_on_its_own_and_takes_new_settings_as_it_runs() {
    lab::run(async |lab| {
        let spec = ClusterSpec::new("aws").agent_config("allowedDrivers = []");
        let (hub, mut aws) = tokio::try_join!(lab.hub(), lab.cluster(spec))?;
        let supervisors = [lab.supervisor("agent")?];
        supervise(&mut aws, &supervisors);
        let ([systemd], node) = (&supervisors, aws.node());
        let agent = &node.agent;

        hub.cli(["cluster", "create", "aws"]).await?.success()?;
        let token = hub.cli(["cluster", "join-token", "aws"]).await?.success()?;
        hub.stop().await?;
        agent.join(token.trim())?;
        systemd.expect(&["READY=1", "waiting for the hub", "WATCHDOG=1"]).await?;
        hub.start().await?;
        systemd.expect(&["STATUS=running as aws-1 of aws"]).await?;
        agent.hang_up()?;
        systemd.expect(&RELOADED).await?;

        let shop = App::new("shop", &["aws"]);
        acme::create(&hub).await?;
        shop.submit(&hub).await?;
        acme::await_app(&hub, "shop", |app| app.to_string().contains("allowedDrivers")).await?;
        agent.configure("metricsListen = '127.0.0.1:9100'")?;
        systemd.expect(&["RELOADING=1", "READY=1", "a restart to change metricsListen"]).await?;
        shop.await_phase(&hub, "healthy").await?;
        let footprint = shop.footprint(&aws).await?;

        agent.configure("allowedDrivers = []\ntokn = 'hunter2'")?;
        systemd.expect(&["RELOADING=1", "READY=1", "line 2: unknown field `tokn`"]).await?;
        await_problem(&hub, "line 2: unknown field `tokn`").await?;
        App::new("blog", &["aws"]).deploy(&hub).await?;
        ensure!(!agent.log()?.contains("hunter2"), "the log quotes the line");

        agent.configure("writer = false")?;
        eventually("the agent is no writer", async || {
            let member = hub.fleet_member("aws").await?;
            let agent = &member["agents"][0];
            ensure!(agent["writer"] == false && agent["problems"] == json!([]), "{member}");
            Ok(())
        })
        .await?;
        agent.configure("")?;
        systemd.expect(&["if you meant to empty it, send SIGHUP"]).await?;
        agent.hang_up()?;
        hub.await_state("aws", "online").await?;
        assert_eq!(shop.footprint(&aws).await?, footprint);

        ensure!(agent.stop().await?.success());
        systemd.expect(&["STOPPING=1"]).await?;
        tokio::try_join!(
            hub.kill(),
            node.daemon(Part::Nomad).kill(),
            node.daemon(Part::Consul).kill()
        )?;
        agent.start()?;
        systemd.expect(&["READY=1", "WATCHDOG=1"]).await
    });
}

/// A job is stopped by registering it again, which Nomad refuses here.
#[test]
fn an_app_can_be_deleted_after_its_driver_is_forbidden() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let shop = App::new("shop", &["aws"]);
        acme::create(&hub).await?;
        shop.deploy(&hub).await?;

        aws.node().agent.configure("allowedDrivers = []")?;
        let job = json!({"Job": aws.nomad().get(&shop.job_path("")).await?});
        eventually("Nomad no longer admits the job", async || {
            let answer = aws.nomad().post(&shop.job_path("/plan"), &job).await;
            let error = answer.err().context("it was admitted")?;
            ensure!(error.to_string().contains("is not allowed"), "{error}");
            Ok(())
        })
        .await?;

        hub.cli(["delete", "shop", "--tenant", "acme", "--yes"]).await?.success()?;
        shop.await_removed(&aws).await
    });
}

#[test]
fn a_hub_takes_new_settings_as_it_runs() {
    lab::run(async |lab| {
        let systemd = lab.supervisor("hub")?;
        let hub = supervise_hub(lab.hub().await?, &systemd).await?;
        hub.hang_up()?;
        systemd.expect(&RELOADED).await?;
        ensure!(!has_oidc(&hub).await?);

        let receiver = TcpListener::bind("127.0.0.1:0").await?;
        let (address, secret) = (receiver.local_addr()?, hub.write("ops.secret", &"A".repeat(32))?);
        let webhook = format!(
            "[[webhooks]]\nname = 'ops'\nurl = 'http://{address}'\nevents = ['cluster.*']\n\
             secretFile = '{}'",
            secret.display()
        );
        hub.write("hub.toml", &webhook)?;
        // A new receiver hears only of what comes after its first look at the log.
        let mut names = (0..).map(|n| json!({"name": format!("c{n}")}));
        let news = eventually("the webhook is called", async || -> Result<()> {
            hub.api.post("/clusters", &names.next().unwrap_or_default()).await?;
            anyhow::bail!("it has not been")
        });
        tokio::select! {
            call = receiver.accept() => drop(call?),
            outcome = news => outcome?,
        }
        hub.write("ops.secret", "short")?;
        systemd.expect(&["keeping the old settings: the webhook \"ops\""]).await?;

        let settings = format!(
            "advertise = ['hub.example:4700']\napi.adminRateLimit = {{perSecond = 1, burst = 1}}\n\
             oidc = {{issuer = 'http://{address}', audience = 'hub', roles = []}}"
        );
        hub.write("hub.toml", &settings)?;
        systemd.expect(&["a restart to change advertise"]).await?;
        ensure!(has_oidc(&hub).await?);

        hub.write("hub.toml", "\nstor = 'etcd://hub:hunter2@127.0.0.1'")?;
        systemd.expect(&["RELOADING=1", "READY=1", "line 2: unknown field `stor`"]).await?;
        ensure!(has_oidc(&hub).await? && !hub.log()?.contains("hunter2"));
        eventually("the new rate limit holds", async || {
            let statuses = tokio::try_join!(hub.api.status("/fleet"), hub.api.status("/fleet"))?;
            ensure!(statuses.0 == 429 || statuses.1 == 429, "{statuses:?}");
            Ok(())
        })
        .await?;

        ensure!(hub.stop().await?.success());
        systemd.expect(&["STOPPING=1"]).await
    });
}

/// Whether OIDC is on, judged by how the hub refuses a token that looks like a JWT.
async fn has_oidc(hub: &Hub) -> Result<bool> {
    let mut stranger = hub.api.clone();
    stranger.token = "a.b.c".into();
    let reply = Reply::to(stranger.request(Method::GET, "/fleet")).await?;
    ensure!(reply.status == 401, "{reply:?}");
    Ok(!reply.body.contains("no OIDC provider"))
}
