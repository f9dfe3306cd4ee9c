//! Nomad and Docker use fixed cgroup paths, and clear out what they find there. So each node gets
//! a subtree of its own, which a cgroup namespace shows to it as the root.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

const MOUNTS: &str = "/sys/fs/cgroup";

/// What Nomad and Docker use. Version 2 hands controllers down only on request.
const CONTROLLERS: [&str; 5] = ["cpuset", "cpu", "io", "memory", "pids"];

/// One cgroup, as its folder in each of the machine's hierarchies.
#[derive(Clone)]
pub struct Cgroup(Vec<PathBuf>);

impl Cgroup {
    /// The cgroup named after a lab's folder.
    pub fn of_lab(dir: &Path) -> Result<Self> {
        let name = dir.file_name().context("a lab's folder has a name")?;
        let memberships = fs::read_to_string("/proc/self/cgroup")?;
        Ok(Self(memberships.lines().filter_map(parent_for).collect()).child(name))
    }

    pub fn child(&self, name: impl AsRef<Path>) -> Self {
        Self(self.0.iter().map(|folder| folder.join(&name)).collect())
    }

    /// Creates the cgroup and its missing ancestors, each with all the CPUs and memory of its parent.
    pub fn create(&self) -> Result<()> {
        self.0.iter().try_for_each(|folder| {
            create(folder).with_context(|| format!("create the cgroup {}", folder.display()))
        })
    }

    /// Lets the children of this cgroup use its controllers. It can then hold no process itself.
    pub fn delegate(&self) -> Result<()> {
        self.0.iter().try_for_each(|folder| {
            delegate(folder).with_context(|| format!("delegate from {}", folder.display()))
        })
    }

    /// Kills the processes in and below this cgroup, and removes it. Fails until they have all gone.
    pub fn destroy(&self) -> Result<()> {
        let mut folders = Vec::new();
        for folder in self.0.iter().filter(|folder| folder.exists()) {
            list_deepest_first(folder, &mut folders)?;
        }
        for folder in &folders {
            let members = fs::read_to_string(folder.join("cgroup.procs"))?;
            for pid in members.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)) {
                // This fails for a process that has just ended.
                let _ = kill_process(pid, Signal::KILL);
            }
        }
        folders.iter().try_for_each(|folder| {
            fs::remove_dir(folder).with_context(|| format!("remove {}", folder.display()))
        })
    }
}

/// The folders as the lab's scripts take them.
impl fmt::Display for Cgroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|folder| write!(f, "{} ", folder.display()))
    }
}

/// Where a lab goes in the hierarchy that a line of `/proc/self/cgroup` describes.
fn parent_for(membership: &str) -> Option<PathBuf> {
    let (_id, rest) = membership.split_once(':')?;
    let (controllers, own) = rest.split_once(':')?;
    let candidates = if controllers.is_empty() {
        // Version 2 gives no controllers to the children of a cgroup that has processes.
        [format!("{MOUNTS}/unified"), MOUNTS.to_owned()]
    } else {
        // Below our own cgroup, so that the lab stays within our limits.
        let mount = format!("{MOUNTS}/{}", controllers.trim_start_matches("name="));
        [format!("{mount}{own}"), mount]
    };
    candidates.into_iter().map(PathBuf::from).find(|folder| folder.join("cgroup.procs").exists())
}

fn create(folder: &Path) -> Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.exists()) else { return Ok(()) };
    create(parent)?;
    fs::create_dir(folder)?;
    if parent.join("cpuset.cpus").exists() && !is_version_2(parent) {
        for setting in ["cpuset.cpus", "cpuset.mems"] {
            fs::write(folder.join(setting), fs::read(parent.join(setting))?)?;
        }
    }
    Ok(())
}

fn list_deepest_first(folder: &Path, folders: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            list_deepest_first(&path, folders)?;
        }
    }
    folders.push(folder.to_owned());
    Ok(())
}

fn delegate(folder: &Path) -> Result<()> {
    if !is_version_2(folder) {
        return Ok(());
    }
    folder.parent().map_or(Ok(()), delegate)?;
    let available = fs::read_to_string(folder.join("cgroup.controllers"))?;
    for controller in available.split_whitespace().filter(|name| CONTROLLERS.contains(name)) {
        fs::write(folder.join("cgroup.subtree_control"), format!("+{controller}"))?;
    }
    Ok(())
}

fn is_version_2(folder: &Path) -> bool {
    folder.join("cgroup.controllers").exists()
}
