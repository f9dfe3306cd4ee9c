//! Consul's keys, sessions, transactions and blocking queries. It has no catalog and no mesh.

mod acl;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nomadpaas_shared::model::Blob;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::network::{Call, Reply, Server, json, refuse};

/// Twice the agent's TTL, as in Consul.
const SESSION_LIFE: Duration = Duration::from_secs(20);
const LOCK_DELAY: Duration = Duration::from_secs(1);
const WAIT: Duration = Duration::from_secs(20);

#[derive(Clone, Default)]
pub struct Consul {
    state: Arc<Mutex<State>>,
    written: Arc<Notify>,
    acls_made: Arc<AtomicU32>,
}

#[derive(Default)]
struct State {
    index: u64,
    pairs: BTreeMap<String, Pair>,
    /// When each key was last written or deleted.
    touched: BTreeMap<String, u64>,
    /// When each ends.
    sessions: BTreeMap<String, Instant>,
    locked_out_until: Option<Instant>,
    /// `None` while ACLs are off.
    acl: Option<acl::Acl>,
    restores: u32,
}

/// What a snapshot holds.
#[derive(Clone, Default)]
pub struct Stored {
    pairs: BTreeMap<String, Pair>,
    touched: BTreeMap<String, u64>,
    acl: acl::Acl,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Pair {
    key: String,
    value: Blob,
    modify_index: u64,
    flags: u64,
    session: Option<String>,
}

#[derive(Deserialize)]
enum Operation {
    #[serde(rename = "KV", rename_all = "PascalCase")]
    Kv {
        verb: String,
        key: String,
        index: u64,
        flags: u64,
        value: Option<Blob>,
        session: Option<String>,
    },
}

impl Server for Consul {
    async fn serve(&self, call: Call) -> Reply {
        match (call.method(), &call.path()[..]) {
            ("GET", ["kv", key @ ..]) => self.read(&key.join("/"), &call).await,
            ("PUT", ["kv", key @ ..]) => json(&self.write(|it| it.put(&key.join("/"), &call))),
            ("DELETE", ["kv", key @ ..]) => {
                self.write(|it| it.delete(&key.join("/"), call.query("recurse").is_some()));
                json(&true)
            }
            ("PUT", ["txn"]) => self.write(|it| it.transact(&call)),
            ("PUT", ["session", "create"]) => json(&json!({"ID": self.create_session()})),
            ("PUT", ["session", "renew", id]) => {
                let mut state = self.state.lock().unwrap();
                let end = state.sessions.get_mut(*id).map(|it| *it = Instant::now() + SESSION_LIFE);
                end.map_or_else(|| refuse(404, "no such session"), |()| json(&true))
            }
            ("PUT", ["session", "destroy", id]) => json(&self.write(|it| it.end_session(id))),
            (_, ["acl", path @ ..]) => match &mut self.state.lock().unwrap().acl {
                Some(acl) => acl.serve(&call, path, &self.acls_made),
                None => refuse(401, "ACL support disabled"),
            },
            ("GET", ["namespace", _]) => refuse(404, ""),
            ("GET", ["catalog", "services"]) => json(&json!({})),
            ("GET", ["config", _] | ["health", "service", _]) => json(&json!([])),
            _ => call.unmodelled(),
        }
    }
}

impl Consul {
    fn write<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.written.notify_waiters();
        change(&mut self.state.lock().unwrap())
    }

    async fn read(&self, key: &str, call: &Call) -> Reply {
        let (only_keys, after) = (call.query("keys").is_some(), call.number("index").unwrap_or(0));
        let is_prefix = only_keys || call.query("recurse").is_some();
        let matches = |name: &str| if is_prefix { name.starts_with(key) } else { name == key };
        let index = || {
            let state = self.state.lock().unwrap();
            let touched = state.touched.range(key.to_owned()..).take_while(|it| matches(it.0));
            touched.map(|(_, index)| *index).max().unwrap_or(1)
        };
        let deadline = Instant::now() + WAIT;
        let restores = || self.state.lock().unwrap().restores;
        let before = restores();
        while index() <= after
            && restores() == before
            && timeout_at(deadline, self.written.notified()).await.is_ok()
        {}

        let index = index();
        let state = self.state.lock().unwrap();
        let (keys, pairs): (Vec<_>, Vec<_>) =
            state.pairs.range(key.to_owned()..).take_while(|it| matches(it.0)).unzip();
        let mut reply = match only_keys {
            _ if keys.is_empty() => refuse(404, ""),
            true => json(&keys),
            false => json(&pairs),
        };
        reply.headers_mut().insert("x-consul-index", index.into());
        reply
    }

    fn create_session(&self) -> String {
        let id = self.write(|state| {
            state.index += 1;
            let id = format!("session-{}", state.index);
            state.sessions.insert(id.clone(), Instant::now() + SESSION_LIFE);
            id
        });
        self.expire(id.clone());
        id
    }

