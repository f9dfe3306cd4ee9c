//! Commands inside an instance.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{SinkExt, StreamExt};
use nomadpaas_lab::{Api, eventually};
use nomadpaas_shared::api::exec::{ExecInput, ExecOutput};
use reqwest::Url;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{WebSocketStream, client_async};

use super::{SHOP, Scene};

const DEADLINE: Duration = Duration::from_secs(90);

struct Command {
    socket: WebSocketStream<TcpStream>,
    stdout: String,
    stderr: String,
}

impl Command {
    async fn start(api: &Api, path: &str, words: &[&str]) -> Result<Self> {
        let mut url: Url = format!("ws://{}/api/v1{path}", api.address).parse()?;
        url.query_pairs_mut().append_pair("command", &json!(words).to_string());
        let mut request = url.as_str().into_client_request()?;
        request.headers_mut().insert("x-api-key", api.token.parse()?);
        let (socket, _) = client_async(request, TcpStream::connect(api.address).await?).await?;
        Ok(Self { socket, stdout: String::new(), stderr: String::new() })
    }

    async fn send(&mut self, input: &ExecInput) -> Result<()> {
        Ok(self.socket.send(Message::text(serde_json::to_string(input)?)).await?)
    }

    async fn enter(&mut self, text: &str) -> Result<()> {
        self.send(&ExecInput::Stdin { data: text.as_bytes().into() }).await
    }

    /// Takes in one message, and returns it if it is the last.
    async fn step(&mut self) -> Result<Option<ExecOutput>> {
        let message = timeout(DEADLINE, self.socket.next()).await?.context("it closed")??;
        let Message::Text(text) = message else { return Ok(None) };
        match serde_json::from_str(&text)? {
            ExecOutput::Stdout { data } => self.stdout += str::from_utf8(&data.0)?,
            ExecOutput::Stderr { data } => self.stderr += str::from_utf8(&data.0)?,
            ExecOutput::Started(_) => {}
            last => return Ok(Some(last)),
        }
        Ok(None)
    }

    async fn await_output(&mut self, words: &str) -> Result<()> {
        let waiting = async {
            while !self.stdout.contains(words) {
                ensure!(self.step().await?.is_none(), "it ended");
            }
            Ok(())
        };
        let waited = timeout(DEADLINE, waiting).await.map_err(Into::into).flatten();
        waited.with_context(|| format!("no {words:?} in {:?}", self.stdout))
    }

    async fn end(&mut self) -> Result<ExecOutput> {
        loop {
            if let Some(last) = self.step().await? {
                return Ok(last);
            }
        }
    }
}

/// The status with which the hub turns a command away.
pub async fn refusal(api: &Api, path: &str) -> Result<u16> {
    let error = Command::start(api, path, &["true"]).await.err().context("it was let in")?;
    match error.downcast()? {
        Error::Http(response) => Ok(response.status().as_u16()),
        other => bail!(other),
    }
}

pub async fn has_input_output_a_terminal_and_an_exit_code(scene: &Scene) -> Result<()> {
    let (api, path) = (&scene.hub.api, format!("{SHOP}/exec?cluster=aws"));
    let script = r#"echo "$0" >&2; seq 50000; exit $(($(wc -c) - 8 * 32 * 1024 + 3))"#;
    let mut piped =
        Command::start(api, &path, &["sh", "-c", script, "${NOMAD_JOB_ID} & $x"]).await?;
    piped.await_output("\n50000\n").await?;
    for _ in 0..8 {
        piped.enter(&"x".repeat(32 * 1024)).await?;
    }
    piped.send(&ExecInput::Eof).await?;
    assert_eq!(piped.end().await?, ExecOutput::Exited { code: 3 });
    let numbers = piped.stdout.lines().map(|line| line.trim().parse().unwrap_or(0));
    ensure!(numbers.eq(1..=50_000), "{:.99}", piped.stdout);
    assert_eq!(piped.stderr, "${NOMAD_JOB_ID} & $x\n");

    let mut shell = Command::start(api, &format!("{path}&tty=true"), &["sh"]).await?;
    shell.await_output("# ").await?;
    for (columns, rows) in [(100, 40), (77, 11)] {
        shell.send(&ExecInput::Resize { columns, rows }).await?;
        let script =
            format!("until stty size | grep -q {columns}; do sleep 0.1; done; stty size\n");
        shell.enter(&script).await?;
        shell.await_output(&format!("{rows} {columns}\r\n")).await?;
    }
    shell.enter("exit 0\n").await?;
    assert_eq!(shell.end().await?, ExecOutput::Exited { code: 0 });

    let missing = Command::start(api, &path, &["/no/such/program"]).await?.end().await?;
    ensure!(matches!(missing, ExecOutput::Exited { code: 126 | 127 }), "{missing:?}");
    assert_eq!(refusal(api, &format!("{path}&task=other")).await?, 404);
    assert_eq!(refusal(&scene.signed_in("acme", "deployer").await?, &path).await?, 403);
    Ok(())
}

pub async fn ends_with_its_client_or_its_key(scene: &Scene) -> Result<()> {
    let (operator, web) =
        (scene.signed_in("acme", "operator").await?, scene.webs("aws", 1).await?.remove(0));
    let path = format!("{SHOP}/exec?instance={web}");
    let await_processes = async |count: &str| {
        eventually(&format!("{count} of the commands run"), async || {
            let found = scene.aws.node().exec(&web, "web", "ps | grep -c 'sh -[s] left'").await?;
            ensure!(found.trim() == count, "{found}");
            Ok(())
        })
        .await
    };
    let piped = Command::start(&operator, &path, &["sh", "-s", "left"]).await?;
    let mut busy =
        Command::start(&operator, &format!("{path}&tty=true"), &["sh", "-s", "left"]).await?;
    busy.enter("echo $((6 * 7)); /bin/sleep 1000\n").await?;
    busy.await_output("42").await?;
    await_processes("2").await?;

    drop(piped);
    await_processes("1").await?;
    scene.hub.api.delete("/tenants/acme/keys/operator").await?;
    let message = "the key has expired or was revoked".to_owned();
    assert_eq!(busy.end().await?, ExecOutput::Failed { message });
    await_processes("0").await?;

    let place = format!("in the task web of web {web:.8}");
    let (start, ends) =
        (scene.events("app.exec").await?.remove(0), scene.events("app.execEnd").await?);
    assert_eq!(start["message"], format!(r#"ran ["sh", "-s", "left"] with a terminal {place}"#));
    assert_eq!((&start["cluster"], &start["actor"]), (&json!("aws"), &ends[0]["actor"]));
    ensure!(start["actor"].to_string().contains("operator"), "{start}");
    assert_eq!(ends.len(), 5);
    assert_eq!(ends[4]["message"], format!("a command exited with 3 {place}"));
    Ok(())
}
