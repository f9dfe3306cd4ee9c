//! Nomad's jobs, variables, volumes and namespaces. A job has one allocation, whose fortune its image tells.

mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Mutex};

use futures_util::stream;
use nomadpaas_shared::names::AppId;
use reqwest::Body;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::history::{History, Serial, Witness};
use crate::image::{self, Fortune};
use crate::network::{Call, Reply, Server, json, refuse};

#[derive(Clone)]
pub struct Nomad {
    cluster: &'static str,
    history: History,
    witness: Arc<dyn Witness>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    index: u64,
    stored: Stored,
    /// The node's folders that hold a volume's data.
    folders: BTreeSet<String>,
    subscribers: Vec<mpsc::UnboundedSender<String>>,
    interruption: Option<Interruption>,
}

/// What keeps the next registration of a job from being answered.
pub enum Interruption {
    /// The request never arrives.
    Dropped,
    /// The job runs, and then this snapshot is restored.
    Restored(Stored),
}

/// What a snapshot holds. There is one tenant with one environment, so all jobs are in one namespace.
#[derive(Clone, Default)]
pub struct Stored {
    namespaces: BTreeMap<String, Value>,
    jobs: BTreeMap<String, Job>,
    /// By namespace and path.
    variables: BTreeMap<(String, String), Variable>,
    volumes: Vec<volumes::Volume>,
}

