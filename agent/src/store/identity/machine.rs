//! Which machine a data directory is on, to notice when an image has carried it to another.

use std::fs;

use nomadpaas_shared::model::Hash;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub host: String,
    /// The hash of `/etc/machine-id`. `None` where there is no such file, as in most containers.
    id: Option<Hash>,
}

impl Machine {
    pub fn this() -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Self { host, id: hash_of("/etc/machine-id") }
    }

    /// Whether both the name and the id differ. Either one alone can change on the same machine.
    pub fn is_other_than(&self, other: &Self) -> bool {
        self.host != other.host && self.id.zip(other.id).is_some_and(|(a, b)| a != b)
    }
}

/// A hash of the kernel's boot id. It differs even between machines started from one image.
pub fn boot() -> Option<Hash> {
    hash_of("/proc/sys/kernel/random/boot_id")
}

fn hash_of(file: &str) -> Option<Hash> {
    let text = fs::read_to_string(file).ok().filter(|it| !it.trim().is_empty())?;
    Some(Hash::of(&("nomadpaas", text.trim())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_is_another_only_if_both_its_name_and_its_id_are() {
        let machine = |host: &str, id: Option<u8>| Machine {
            host: host.to_owned(),
            id: id.map(|id| Hash::of(&id)),
        };
        let is_other = |host, id| machine(host, id).is_other_than(&machine("a", Some(1)));
        assert!(is_other("b", Some(2)));
        assert!(!is_other("a", Some(2)) && !is_other("b", Some(1)) && !is_other("b", None));
    }
}
