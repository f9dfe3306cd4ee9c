//! Host volumes. Nomad's record of one is in its snapshots, and the folder with the data is not.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Nomad, State};
use crate::network::{Call, Reply, json, refuse};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Volume {
    #[serde(rename = "ID")]
    id: String,
    pub name: String,
    namespace: String,
    #[serde(rename = "NodeID")]
    node: String,
    pub host_path: String,
    #[serde(rename = "PluginID")]
    plugin: String,
    state: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request {
    volume: Volume,
}

impl Nomad {
    /// `verb` is what follows `/volume/host/`.
    pub(super) fn serve_volume(&self, state: &mut State, call: &Call, verb: &str) -> Reply {
        let listed = state.stored.volumes.iter().position(|it| it.id == verb);
        match (call.method(), listed) {
            ("PUT", _) => self.make_volume(state, call, verb == "create"),
            (_, None) => refuse(404, "no such volume"),
            ("GET", Some(position)) => json(&state.stored.volumes[position]),
            (_, Some(position)) => {
                let name = &state.stored.volumes[position].name;
                if state
                    .stored
                    .jobs
                    .values()
                    .any(|job| !job.stop && job.volume() == Some(name.as_str()))
                {
                    return refuse(500, "the volume is in use");
                }
                let Volume { host_path, .. } = state.stored.volumes.remove(position);
                if state.folders.remove(&host_path) {
                    self.history.note(format_args!("    {} erases {host_path}", self.cluster));
                    self.witness.data_is_erased(&host_path);
                }
                json(&())
            }
        }
    }

    fn make_volume(&self, state: &mut State, call: &Call, is_new: bool) -> Reply {
        let Request { mut volume } = serde_json::from_slice(call.body()).unwrap();
        if !state.stored.namespaces.contains_key(&volume.namespace) {
            return refuse(500, "volume is in a nonexistent namespace");
        }
        if state.stored.volumes.iter().any(|it| it.name == volume.name) {
            return refuse(500, "1 nodes had existing volume");
        }
        if !is_new && !state.folders.contains(&volume.host_path) {
            return refuse(500, "could not verify host_path: no such file or directory");
        }
        state.index += 1;
        (volume.id, volume.state) = (format!("v{}", state.index), "ready".into());
        if is_new {
            volume.host_path = format!("/{}/{}", self.cluster, volume.id);
            state.folders.insert(volume.host_path.clone());
            self.history.note(format_args!("    {} makes {}", self.cluster, volume.host_path));
        }
        state.stored.volumes.push(volume.clone());
        json(&json!({"Volume": volume}))
    }
}
