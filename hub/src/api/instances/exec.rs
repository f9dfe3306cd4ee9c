//! A command inside an instance, over a WebSocket.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::WebSocketUpgrade;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket};
use axum::response::Response;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use nomadpaas_shared::api::exec::{ExecInput, ExecOutput, ExecTarget, MAX_MESSAGE_BYTES};
use nomadpaas_shared::api::instances::{Instance, InstanceId, InstanceState};
use nomadpaas_shared::names::{AppName, ClusterName, ComponentName, EnvName};
use nomadpaas_shared::wire::{AppRequest, ExecRequest, Reader, Writer};
use quinn::{RecvStream, SendStream};
use serde::Deserialize;
use tokio::time::{Instant, interval_at, timeout};
use utoipa::IntoParams;

use super::locate;
use crate::api::call::Call;
use crate::api::extract::{Path, Query};
use crate::link::ask;
use crate::model::{About, Actor, Caller, Draft, EventKind, Refusal, Result};
use crate::rules::scope::Scope;
use crate::state::Hub;

/// The limit is low because the whole command is stored in an audit event.
const MAX_COMMAND_BYTES: usize = 4096;

/// The ping interval. Pings keep a proxy from closing a quiet socket, and detect a lost client.
const PING: Duration = Duration::from_secs(15);

/// A client that takes no output for this long is given up on.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A client that has answered no ping for this long is given up on.
const PONG_TIMEOUT: Duration = Duration::from_mins(1);

/// How long a client has to read the last message and close its end.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

const LEFT: &str = "the client left";

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct ExecQuery {
    #[serde(default)]
    #[param(inline)]
    env: EnvName,
    #[param(inline)]
    cluster: Option<ClusterName>,
    /// The component to run the command in. Required if the app has several, unless `instance` is
    /// given.
    #[param(inline)]
    component: Option<ComponentName>,
    /// The instance to run the command in. Defaults to any running instance.
    #[param(inline)]
    instance: Option<InstanceId>,
    /// The container to run the command in. Defaults to the component's main container.
    task: Option<String>,
    /// The program and its arguments, as a JSON array.
    #[param(example = r#"["sh", "-c", "date"]"#)]
    command: String,
    /// Run the command with a terminal (TTY).
    #[serde(default)]
    tty: bool,
}

/// Run a command inside an instance
///
/// A WebSocket of JSON messages. The client sends `stdin`, `eof` and `resize`. The hub sends
/// `started`, `stdout` and `stderr`, and last `exited` or `failed`.
#[utoipa::path(get, path = "/tenants/{tenant}/apps/{app}/exec", params(ExecQuery), responses((status = SWITCHING_PROTOCOLS, description = "The WebSocket is open")))]
pub async fn exec_command(
    call: Call,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(query): Query<ExecQuery>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response> {
    let ExecQuery { env, cluster, component, instance, task, command, tty } = query;
    let command = read_command(&command)?;
    let mut scope = Scope::new(call.hub.state.world(), (&tenant, env, app), cluster, component)?;
    let upgrade = upgrade.map_err(|rejection| {
        Refusal::Invalid.because(format!("this route opens a WebSocket: {}", rejection.body_text()))
    })?;
    if instance.is_none() {
        // A cron-task is seldom running, so it is picked only if it is named.
        let is_named = scope.component.is_some();
        scope.component = Some(scope.sole(|kind| is_named || !kind.is_batch(), "entered")?);
    }
    let target = target(&scope, locate(&call.hub, &scope, instance).await?, task)?;
    let instance =
        target.instance.parse().map_err(|it| Refusal::Unavailable.because(format!("{it}")))?;
    let request = ExecRequest { instance, task: target.task.clone(), command, tty };

    let session = Session { hub: call.hub, scope, target, request };
    let terminal = if tty { " with a terminal" } else { "" };
    let what = format!("ran {:?}{terminal}", session.request.command);
    session.audit(call.actor, EventKind::AppExec, &what).await?;
    let upgrade = upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES);
    Ok(upgrade.on_upgrade(|socket| session.serve(call.caller, socket)))
}

