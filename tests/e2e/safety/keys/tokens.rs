//! The tokens that `join` makes and saves. One machine plays each node in turn.

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, Api, Cluster, ClusterSpec, Machine, Reply, Vault, eventually};
use reqwest::Method;
use serde_json::{Value, json};

use super::cli;
use crate::packages::package;

const DATA_DIR: &str = "/var/lib/nomadpaas-agent";

#[test]
fn join_keeps_no_management_token_and_a_revoked_node_loses_its_own_for_good() {
    lab::run(async |lab| {
        let vault = lab.vault().await?;
        let (hub, aws, ()) = tokio::try_join!(
            lab.hub(),
            lab.cluster(ClusterSpec::new("aws").nodes(4).vault(&vault)),
            package(lab, 1, &["deb"]),
        )?;
        cli(&hub, "cluster create aws").await?;
        let token = cli(&hub, "cluster join-token aws").await?;
        let machine = lab.machine_on(&aws.nodes[3]).await?;
        machine.run("dpkg --install /srv/1/nomadpaas-agent_*.deb").await?;
        let site = Site { aws: &aws, vault: &vault, machine: &machine, token: &token };

        let first = site.join_as_new(0).await?;
        assert!(first.iter().all(|it| !it.token.is_empty()));
        for (own, given) in first.iter().zip([aws.nomad(), aws.consul(), &vault.api]) {
            assert_ne!(own.token, given.token, "a management token is saved");
        }
        site.join(0).await?;
        assert_eq!(site.saved().await?.map(|it| it.token), first.clone().map(|it| it.token));
        site.join_as_new(1).await?;
        let third = site.join_as_new(2).await?;
        assert_eq!(works(&third).await?, [true; 3]);

        // The agent that deletes them has nothing but the tokens that `join` made for it.
        let snapshot = aws.consul().request(Method::GET, "/snapshot").send().await?.bytes().await?;
        cli(&hub, "agent revoke n0 --cluster aws --keep-token").await?;
        await_void(&first).await?;
        let restore = aws.consul().request(Method::PUT, "/snapshot").body(snapshot);
        Reply::to(restore).await?.success()?;
        await_void(&first).await?;
        assert_eq!(works(&third).await?, [true; 3]);

        // A fourth node is a writer in the revoked one's place. The next is not.
        site.join_as_new(0).await?;
        let [nomad, consul, no_vault] = site.join_as_new(3).await?;
        assert_eq!(nomad.get("/acl/token/self").await?["Type"], "client");
        assert!(consul.status("/acl/tokens").await? == 403 && no_vault.token.is_empty());
        let doctor = format!(
            "NOMAD_TOKEN={} CONSUL_HTTP_TOKEN={} nomadpaas-agent doctor --cluster aws \
               --role reader --config /etc/nomadpaas/agent.toml
             grep '^writer = false' /etc/nomadpaas/agent.toml",
            nomad.token, consul.token
        );
        machine.run(&doctor).await?;

        // As after a wipe of both servers.
        for (admin, own) in [(aws.nomad(), &nomad), (aws.consul(), &consul)] {
            let own: Value = own.get("/acl/token/self").await?;
            admin
                .delete(&format!("/acl/token/{}", own["AccessorID"].as_str().unwrap_or("-")))
                .await?;
        }
        site.join(3).await?;
        for (new, old) in site.saved().await?.iter().zip([&nomad, &consul]) {
            assert!(new.token != old.token && new.status("/acl/token/self").await? == 200);
        }

        let agent = site.agent_id().await?;
        site.pretend_that_the_disk_is_from("renamed", None).await?;
        site.join(3).await?;
        assert_eq!(site.agent_id().await?, agent);
        site.pretend_that_the_disk_is_from("image", Some(&"ab".repeat(32))).await?;
        machine.run("systemctl start nomadpaas-agent").await?;
        assert_eq!(site.agent_id().await?, agent, "with no token, it has only been moved");
        site.join(3).await?;
        assert_ne!(site.agent_id().await?, agent);

        hub.stop().await?;
        let left = machine.run("nomadpaas-agent leave").await?;
        assert!(left.contains("run: nomadpaas agent revoke"), "{left}");
        Ok(())
    });
}

struct Site<'a> {
    aws: &'a Cluster,
    vault: &'a Vault,
    machine: &'a Machine,
    token: &'a str,
}

impl Site<'_> {
    /// As the quick start does, beside the Nomad client of the node `index`.
    async fn join(&self, index: usize) -> Result<()> {
        let Self { aws, vault, machine, token } = self;
        let script = format!(
            "NOMAD_ADDR={} NOMAD_TOKEN={} CONSUL_HTTP_TOKEN={} VAULT_ADDR={} VAULT_TOKEN={} \
             nomadpaas-agent join --node-name n{index} {token}",
            aws.nodes[index].nomad().url(),
            aws.nomad().token,
            aws.consul().token,
            vault.api.url(),
            vault.api.token,
        );
        machine.run(&script).await.map(drop)
    }

    async fn join_as_new(&self, index: usize) -> Result<[Api; 3]> {
        let blank = format!(
            "systemctl stop nomadpaas-agent nomadpaas-tokens.path; systemctl reset-failed
             rm -rf {DATA_DIR}/* /etc/nomadpaas/credentials/*"
        );
        self.machine.run(&blank).await?;
        self.join(index).await?;
        self.saved().await
    }

    /// Nomad, Consul and Vault, each with the saved token.
    async fn saved(&self) -> Result<[Api; 3]> {
        let mut apis = [self.aws.nomad(), self.aws.consul(), &self.vault.api].map(Api::clone);
        for (api, name) in apis.iter_mut().zip(["nomad", "consul", "vault"]) {
            let read = format!("cat /etc/nomadpaas/credentials/{name}-token || true");
            self.machine.run(&read).await?.trim().clone_into(&mut api.token);
        }
        Ok(apis)
    }

    async fn agent_id(&self) -> Result<Value> {
        let enrolment = self.machine.run(&format!("cat {DATA_DIR}/enrolment.json")).await?;
        Ok(serde_json::from_str::<Value>(&enrolment)?["value"]["id"].take())
    }

    /// Changes the record of the machine that the data directory was last used on.
    async fn pretend_that_the_disk_is_from(&self, host: &str, id: Option<&str>) -> Result<()> {
        let file = format!("{DATA_DIR}/keyring.json");
        let text = self.machine.run(&format!("systemctl stop nomadpaas-agent; cat {file}")).await?;
        let mut keyring: Value = serde_json::from_str(&text)?;
        let machine = &mut keyring["value"]["machine"];
        machine["host"] = json!(host);
        if let Some(id) = id {
            machine["id"] = json!(id);
        }
        self.machine.run(&format!("echo '{keyring}' >{file}")).await.map(drop)
    }
}

/// Whether each of a writer's tokens does what only a writer's may.
async fn works([nomad, consul, vault]: &[Api; 3]) -> Result<[bool; 3]> {
    let statuses = [
        nomad.status("/acl/tokens").await?,
        consul.status("/acl/tokens").await?,
        vault.status("/sys/mounts").await?,
    ];
    Ok(statuses.map(|status| status == 200))
}

async fn await_void(tokens: &[Api; 3]) -> Result<()> {
    eventually("the revoked node's tokens are void", async || {
        let still = works(tokens).await?;
        ensure!(still == [false; 3], "{still:?}");
        Ok(())
    })
    .await
}
