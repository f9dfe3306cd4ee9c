//! Against a receiver on loopback.

use std::io::Write;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::header::LOCATION;
use axum::http::{HeaderMap, StatusCode, Uri};
use nomadpaas_shared::tls::Pin;
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::signature::Secrets;
use super::*;
use crate::model::{Actor, EventIndex, EventKind};
use crate::state::fleet::Fleet;
use crate::state::store::Memory;

const SECRET: &str = "MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz";

const DEADLINE: Duration = Duration::from_mins(1);

struct Receiver {
    url: String,
    requests: UnboundedReceiver<(Uri, HeaderMap, String)>,
}

impl Receiver {
    /// Answers with each of `statuses` in turn, and from then on with 200.
    async fn start(statuses: &'static [u16]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hook?token=private", listener.local_addr().unwrap());
        let (sender, requests) = unbounded_channel();
        let statuses = Arc::new(Mutex::new(statuses.iter()));
        let router = Router::new().fallback(move |uri: Uri, headers: HeaderMap, body: String| {
            sender.send((uri, headers, body)).unwrap();
            let status = statuses.lock().unwrap().next().copied().unwrap_or(200);
            ready((StatusCode::from_u16(status).unwrap(), [(LOCATION, "/elsewhere")]))
        });
        tokio::spawn(async { axum::serve(listener, router).await });
        Self { url, requests }
    }

    /// The messages of the next `count` requests, each of which must be signed.
    async fn take(&mut self, count: usize) -> Vec<String> {
        let mut messages = Vec::new();
        for _ in 0..count {
            let (uri, headers, body) = self.requests.recv().await.unwrap();
            let header = |name: &str| headers[name].to_str().unwrap();
            let (id, timestamp) =
                (header("webhook-id"), header("webhook-timestamp").parse().unwrap());
            let signature = Secrets::parse(SECRET).unwrap().sign(id, timestamp, &body);
            let event: Event = serde_json::from_str(&body).unwrap();
            assert_eq!((uri.path(), header("webhook-signature")), ("/hook", &*signature));
            assert_eq!(id, event.id.to_string());
            messages.push(event.message);
        }
        messages
    }
}

fn configure(secret: &str, tables: &[String]) -> anyhow::Result<Vec<Webhook>> {
    let mut file = tempfile::NamedTempFile::new()?;
    writeln!(file, "{secret}")?;
    let read =
        |table| toml::from_str(&format!("secretFile = '{}'\n{table}", file.path().display()));
    open(tables.iter().map(read).collect::<Result<_, _>>()?)
}

fn table(name: &str, url: &str, more: &str) -> String {
    format!("name = '{name}'\nurl = '{url}'\n{more}")
}

/// A hub that has an event from before its webhooks, and has run once with them.
async fn hub(tables: &[String]) -> (State, Vec<Webhook>) {
    let state = State::load(Box::new(Memory::default()), Pin::of_public_key(b"ca")).await.unwrap();
    log(&state, "cluster.offline", "old news").await;
    let webhooks = configure(SECRET, tables).unwrap();
    for webhook in &webhooks {
        catch_up(&state, webhook).await.unwrap();
    }
    (state, webhooks)
}

async fn log(state: &State, kind: &str, message: &str) {
    let logged = state.change(Actor::hub(), |draft| {
        draft.event(EventKind::Relayed(kind.into()), About::Hub, message);
        Ok(())
    });
    logged.await.unwrap();
}

async fn losses(state: &State) -> Vec<String> {
    let events = state
        .events(&EventIndex::All, 0..u64::MAX, 10, |event| event.r#type == "webhook.dropped")
        .await;
    events.unwrap().items.into_iter().map(|event| event.message).collect()
}

#[tokio::test]
async fn what_was_logged_while_nothing_ran_is_sent_once_and_in_order() {
    let mut receiver = Receiver::start(&[]).await;
    let (state, webhooks) = hub(&[table("ops", &receiver.url, "")]).await;
    let messages: Vec<_> = (0..130).map(|number: u32| number.to_string()).collect();
    for (message, kind) in messages.iter().zip(["rollout.wave", "app.drift"].into_iter().cycle()) {
        log(&state, kind, message).await;
        log(&state, "app.deploy", "of no interest").await;
    }
    for _ in 0..2 {
        catch_up(&state, &webhooks[0]).await.unwrap();
    }
    assert_eq!(receiver.take(messages.len()).await, messages);
    assert!(receiver.requests.is_empty());
}

#[tokio::test]
async fn a_receiver_that_hangs_holds_up_no_other() {
    let (mut receiver, deaf) =
        (Receiver::start(&[503]).await, TcpListener::bind("127.0.0.1:0").await);
    let nowhere = format!("http://{}", deaf.as_ref().unwrap().local_addr().unwrap());
    let (state, webhooks) =
        hub(&[table("deaf", &nowhere, ""), table("ops", &receiver.url, "")]).await;
    let watch = async {
        log(&state, "cluster.offline", "first").await;
        assert_eq!(receiver.take(2).await, ["first", "first"]);
        log(&state, "cluster.online", "second").await;
        assert_eq!(receiver.take(1).await, ["second"]);
    };
    let fleet = Fleet::default();
    tokio::select! {
        never = run(Harness::start(&state, &fleet), &state, &webhooks) => match never {},
        watched = timeout(DEADLINE, watch) => watched.unwrap(),
    }
}

#[tokio::test]
async fn an_event_is_dropped_with_a_record_when_its_time_is_up_or_it_is_refused() {
    let mut receiver = Receiver::start(&[307, 307, 307, 422]).await;
    let (state, webhooks) =
        hub(&[table("ops", &receiver.url, "events = ['*']\nretryFor = '0s'")]).await;
    for message in ["redirected", "refused", "taken"] {
        log(&state, "app.deploy", message).await;
    }
    for _ in 0..2 {
        catch_up(&state, &webhooks[0]).await.unwrap();
    }
    assert_eq!(
        receiver.take(5).await,
        ["redirected", "redirected", "redirected", "refused", "taken"]
    );
    assert!(receiver.requests.is_empty());
    let losses = losses(&state).await;
    assert!(losses[0].contains("answered 422") && losses[1].contains("answered 307"), "{losses:?}");
}

#[tokio::test]
async fn a_failure_does_not_quote_the_address() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/private", listener.local_addr().unwrap());
    let (webhooks, event) =
        (configure(SECRET, &[table("ops", &url, "")]).unwrap(), Event::default());
    let hang_up = async { drop(listener.accept().await) };
    let (sent, ()) = tokio::join!(webhooks[0].send(&event), hang_up);
    let failure = sent.unwrap_err().to_string();
    assert!(failure.contains("connection") && !failure.contains("private"), "{failure}");
}

#[test]
fn a_setting_that_cannot_work_names_its_remedy() {
    let local = |more| table("ops", "http://localhost", more);
    for (secret, tables, remedy) in [
        (SECRET, vec![table("ops", "http://hooks.example", "")], "https://"),
        (SECRET, vec![table("a/b", "http://localhost", "")], "letters, digits and hyphens"),
        (SECRET, vec![local(""), local("")], "two webhooks are named"),
        (SECRET, vec![local("events = ['rollout']")], "rollout.*"),
        (SECRET, vec![local("events = []")], "name a type"),
        (SECRET, vec![table("ops", "https://localhost", "caCert = ''")], "caCert"),
        ("c2hvcnQ=", vec![local("")], "openssl rand"),
        ("", vec![local("")], "holds no secret"),
    ] {
        let error = format!("{:#}", configure(secret, &tables).err().unwrap());
        assert!(error.contains(remedy), "{error}");
    }
}