fn read_command(json: &str) -> Result<Vec<String>> {
    if json.len() > MAX_COMMAND_BYTES {
        let detail = format!(
            "the command is over {MAX_COMMAND_BYTES} bytes; send a script on standard \
                 input instead"
        );
        return Err(Refusal::Invalid.because(detail));
    }
    let words = serde_json::from_str::<Vec<String>>(json).ok();
    words.filter(|words| words.first().is_some_and(|program| !program.is_empty())).ok_or_else(
        || {
            Refusal::Invalid
                .because(r#"command: give a JSON array of strings, such as ["ls", "-l"]"#)
        },
    )
}

fn target(scope: &Scope, instance: Instance, task: Option<String>) -> Result<ExecTarget> {
    let Instance { id, cluster, component, state, tasks, .. } = instance;
    if !matches!(state, InstanceState::Running | InstanceState::Stopping) {
        return Err(Refusal::Conflict.because(format!("the instance {id:.8} is not running")));
    }
    let running = tasks.iter().filter(|it| it.state == "running");
    let running: Vec<_> = running.map(|it| it.name.as_str()).collect();
    let task = task.or_else(|| scope.main_task(&cluster, &component)).unwrap_or_default();
    if !running.contains(&task.as_str()) {
        let detail = format!("the instance {id:.8} runs no task {task:?}, but only {running:?}");
        return Err(Refusal::NotFound.because(detail));
    }
    Ok(ExecTarget { cluster, component, instance: id, task })
}

struct Session {
    hub: Arc<Hub>,
    scope: Scope,
    target: ExecTarget,
    request: ExecRequest,
}

type ToClient = SplitSink<WebSocket, Message>;
type FromClient = SplitStream<WebSocket>;

impl Session {
    async fn serve(self, caller: Caller, socket: WebSocket) {
        let (mut to_client, mut from_client) = socket.split();
        // The request's own actor checks the key again, and so could record nothing after a
        // revocation.
        let actor = Actor::named(&caller.name);
        let ended = tokio::select! {
            ended = self.relay(&mut to_client, &mut from_client) => ended,
            () = caller.revoked_or_expired(self.hub.state.watch()) => Err("the key has expired or was revoked".into()),
        };
        let (what, last) = match ended {
            Ok(code) => (format!("a command exited with {code}"), ExecOutput::Exited { code }),
            Err(message) => {
                (format!("a command broke off ({message})"), ExecOutput::Failed { message })
            }
        };
        if let Err(error) = self.audit(actor, EventKind::AppExecEnd, &what).await {
            tracing::error!("cannot record the end of a command: {error}");
        }
        if send(&mut to_client, text(&last)).await.is_ok() {
            // Closing a socket that has unread input would reset it, and lose the last message.
            let close = async { (to_client.close().await, from_client.count().await) };
            let _ = timeout(CLOSE_TIMEOUT, close).await;
        }
    }

    /// The exit code, or why there is none.
    async fn relay(
        &self,
        to_client: &mut ToClient,
        from_client: &mut FromClient,
    ) -> Result<i32, String> {
        let request = self.scope.request(AppRequest::Exec(self.request.clone()));
        let opened = ask::open(&self.hub, self.target.cluster.as_str(), &request).await;
        let ((), (to_agent, from_agent)) = opened.map_err(|error| error.to_string())?;
        send(to_client, text(&ExecOutput::Started(self.target.clone()))).await?;
        tokio::select! {
            ended = pass_output(from_agent, to_client) => ended,
            Err(reason) = pass_input(from_client, to_agent) => Err(reason),
        }
    }

    async fn audit(&self, actor: Actor, event: EventKind, what: &str) -> Result<()> {
        let ExecTarget { cluster, component, instance, task } = &self.target;
        let message = format!("{what} in the task {task} of {component} {instance:.8}");
        let record = |draft: &mut Draft| {
            let about = About::App(self.scope.app());
            draft.relay((cluster, draft.now), event.clone(), about, message.clone());
        };
        self.hub.state.update_as(actor, record).await
    }
}

async fn pass_output(mut agent: Reader<RecvStream>, client: &mut ToClient) -> Result<i32, String> {
    let mut pings = interval_at(Instant::now() + PING, PING);
    loop {
        let message = tokio::select! {
            _ = pings.tick() => Message::Ping(Vec::new().into()),
            output = agent.receive() => match output {
                Ok(ExecOutput::Exited { code }) => return Ok(code),
                Ok(ExecOutput::Failed { message }) => return Err(message),
                Ok(output) => text(&output),
                Err(error) => return Err(format!("the link to the cluster was lost: {error}")),
            },
        };
        send(client, message).await?;
    }
}

async fn pass_input(
    client: &mut FromClient,
    mut agent: Writer<SendStream>,
) -> Result<Infallible, String> {
    loop {
        let heard = timeout(PONG_TIMEOUT, client.next()).await;
        let heard =
            heard.map_err(|_| format!("the client answered no ping for {PONG_TIMEOUT:?}"))?;
        let input: ExecInput = match heard {
            Some(Ok(Message::Text(text))) => serde_json::from_str(&text)
                .map_err(|_| "the client sent a message that is no `stdin`, `eof` or `resize`")?,
            Some(Ok(Message::Binary(_))) => return Err("the client sent binary, not text".into()),
            Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
            Some(Ok(Message::Close(_))) | None => return Err(LEFT.into()),
            Some(Err(error)) => return Err(format!("{LEFT}: {error}")),
        };
        // The agent stops reading when the command ends, and its exit code is then on the way.
        let _ = agent.send(&input).await;
    }
}

async fn send(client: &mut ToClient, message: Message) -> Result<(), String> {
    let sent = timeout(STALL_TIMEOUT, client.send(message)).await;
    sent.map_err(|_| format!("the client read nothing for {STALL_TIMEOUT:?}"))?
        .map_err(|_| LEFT.into())
}

fn text(output: &ExecOutput) -> Message {
    Message::text(serde_json::to_string(output).expect("an output has string keys"))
}