    fn expire(&self, session: String) {
        let consul = self.clone();
        tokio::spawn(async move {
            let end = || consul.state.lock().unwrap().sessions.get(&session).copied();
            while let Some(end) = end().filter(|end| *end > Instant::now()) {
                sleep_until(end).await;
            }
            consul.write(|state| state.end_session(&session));
        });
    }

    pub fn enable_acls(&self) {
        self.state.lock().unwrap().acl.get_or_insert_default();
    }

    /// The secrets of the tokens that work.
    pub fn secrets(&self) -> Vec<String> {
        self.state.lock().unwrap().acl.iter().flat_map(acl::Acl::secrets).collect()
    }

    pub fn snapshot(&self) -> Stored {
        let State { pairs, touched, acl, .. } = &*self.state.lock().unwrap();
        Stored {
            pairs: pairs.clone(),
            touched: touched.clone(),
            acl: acl.clone().unwrap_or_default(),
        }
    }

    /// The session that had the lock then has it again, and every waiting query is answered.
    pub fn restore(&self, Stored { pairs, touched, acl }: Stored) {
        let sessions: Vec<_> = pairs.values().filter_map(|it| it.session.clone()).collect();
        self.write(|state| {
            let end = Instant::now() + SESSION_LIFE;
            state.sessions = sessions.iter().map(|id| (id.clone(), end)).collect();
            (state.pairs, state.touched, state.acl) = (pairs, touched, Some(acl));
            state.restores += 1;
        });
        for id in sessions {
            self.expire(id);
        }
    }

    /// As Consul does when gossip takes a node for dead.
    pub fn end_sessions(&self) {
        self.write(|state| {
            for id in state.sessions.clone().keys() {
                state.end_session(id);
            }
        });
    }
}

impl State {
    fn set(&mut self, key: &str, value: Option<Blob>, flags: u64, session: Option<String>) {
        self.index = self.index.max(1) + 1;
        self.touched.insert(key.to_owned(), self.index);
        let pair =
            |value| Pair { key: key.to_owned(), value, modify_index: self.index, flags, session };
        match value.map(pair) {
            Some(pair) => self.pairs.insert(key.to_owned(), pair),
            None => self.pairs.remove(key),
        };
    }

    fn holder(&self, key: &str) -> Option<String> {
        self.pairs.get(key)?.session.clone()
    }

    fn index_of(&self, key: &str) -> u64 {
        self.pairs.get(key).map_or(0, |pair| pair.modify_index)
    }

    fn put(&mut self, key: &str, call: &Call) -> bool {
        let mut holder = self.holder(key);
        if let Some(session) = call.query("acquire") {
            let is_free = holder.is_none() && self.locked_out_until <= Some(Instant::now())
                || holder.as_ref() == Some(&session);
            if !is_free || !self.sessions.contains_key(&session) {
                return false;
            }
            holder = Some(session);
        }
        if call.query("release").is_some_and(|session| holder.take() != Some(session))
            || call.number("cas").is_some_and(|index| index != self.index_of(key))
        {
            return false;
        }
        let (value, flags) = (Blob::from(call.body()), call.number("flags").unwrap_or(0));
        let is_same = |it: &Pair| (&it.value, it.flags, &it.session) == (&value, flags, &holder);
        if !self.pairs.get(key).is_some_and(is_same) {
            self.set(key, Some(value), flags, holder);
        }
        true
    }

    fn delete(&mut self, key: &str, is_prefix: bool) {
        let doomed = self.pairs.keys().filter(|it| *it == key || is_prefix && it.starts_with(key));
        for key in doomed.cloned().collect::<Vec<_>>() {
            self.set(&key, None, 0, None);
        }
    }

    fn transact(&mut self, call: &Call) -> Reply {
        let operations: Vec<Operation> = serde_json::from_slice(call.body()).unwrap();
        let holds = |Operation::Kv { verb, key, index, session, .. }: &Operation| match &**verb {
            "check-session" => self.holder(key) == *session,
            "cas" => self.index_of(key) == *index,
            "delete-cas" => [0, *index].contains(&self.index_of(key)),
            _ => call.unmodelled(),
        };
        if !operations.iter().all(holds) {
            return refuse(409, "{}");
        }
        let mut results = Vec::new();
        for Operation::Kv { verb, key, value, flags, .. } in operations {
            if verb != "check-session" {
                self.set(&key, value, flags, None);
            }
            let modify_index = self.index_of(&key);
            let pair = Pair { key, value: Blob::default(), modify_index, flags, session: None };
            results.extend((modify_index > 0).then(|| BTreeMap::from([("KV", pair)])));
        }
        json(&BTreeMap::from([("Results", results)]))
    }

    fn end_session(&mut self, id: &str) -> bool {
        let locked = self.pairs.values().find(|pair| pair.session.as_deref() == Some(id));
        if let Some(Pair { key, value, .. }) = locked.cloned() {
            self.set(&key, Some(value), 0, None);
            self.locked_out_until = Some(Instant::now() + LOCK_DELAY);
        }
        self.sessions.remove(id).is_some()
    }
}
