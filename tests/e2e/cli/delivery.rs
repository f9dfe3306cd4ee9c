//! Plans, waves, rollbacks and drains from the command line.

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec};

use super::User;
use crate::acme::{self, App};

const SHOP: App = App::new("shop", &["aws", "gcp"]);
const BLOG: App = App::new("blog", &[]);

#[test]
fn an_admin_plans_approves_rolls_back_and_drains() {
    lab::run(async |lab| {
        let (hub, [aws, gcp]) = lab.fleet(["aws", "gcp"].map(ClusterSpec::new)).await?;
        acme::create(&hub).await?;
        let user = User::signed_in(lab, &hub.api.url(), &hub.api.token).await?;

        std::fs::create_dir(user.home.join("apps"))?;
        user.write("apps/shop.yaml", &SHOP.yaml())?;
        user.write("apps/blog.yml", &BLOG.yaml().replace("      targetClusters: []\n", ""))?;
        let deployed = user.json("nomadpaas deploy -f apps --tenant acme --wait").await?;
        for (index, name) in ["blog", "shop"].into_iter().enumerate() {
            let app = &deployed[index]["app"];
            ensure!(app["name"] == name && app["phase"] == "healthy", "{deployed}");
        }

        a_rollout_waits_for_its_approval(&user, &aws, &gcp).await?;
        a_rollback_restores_what_history_shows(&user, &gcp).await?;
        let is_on_aws = deployed[0]["submitted"][0]["cluster"] == "aws";
        let (from, to) = if is_on_aws { (&aws, &gcp) } else { (&gcp, &aws) };
        a_drain_is_followed_to_its_end(&user, &from.name, to).await
    });
}

#[test]
fn a_deploy_whose_output_nobody_reads_keeps_its_exit_code() {
    lab::run(async |lab| {
        let hub = lab.hub().await?;
        let user = User::signed_in(lab, &hub.api.url(), &hub.api.token).await?;
        user.json("nomadpaas cluster create aws").await?;
        user.json("nomadpaas tenant create acme --domain acme.example").await?;
        user.write("app.yaml", &App::new("shop", &["aws"]).yaml())?;
        let deploy = "sleep 1; nomadpaas deploy --tenant acme --timeout 1s; echo $? >code";
        user.fails(&format!("({deploy}) | true; exit $(cat code)"), 3, "gave up waiting").await
    });
}

async fn a_rollout_waits_for_its_approval(user: &User, aws: &Cluster, gcp: &Cluster) -> Result<()> {
    let policy =
        "  policies: [{name: slow, type: rollout, properties: {batch: 1, approval: true}}]\n";
    user.write("app.yaml", &(SHOP.updated().yaml() + policy))?;
    user.says("nomadpaas context set --tenant acme", "acme/default").await?;
    let plan = user.says("nomadpaas plan", "would be revision 2").await?;
    ensure!(plan.contains("aws, gcp, each\n") && plan.contains("  2 to restart\n"), "{plan}");

    let mut deploy = user.open("exec nomadpaas deploy")?;
    deploy.shows("awaitingApproval").await?;
    deploy.type_in("\x03").await?;
    deploy.ends(130, "it continues in the background").await?;
    SHOP.updated().await_served(aws.node()).await?;
    SHOP.is_served(gcp.node()).await?;
    user.says("nomadpaas status", "WAVE").await?;

    user.says("nomadpaas rollout resume acme/default/shop --wait", "revision 2 is healthy").await?;
    SHOP.updated().await_served(gcp.node()).await
}

async fn a_rollback_restores_what_history_shows(user: &User, gcp: &Cluster) -> Result<()> {
    let diff = user.open("nomadpaas diff")?.ends(0, "shop version 2").await?;
    let has_line = |start, text| diff.lines().any(|it| it.starts_with(start) && it.contains(text));
    ensure!(has_line("\x1b[31m-", "version 1") && has_line("\x1b[32m+", "version 2"), "{diff:?}");
    user.says("nomadpaas history -r 1 | nomadpaas render -f -", "shop version 1").await?;

    user.says("nomadpaas rollback --to 1 --wait", "revision 3 is healthy").await?;
    // The old instance may still be leaving the route.
    SHOP.await_served(gcp.node()).await?;
    user.says("nomadpaas history", "current; restores 1").await.map(drop)
}

async fn a_drain_is_followed_to_its_end(user: &User, from: &str, to: &Cluster) -> Result<()> {
    user.says(&format!("nomadpaas cluster jobs {from}"), "blog--web").await?;
    user.says(&format!("nomadpaas cluster allocations {from}"), "blog--web").await?;
    user.says(&format!("nomadpaas cluster nodes {from}"), "ready").await?;

    // The shop names its clusters, and so cannot be moved.
    let drain = user.open(&format!("nomadpaas cluster drain {from} --yes"))?;
    drain.shows("blocked").await?;
    user.says("nomadpaas delete shop --yes --wait", "shop is deleted").await?;
    drain.ends(0, "is drained").await?;
    BLOG.is_served(to.node()).await?;
    user.says("nomadpaas cluster list", "online,drained").await?;
    let cluster = user.json(&format!("nomadpaas cluster uncordon {from}")).await?;
    ensure!(cluster["cordon"].is_null(), "{cluster}");
    Ok(())
}
