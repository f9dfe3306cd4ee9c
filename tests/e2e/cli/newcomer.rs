//! From `login` to `delete`, with nothing but a tenant's key.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, BUSYBOX_IMAGE, ClusterSpec, Hub, Node, WEB_IMAGES, eventually};

use super::User;
use crate::acme::{self, items};

/// Sets the terminal's title, and clears it.
const HOSTILE: &str = "\x1b]0;owned\x07\x1b[2Jloud";

#[test]
fn a_tenant_goes_from_login_to_a_shell_in_its_app_with_the_cli_alone() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").for_exec()]).await?;
        acme::create(&hub).await?;
        acme::await_provisioned(&hub).await?;
        let user = User::new(lab)?;

        login_hides_the_key_and_picks_its_tenant(&user, &hub).await?;
        a_scaffold_is_followed_to_its_url(&user, aws.node()).await?;
        exec_passes_on_input_output_and_the_exit_code(&user).await?;
        exec_gives_a_real_terminal(&user).await?;
        foreign_text_does_not_steer_the_terminal(&user, aws.node()).await?;
        instances_are_scaled_and_restarted(&user).await?;
        a_failure_ends_in_its_reason(&user).await?;
        nothing_is_destroyed_unasked(&user, &hub).await
    });
}

async fn login_hides_the_key_and_picks_its_tenant(user: &User, hub: &Hub) -> Result<()> {
    user.fails("nomadpaas apps", 1, "nomadpaas login").await?;
    let login = format!("nomadpaas login {}", hub.api.address);
    let saved = user.home.join(".config/nomadpaas/config.toml");
    user.fails(&format!("echo wrong | {login}"), 1, "key").await?;
    ensure!(!saved.exists(), "a wrong key was saved");

    let create = "key create ann --role operator --tenant acme";
    let key = hub.cli(create.split(' ')).await?.success()?;
    let mut terminal = user.open(&format!("tty >tty; {login}"))?;
    terminal.shows("API key").await?;
    let is_silent = async || user.says("stty -a -F $(cat tty)", " -echo ").await;
    eventually("the terminal has stopped echoing", is_silent).await?;
    terminal.type_in(&key).await?;
    let screen = terminal.ends(0, "operator of acme").await?;
    ensure!(!screen.contains(key.trim()), "{screen}");
    assert_eq!(fs::metadata(saved)?.permissions().mode() & 0o777, 0o600);
    let contexts = user.json("nomadpaas context list").await?;
    ensure!(contexts[0]["tenant"] == "acme" && !contexts.to_string().contains(key.trim()));
    Ok(())
}

async fn a_scaffold_is_followed_to_its_url(user: &User, node: &Node) -> Result<()> {
    let init = format!("nomadpaas init shop --image {}", WEB_IMAGES[0]);
    user.says(&init, "app.yaml").await?;
    user.fails(&init, 1, "--force").await?;
    user.says("nomadpaas plan", "+ web: 1 to start").await?;

    let events = user.open("nomadpaas events --follow")?;
    events.shows("key.create").await?;
    let screen = user.open("nomadpaas deploy")?.ends(0, "http://shop.acme.example").await?;
    ensure!(screen.contains("waiting for") && screen.contains("\x1b[32mhealthy"), "{screen:?}");
    node.serves("shop.acme.example", WEB_IMAGES[0]).await?;
    assert_eq!(events.shows("app.deploy").await?.matches("key.create").count(), 1);

    let without_colour = user.open("NO_COLOR=1 nomadpaas status")?.ends(0, "healthy").await?;
    let piped = user.says("nomadpaas status", "acme/default/shop revision 1 is healthy").await?;
    ensure!(!without_colour.contains('\x1b') && !piped.contains('\x1b'), "{without_colour:?}");
    user.says("nomadpaas status -o yaml", "\nphase: healthy\n").await?;
    user.says("nomadpaas deploy -f - <app.yaml", "is unchanged on aws").await.map(drop)
}

async fn exec_passes_on_input_output_and_the_exit_code(user: &User) -> Result<()> {
    // Nomad drops what it has not read when a command exits, so the input ends after the output.
    let round_trip = "head -c 300000 /dev/urandom >in; \
        { cat in; timeout 90 sh -c 'until cmp -s in out; do sleep 0.1; done'; } \
        | nomadpaas exec -- cat >out && cmp in out";
    user.run(round_trip).await?.success()?;
    user.fails("nomadpaas exec acme/default/shop -- sh -c 'echo oops >&2; exit 7'", 7, "oops").await
}

