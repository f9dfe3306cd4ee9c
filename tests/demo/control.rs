//! Carries out the shell's `demo` command, which reaches the processes inside the sandbox.

use std::convert::Infallible;
use std::path::Path;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::post;
use nomadpaas_lab::{Cluster, Hub};
use tokio::net::UnixListener;
use tokio::sync::{mpsc, oneshot};

const USAGE: &str = "\
Usage:
  demo kill-hub               end the hub's process, as a crash would
  demo start-hub              start it again
  demo agent CLUSTER ARGS...  run `nomadpaas-agent ARGS...` on the cluster's node";

/// Answers each `POST` to `socket`, whose body is the command's arguments, each ended by a NUL.
pub async fn serve(socket: &Path, hub: &Hub, clusters: &[Cluster]) -> Result<Infallible> {
    // A handler cannot borrow the hub, so it hands each request to the loop below.
    let (sender, mut requests) = mpsc::channel::<(String, oneshot::Sender<Result<String>>)>(1);
    let handler = async move |body: String| {
        let (reply, answer) = oneshot::channel();
        let _ = sender.send((body, reply)).await;
        let output = answer.await.context("the demo is stopping").and_then(|output| output);
        output.map_err(|error| (StatusCode::BAD_REQUEST, format!("{error:#}\n")))
    };
    let server = axum::serve(UnixListener::bind(socket)?, Router::new().route("/", post(handler)));
    tokio::spawn(server.into_future());

    while let Some((body, reply)) = requests.recv().await {
        let args: Vec<_> = body.split_terminator('\0').collect();
        // The caller may have pressed Ctrl-C.
        let _ = reply.send(run(&args, hub, clusters).await);
    }
    bail!("the socket {} was closed", socket.display())
}

async fn run(args: &[&str], hub: &Hub, clusters: &[Cluster]) -> Result<String> {
    match args {
        ["kill-hub"] => hub.kill().await.map(|()| "The hub is down.\n".into()),
        ["start-hub"] => hub.start().await.map(|()| "The hub is up.\n".into()),
        ["agent", name, args @ ..] => {
            let cluster = clusters.iter().find(|cluster| cluster.name == *name);
            let cluster = cluster.with_context(|| format!("the demo has no cluster {name}"))?;
            let ended = cluster.node().agent.cli(args.iter().copied()).await?;
            let output = ended.stdout + &ended.stderr;
            if ended.code != Some(0) {
                bail!("{}", output.trim_end());
            }
            Ok(output)
        }
        _ => bail!(USAGE),
    }
}