const PLATFORM: &str = "nomadpaas";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Job {
    #[serde(rename = "ID")]
    id: String,
    namespace: String,
    r#type: String,
    stop: bool,
    meta: BTreeMap<String, String>,
    task_groups: Vec<Group>,
    status: String,
    version: u64,
    create_index: u64,
    #[serde(rename = "JobModifyIndex")]
    modify_index: u64,
    #[serde(skip)]
    registered: Option<Instant>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Group {
    count: u32,
    tasks: Vec<Task>,
    #[serde(default)]
    volumes: BTreeMap<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Task {
    config: Config,
}

#[derive(Clone, Serialize, Deserialize)]
struct Config {
    image: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Submission {
    job: Job,
    job_modify_index: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Variable {
    items: BTreeMap<String, String>,
    modify_index: u64,
}

impl Job {
    fn image(&self) -> &str {
        &self.task_groups[0].tasks[0].config.image
    }

    fn serial(&self) -> Serial {
        image::serial(self.image())
    }

    fn volume(&self) -> Option<&str> {
        self.task_groups[0].volumes.values().next()?["Source"].as_str()
    }

    fn app(&self) -> AppId {
        AppId::of_job(&self.namespace, &self.id).unwrap()
    }
}

impl Variable {
    fn serial(&self) -> Serial {
        self.items["serial"].parse().unwrap()
    }
}

impl Server for Nomad {
    async fn serve(&self, call: Call) -> Reply {
        let state = &mut *self.state.lock().unwrap();
        let namespace = call.query("namespace").unwrap_or_default();
        let missing = || refuse(404, "not found");
        match (call.method(), &call.path()[..]) {
            ("GET", ["jobs"]) => {
                let prefix = call.query("prefix").unwrap_or_default();
                json(
                    &state
                        .stored
                        .jobs
                        .values()
                        .filter(|it| it.id.starts_with(&prefix))
                        .collect::<Vec<_>>(),
                )
            }
            ("GET", ["job", id]) => state.stored.jobs.get(*id).map_or_else(missing, json),
            ("GET", ["job", id, "deployment"]) => {
                let failed =
                    state.stored.jobs.get(*id).filter(|job| self.fortune(job) == Fortune::Failed);
                json(&failed.map(|job| {
                    json!({"JobVersion": job.version, "JobCreateIndex": job.create_index, "Status": "failed"})
                }))
            }
            ("GET", ["job", id, "allocations"]) => {
                let allocation = state.stored.jobs.get(*id).filter(|job| !job.stop).map(|job| {
                    let status = match self.fortune(job) {
                        Fortune::Starting => "pending",
                        Fortune::Running if job.r#type == "batch" => "complete",
                        Fortune::Running if !state.has_data_of(job) => "pending",
                        Fortune::Running => "running",
                        Fortune::Failed => "failed",
                    };
                    json!({"JobVersion": job.version, "DesiredStatus": "run", "ClientStatus": status})
                });
                json(&Vec::from_iter(allocation))
            }
            ("POST", ["job", id, "plan"]) => {
                let Submission { job, .. } = serde_json::from_slice(call.body()).unwrap();
                let live = state.stored.jobs.get(*id).filter(|it| {
                    !it.stop && it.serial() == job.serial() && it.volume() == job.volume()
                });
                json(&json!({"Diff": {"Type": if live.is_some() { "None" } else { "Added" }}}))
            }
            ("POST", ["jobs"]) => {
                let submission = serde_json::from_slice(call.body()).unwrap();
                let Some(interruption) = state.interruption.take() else {
                    return self.register(state, submission);
                };
                if let Interruption::Restored(snapshot) = interruption {
                    self.register(state, submission);
                    state.stored = snapshot;
                }
                refuse(500, "rpc error: EOF")
            }
            ("DELETE", ["job", id]) if call.query("purge").is_none() => {
                if let Some(job) = state.stored.jobs.get_mut(*id) {
                    self.note_end(job);
                    (job.stop, job.status) = (true, "dead".into());
                }
                json(&())
            }
            ("DELETE", ["job", id]) if call.query("purge").is_some() => {
                if let Some(job) = state.stored.jobs.remove(*id) {
                    self.note_end(&job);
                    state.announce(&job);
                }
                json(&())
            }
            (_, ["namespaces" | "namespace", ..]) => serve_namespaces(state, &call),
            ("GET", ["var", path @ ..]) => {
                state.stored.variables.get(&(namespace, path.join("/"))).map_or_else(missing, json)
            }
            ("PUT" | "DELETE", ["var", path @ ..]) => {
                self.swap(state, (namespace, path.join("/")), &call)
            }
            ("GET", ["vars"]) => {
                let own = state.stored.variables.keys().filter(|it| it.0 == namespace);
                json(&own.map(|(_, path)| json!({"Path": path})).collect::<Vec<_>>())
            }
            ("GET", ["volumes"]) => json(&state.stored.volumes),
            (_, ["volume", "host", verb]) => self.serve_volume(state, &call, verb),
            ("GET", ["jwks.json"]) => {
                json(&json!({"keys": [{"kty": "RSA", "n": "3".repeat(341) + "w", "e": "AQAB"}]}))
            }
            ("GET", ["nodes"]) => json(&json!([{
                "ID": "node", "Status": "ready", "SchedulingEligibility": "eligible",
                "NodeResources": {"Cpu": {"CpuShares": 16_000}, "Memory": {"MemoryMB": 16_000}},
            }])),
            ("GET", ["event", "stream"]) => state.subscribe(),
            (_, ["acl", ..]) => refuse(400, "ACL support disabled"),
            ("GET", ["agent", "self"]) => json(&json!({"config": {}})),
            ("GET", ["allocations"] | ["job", _, "evaluations"] | ["node", _, "allocations"]) => {
                json(&json!([]))
            }
            _ => call.unmodelled(),
        }
    }
}

fn serve_namespaces(state: &mut State, call: &Call) -> Reply {
    let missing = || refuse(404, "not found");
    match (call.method(), &call.path()[..]) {
        ("GET", ["namespaces"]) => json(&state.stored.namespaces.values().collect::<Vec<_>>()),
        ("GET", ["namespace", name]) => {
            state.stored.namespaces.get(*name).map_or_else(missing, json)
        }
        ("POST", ["namespace", name]) => {
            let sent = serde_json::from_slice(call.body()).unwrap();
            json(&state.stored.namespaces.insert((*name).to_owned(), sent).is_some())
        }
        ("DELETE", ["namespace", name]) => {
            let Stored { namespaces, jobs, variables, .. } = &mut state.stored;
            if jobs.values().any(|job| !job.stop) || variables.keys().any(|it| it.0 == *name) {
                return refuse(500, "namespace has non-terminal jobs or variables");
            }
            namespaces
                .remove(*name)
                .map_or_else(|| refuse(500, "namespace not found"), |_| json(&()))
        }
        _ => call.unmodelled(),
    }
}

impl Nomad {
    pub fn new(cluster: &'static str, history: &History, witness: &Arc<dyn Witness>) -> Self {
        let (history, witness) = (history.clone(), Arc::clone(witness));
        Self { cluster, history, witness, state: Arc::default() }
    }

    fn fortune(&self, job: &Job) -> Fortune {
        image::fortune(job.image(), self.cluster, job.registered.unwrap().elapsed())
    }

    fn note(&self, verb: &str, what: &str, serial: Serial) {
        self.history.note(format_args!("    {} {verb} {what}, of #{serial}", self.cluster));
    }

    /// Every job, with the deploy that it runs; `None` for one that is stopped.
    pub fn jobs(&self) -> BTreeMap<String, Option<Serial>> {
        let state = self.state.lock().unwrap();
        state
            .stored
            .jobs
            .iter()
            .map(|(id, job)| (id.clone(), (!job.stop).then(|| job.serial())))
            .collect()
    }

    pub fn secret(&self) -> Option<Serial> {
        self.state
            .lock()
            .unwrap()
            .stored
            .variables
            .iter()
            .find(|it| it.0.0 != PLATFORM)
            .map(|it| it.1.serial())
    }

    pub fn snapshot(&self) -> Stored {
        self.state.lock().unwrap().stored.clone()
    }

    /// It ends every event stream.
    pub fn restore(&self, stored: Stored) {
        let mut state = self.state.lock().unwrap();
        state.stored = stored;
        state.subscribers.clear();
    }

    pub fn interrupt(&self, interruption: Interruption) {
        self.state.lock().unwrap().interruption = Some(interruption);
    }

    /// Someone purges a job by hand.
    pub fn tamper(&self) {
        let mut state = self.state.lock().unwrap();
        if let Some((_, job)) = state.stored.jobs.pop_first() {
            state.announce(&job);
        }
    }

    fn register(&self, state: &mut State, submission: Submission) -> Reply {
        let Submission { mut job, job_modify_index } = submission;
        let old = state.stored.jobs.get(&job.id);
        if !state.stored.namespaces.contains_key(&job.namespace) {
            return refuse(500, "job is in a nonexistent namespace");
        }
        if old.map_or(0, |old| old.modify_index) != job_modify_index {
            return refuse(500, "Enforcing job modify index");
        }
        match old {
            Some(old) if job.stop => self.note_end(old),
            _ => {
                self.note("runs", &job.id, job.serial());
                self.witness.job_runs(self.cluster, &job.app(), &job.id, job.serial());
                if let Some(folder) = state.folder_of(&job) {
                    self.witness.data_is_mounted(folder, job.serial());
                }
            }
        }
        state.index += 1;
        job.status = if job.stop { "dead" } else { "running" }.into();
        job.version = old.map_or(0, |old| old.version + 1);
        job.create_index = old.map_or(state.index, |old| old.create_index);
        (job.modify_index, job.registered) = (state.index, Some(Instant::now()));
        state.announce(&job);
        state.stored.jobs.insert(job.id.clone(), job);
        json(&())
    }

    fn note_end(&self, job: &Job) {
        if !job.stop {
            self.note("ends", &job.id, job.serial());
            self.witness.job_ends(self.cluster, &job.app(), &job.id, job.serial());
        }
    }

    fn swap(&self, state: &mut State, key: (String, String), call: &Call) -> Reply {
        let (Stored { namespaces, variables, .. }, is_secret) =
            (&mut state.stored, key.0 != PLATFORM);
        let index = variables.get(&key).map_or(0, |it| it.modify_index);
        if call.number("cas").is_some_and(|expected| expected != index) {
            return refuse(409, "{}");
        }
        if call.method() == "DELETE" {
            if let Some(variable) = variables.remove(&key).filter(|_| is_secret) {
                self.note("drops", "the secret", variable.serial());
                self.witness.secret_is_withdrawn(self.cluster, variable.serial());
            }
        } else if namespaces.contains_key(&key.0) {
            state.index += 1;
            let variable: Variable = serde_json::from_slice(call.body()).unwrap();
            if is_secret {
                self.note("has", "the secret", variable.serial());
                self.witness.secret_is_written(self.cluster, variable.serial());
            }
            variables.insert(key, Variable { modify_index: state.index, ..variable });
        } else {
            return refuse(500, "variable is in a nonexistent namespace");
        }
        json(&())
    }
}

impl State {
    /// The folder that the job's volume has, if that still exists.
    fn folder_of(&self, job: &Job) -> Option<&String> {
        let volume = self.stored.volumes.iter().find(|it| Some(&*it.name) == job.volume())?;
        self.folders.get(&volume.host_path)
    }

    fn has_data_of(&self, job: &Job) -> bool {
        job.volume().is_none() || self.folder_of(job).is_some()
    }

    fn subscribe(&mut self) -> Reply {
        let (subscriber, mut lines) = mpsc::unbounded_channel();
        subscriber.send("{}\n".to_owned()).unwrap();
        self.subscribers.push(subscriber);
        let lines = stream::poll_fn(move |cx| lines.poll_recv(cx).map(|it| it.map(io::Result::Ok)));
        Reply::new(Body::wrap_stream(lines))
    }

    fn announce(&mut self, Job { id, namespace, .. }: &Job) {
        let line = json!({"Events": [{"Namespace": namespace, "Key": id}]}).to_string() + "\n";
        self.subscribers.retain(|subscriber| subscriber.send(line.clone()).is_ok());
    }
}
