//! Join tokens.

use std::fs;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use nomadpaas_lab::{self as lab, ClusterSpec, Hub, Node};
use tokio::time::sleep;

use crate::acme::items;

#[test]
fn a_wrong_used_up_or_expired_token_ends_the_agent_with_one_clear_line() {
    lab::run(async |lab| {
        let (hub, aws) =
            tokio::try_join!(lab.hub(), lab.cluster(ClusterSpec::new("aws").nodes(2)))?;
        let (member, stranger) = (&aws.nodes[0], &aws.nodes[1]);
        hub.cli(["cluster", "create", "aws"]).await?.success()?;
        assert_eq!(hub.fleet_member("aws").await?["state"], "pending");

        refused(stranger, "not-a-token", "token").await?;

        // Well formed and for this very hub, which no longer knows its secret.
        hub.cli(["cluster", "create", "gone"]).await?.success()?;
        let forgotten = token(&hub, "gone").await?;
        hub.api.delete("/clusters/gone").await?;
        refused(stranger, &forgotten, "token").await?;

        let short_lived = token(&hub, "aws --ttl 1s").await?;
        sleep(Duration::from_secs(2)).await;
        refused(stranger, &short_lived, "expired").await?;

        let single_use = token(&hub, "aws --uses 1").await?;
        member.agent.join(&single_use)?;
        hub.await_state("aws", "online").await?;
        refused(stranger, &single_use, "used").await?;

        // An agent that has joined can be restarted with its used token.
        member.agent.stop().await?;
        hub.stop().await?;
        hub.start().await?;
        member.agent.join(&single_use)?;
        let fleet = hub.await_state("aws", "online").await?;
        let agents: Vec<_> = items(&fleet["agents"]).map(|agent| &agent["node"]).collect();
        assert_eq!(agents, [member.name()]);
        assert!(!fs::exists(&stranger.route_file)?, "a refused agent does nothing");
        Ok(())
    });
}

async fn token(hub: &Hub, arguments: &str) -> Result<String> {
    let line = ["cluster", "join-token"].into_iter().chain(arguments.split(' '));
    Ok(hub.cli(line).await?.success()?.trim().to_owned())
}

async fn refused(node: &Node, token: &str, reason: &str) -> Result<()> {
    let ended = node.agent.fail_to_join(token).await?;
    ensure!(ended.code.is_some_and(|code| code != 0), "{ended:?}");
    let [line] = ended.stderr.lines().collect::<Vec<_>>()[..] else {
        bail!("not exactly one line:\n{}", ended.stderr);
    };
    ensure!(line.contains(reason), "{line:?} does not say {reason:?}");
    ensure!(!line.contains(token), "{line:?} gives the token away");
    Ok(())
}