async fn exec_gives_a_real_terminal(user: &User) -> Result<()> {
    let mut shell =
        user.open("tty >tty; stty -g >before; nomadpaas exec; s=$?; stty -g >after; exit $s")?;
    shell.shows("# ").await?;
    shell
        .type_in("tty; until [ \"$(stty size)\" = '31 117' ]; do sleep 1; done; echo $((6*7))x\r")
        .await?;
    ensure!(shell.shows("42x").await?.contains("/dev/pts/"));

    user.run("stty -F $(cat tty) rows 40 cols 90").await?.success()?;
    shell
        .type_in("until [ \"$(stty size)\" = '40 90' ]; do sleep 1; done; echo $((6*8))x\r")
        .await?;
    shell.shows("48x").await?;

    shell.type_in("sh -c 'echo $((6*9))x; exec sleep 1000'\r").await?;
    shell.shows("54x").await?;
    shell.type_in("\x03").await?;
    shell.shows("^C").await?;
    shell.type_in("exit 5\r").await?;
    shell.ends(5, "exit 5").await?;
    user.run("cmp before after").await?.success().map(drop).context("the terminal is restored")
}

async fn foreign_text_does_not_steer_the_terminal(user: &User, node: &Node) -> Result<()> {
    let logs = user.open("nomadpaas logs --follow")?;
    user.write("hostile", &format!("{HOSTILE}\n"))?;
    user.run("nomadpaas exec -- sh -c 'cat >/proc/1/fd/1' <hostile").await?.success()?;
    let mut screens = vec![logs.shows("loud").await?];

    node.agent.cli(["hold", "shop", "--tenant", "acme", "--reason", HOSTILE]).await?.success()?;
    eventually("the hub has the reason", async || user.says("nomadpaas status", "loud").await)
        .await?;
    for command in ["status", "status -o json", "status -o yaml", "logs -o json", "logs -o yaml"] {
        screens.push(user.open(&format!("nomadpaas {command}"))?.ends(0, "loud").await?);
    }
    for screen in screens {
        ensure!(!["\x1b]", "\x07", "\x1b[2J"].iter().any(|it| screen.contains(it)), "{screen:?}");
    }
    node.agent.cli(["release", "shop", "--tenant", "acme"]).await?.success().map(drop)
}

async fn instances_are_scaled_and_restarted(user: &User) -> Result<()> {
    let two_without = async |gone: &str| {
        eventually("two instances run", async || {
            let instances = user.json("nomadpaas instances").await?;
            let running =
                items(&instances).filter(|it| it["state"] == "running" && it["id"] != gone);
            let ids: Vec<_> = running.filter_map(|it| it["id"].as_str()).collect();
            ensure!(ids.len() == 2 && items(&instances).count() == 2, "{instances}");
            Ok(ids[0].to_owned())
        })
        .await
    };
    user.says("nomadpaas scale --replicas 2", "aws: ").await?;
    let id = two_without("").await?;
    user.says("nomadpaas restart", "aws: ").await?;
    two_without(&id).await.map(drop)
}

async fn a_failure_ends_in_its_reason(user: &User) -> Result<()> {
    let task = format!(
        "nomadpaas init migrate --type task -f - \
         | sed 's/echo done/exit 42/; s,image: .*,image: {BUSYBOX_IMAGE},; s/cpu: .*/backoffLimit: 0/'"
    );
    user.says(&format!("{task} | nomadpaas deploy -f -"), "migrate revision 1").await?;
    user.fails("nomadpaas wait migrate --timeout 0s", 3, "gave up waiting").await?;
    user.fails("nomadpaas wait migrate", 1, "migrate revision 1 is failed: ").await?;
    user.says("nomadpaas apps --phase failed", "acme/default/migrate").await.map(drop)
}

async fn nothing_is_destroyed_unasked(user: &User, hub: &Hub) -> Result<()> {
    user.fails("echo y | nomadpaas delete shop", 1, "give --yes").await?;
    for (flags, question, answer) in [("", "Go ahead?", "\r"), ("--volumes", "Type", "y\r")] {
        let mut terminal = user.open(&format!("nomadpaas delete shop {flags}"))?;
        terminal.shows(question).await?;
        terminal.type_in(answer).await?;
        terminal.ends(1, "nothing was changed").await?;
    }
    assert_ne!(hub.api.get("/tenants/acme/apps/shop").await?["phase"], "deleting");

    let mut terminal = user.open("nomadpaas delete shop")?;
    terminal.shows("delete acme/default/shop from 1 cluster").await?;
    terminal.type_in("y\r").await?;
    terminal.ends(0, "shop is deleted").await?;
    assert_eq!(hub.api.status("/tenants/acme/apps/shop").await?, 404);
    Ok(())
}
