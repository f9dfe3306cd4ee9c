//! Two machines with copies of one data directory.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, ClusterSpec, eventually};
use nomadpaas_shared::wire::LeaveReply;

use super::{await_online, cli, stored};
use crate::acme::{self, App};
use crate::events::{self, await_event};
use crate::link::stand_in::StandIn;
use crate::writer::await_lock;

const SHOP: App = App::new("shop", &["aws"]);

#[test]
fn a_clone_is_refused_and_reported_while_the_original_writes_and_it_can_join_as_itself() {
    lab::run(async |lab| {
        let (hub, aws) =
            tokio::try_join!(lab.hub(), lab.cluster(ClusterSpec::new("aws").nodes(2)))?;
        let (original, clone) = (&aws.nodes[0], &aws.nodes[1]);
        cli(&hub, "cluster create aws").await?;
        let token = cli(&hub, "cluster join-token aws").await?;
        original.agent.join(&token)?;
        await_online(&hub, &["aws-1"]).await?;
        acme::create(&hub).await?;

        copy_tree(&original.agent.data_dir, &clone.agent.data_dir)?;
        clone.agent.start()?;
        let both = format!("the machines at {} and {}", original.web().ip(), clone.web().ip());
        await_event(&hub, "type=agent.clone&cluster=aws", &format!("aws-1: {both}")).await?;
        let shown = hub.await_state("aws", "degraded").await?;
        assert!(shown["message"].to_string().contains(&both), "{shown}");
        eventually("the clone says what to do", async || {
            ensure!(clone.agent.log()?.contains("nomadpaas-agent leave"), "it does not");
            Ok(())
        })
        .await?;

        await_lock(&aws, original).await?;
        SHOP.deploy(&hub).await?;
        assert_eq!(aws.nomad().get(&SHOP.job_path("")).await?["Version"], 0);
        assert_eq!(hub.fleet_member("aws").await?["state"], "degraded");
        assert_eq!(events::list(&hub, "type=agent.clone").await?.len(), 1);

        // Without its enrolment, the clone is like a machine image from which only that file was
        // deleted.
        clone.agent.stop().await?;
        fs::remove_file(clone.agent.data_dir.join("enrolment.json"))?;
        clone.agent.join(&token)?;
        await_online(&hub, &["aws-1", "aws-2"]).await?;
        let key = |dir: &Path| anyhow::Ok(stored(&dir.join("keyring.json"))?["key"].take());
        assert_ne!(key(&original.agent.data_dir)?, key(&clone.agent.data_dir)?);
        Ok(())
    });
}

#[test]
fn a_copy_that_leaves_does_not_revoke_the_agent_while_that_is_connected() {
    lab::run(async |lab| {
        let hub = lab.hub().await?;
        cli(&hub, "cluster create aws").await?;
        let token = cli(&hub, "cluster join-token aws").await?.parse()?;
        let mut original = StandIn::join(&token, "n1").await?;
        let (copy, session) = (original.clone(), original.connect().await?);

        assert_eq!(copy.leave().await?, LeaveReply::InUse);
        assert!(session.is_open());
        drop(session);
        assert_eq!(original.leave().await?, LeaveReply::Revoked);
        assert!(original.refusal().await?.contains("revoked"));
        StandIn::join(&token, "n2").await.map(drop)
    });
}

/// Sockets are left out.
fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    if from.is_file() {
        fs::copy(from, to)?;
    } else if from.is_dir() {
        fs::create_dir_all(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy_tree(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}
