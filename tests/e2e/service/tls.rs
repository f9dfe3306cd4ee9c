//! Nomad, Consul and Vault behind mutual TLS, with every credential replaced under a running agent.

use std::fs;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::programs::Finished;
use nomadpaas_lab::{self as lab, Authority, Cluster, ClusterSpec, Hub, Lab, TlsFiles, Vault};
use serde_json::{Value, json};

use super::await_problem;
use crate::acme::{self, App};

const SERVERS: [&str; 3] = ["nomad", "consul", "vault"];

/// In the certificates of the node's Nomad and Consul. Vault's has its address.
const NAME: &str = "client.global.nomad";

struct Scene<'a> {
    lab: &'a Lab,
    hub: Hub,
    aws: Cluster,
    vault: Vault,
}

#[test]
fn servers_behind_mutual_tls_are_reached_across_a_rotation_of_everything() {
    lab::run(async |lab| {
        let [old, new] = [Authority::new("old")?, Authority::new("new")?];
        let (vault, [vault_old, vault_new]) = lab.vault_with_tls([&old, &new]).await?;
        let variables = ["NOMAD_ADDR", "NOMAD_TOKEN", "CONSUL_HTTP_ADDR", "CONSUL_HTTP_TOKEN_FILE"];
        let spec = (variables.into_iter().chain(["VAULT_ADDR", "VAULT_TOKEN"]))
            .fold(ClusterSpec::new("aws").vault(&vault).for_exec(), |it, name| {
                it.agent_env(name, String::new())
            });
        let (hub, aws) = tokio::try_join!(lab.hub(), lab.cluster(spec))?;
        let scene @ Scene { hub, aws, .. } = &Scene { lab, hub, aws, vault };
        let (node, own) = (aws.node(), lab.dir().join("credentials"));

        let [nomad, consul] = node.require_tls(&old.issue(&lab.dir().join("old"), NAME)?).await?;
        let files = old.issue(&own, "agent")?;
        let first_tokens = scene.make_tokens().await?;
        let config = scene.config([nomad, consul, vault_old], &files);
        node.agent.configure(&config)?;
        scene.doctor_needs_the_client_certificate(&config).await?;
        hub.enrol(aws).await?;
        acme::create(hub).await?;
        scene.deploy_with_a_secret(App::new("shop", &["aws"])).await?;
        acme::await_healthy(hub, "shop").await?;
        let exec = ["exec", "shop", "--tenant", "acme", "--", "echo", "over TLS"];
        assert_eq!(hub.cli(exec).await?.success()?, "over TLS\n");

        // The files are picked up even while the config file is broken.
        node.agent.configure("oops")?;
        await_problem(hub, "cannot reload its settings").await?;
        node.require_tls(&new.issue(&lab.dir().join("new"), NAME)?).await?;
        await_problem(hub, "invalid peer certificate").await?;
        new.issue(&own, "agent")?;
        scene.make_tokens().await?;
        scene.revoke(first_tokens).await?;
        App::new("news", &["aws"]).submit(hub).await?;
        lab::eventually("only the config file is a problem", async || {
            let problems = hub.fleet_member("aws").await?["agents"][0]["problems"].take();
            let mut left = acme::items(&problems).map(Value::to_string);
            ensure!(left.all(|it| it.contains("reload") || it.contains("Vault")), "{problems}");
            Ok(())
        })
        .await?;

        node.agent.configure(&scene.config([nomad, consul, vault_new], &files))?;
        scene.deploy_with_a_secret(App::new("blog", &["aws"])).await?;
        hub.await_state("aws", "online").await?;
        assert_eq!(node.agent.log()?.matches("run: starting").count(), 1);
        Ok(())
    });
}

impl Scene<'_> {
    fn config(&self, addresses: [SocketAddr; 3], files: &TlsFiles) -> String {
        let [ca, certificate, key] =
            [&files.ca, &files.certificate, &files.key].map(|it| it.display());
        let table = |(server, address)| {
            let token = self.lab.dir().join(server).with_extension("token");
            let name =
                if server == "vault" { String::new() } else { format!("serverName = '{NAME}'") };
            format!(
                "[{server}]\naddress = 'https://{address}'\ntokenFile = '{}'\ncaFile = '{ca}'\n\
                 certFile = '{certificate}'\nkeyFile = '{key}'\n{name}\n",
                token.display()
            )
        };
        SERVERS.into_iter().zip(addresses).map(table).collect()
    }

    /// Puts a new management token in each server's file, and returns their accessors.
    async fn make_tokens(&self) -> Result<[String; 3]> {
        let nomad = self.aws.nomad().post("/acl/token", &json!({"Type": "management"})).await?;
        let manager = json!({"Policies": [{"Name": "global-management"}]});
        let consul = self.aws.consul().put("/acl/token", &manager).await?;
        let vault = self.vault.api.post("/auth/token/create-orphan", &json!({})).await?;
        let text = |value: &Value| value.as_str().map(str::to_owned).context("no token was made");
        let tokens = [&nomad["SecretID"], &consul["SecretID"], &vault["auth"]["client_token"]];
        for (server, token) in SERVERS.into_iter().zip(tokens) {
            fs::write(self.lab.dir().join(server).with_extension("token"), text(token)? + "\n")?;
        }
        Ok([
            text(&nomad["AccessorID"])?,
            text(&consul["AccessorID"])?,
            text(&vault["auth"]["accessor"])?,
        ])
    }

    async fn revoke(&self, [nomad, consul, vault]: [String; 3]) -> Result<()> {
        self.aws.nomad().delete(&format!("/acl/token/{nomad}")).await?;
        self.aws.consul().delete(&format!("/acl/token/{consul}")).await?;
        self.vault
            .api
            .post("/auth/token/revoke-accessor", &json!({"accessor": vault}))
            .await
            .map(drop)
    }

    async fn doctor_needs_the_client_certificate(&self, config: &str) -> Result<()> {
        let node = self.aws.node();
        let run = async |config: &str, args: &[&str]| {
            let file = node.agent.write("doctor.toml", config)?;
            let mut command = node.command("nomadpaas-agent")?;
            Finished::run(command.args(args).args(["--cluster", "aws", "--config", &file])).await
        };
        let out = self.lab.dir().join("tokens").display().to_string();
        run(config, &["setup", "--out", &out]).await?.success()?;
        run(config, &["doctor"]).await?.success()?;

        for server in ["Nomad", "Consul", "Vault"] {
            let table = config.find(&format!("[{}]", server.to_lowercase())).context(server)?;
            let (before, rest) = config.split_at(table);
            let rest = rest.replacen("certFile", "#", 1).replacen("keyFile", "#", 1);
            let report = run(&format!("{before}{rest}"), &["doctor"]).await?.stdout;
            ensure!(report.contains(&format!("{server} is unreachable")), "{report}");
        }
        Ok(())
    }

    /// The app answers with what it reads from Vault, where the agent must have put it.
    async fn deploy_with_a_secret(&self, app: App) -> Result<()> {
        let (name, body) = (app.name, app.body());
        let secret = json!({"data": {"body": body}});
        self.hub.api.put(&format!("/tenants/acme/secrets/{name}"), &secret).await?;
        acme::submit(&self.hub, "acme", app.yaml_with_secret()).await?.success()?;
        app.await_served(self.aws.node()).await?;
        let job = self.aws.nomad().get(&app.job_path("")).await?;
        ensure!(job["TaskGroups"][0]["Tasks"][0]["Vault"].is_object(), "{job}");
        Ok(())
    }
}
