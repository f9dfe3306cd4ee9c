//! The process tree, for a lab that has no PID namespace to end its processes for it.

use std::fs;

use anyhow::Result;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, waitpid};

#[derive(Debug, Clone)]
pub struct Process {
    pub pid: Pid,
    pub name: String,
    parent: Option<Pid>,
}

impl Process {
    fn read(pid: Pid) -> Option<Self> {
        // "PID (NAME) STATE PARENT ...", where the name may hold anything.
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let parent = Pid::from_raw(rest.split_whitespace().nth(1)?.parse().ok()?);
        Some(Self { pid, name: name.to_owned(), parent })
    }

    pub fn exists(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.name == self.name)
    }
}

fn all() -> Result<Vec<Process>> {
    let pid = |entry: fs::DirEntry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
    Ok(fs::read_dir("/proc")?.flatten().filter_map(pid).filter_map(Process::read).collect())
}

/// The children of `root`, their children, and so on.
pub fn descendants(root: Pid) -> Result<Vec<Process>> {
    let (all, mut found, mut parents) = (all()?, Vec::new(), vec![root]);
    while let Some(parent) = parents.pop() {
        for child in all.iter().filter(|process| process.parent == Some(parent)) {
            parents.push(child.pid);
            found.push(child.clone());
        }
    }
    Ok(found)
}

/// Makes this process the parent of its orphaned descendants. Nomad's executors are built to
/// outlive Nomad, and would otherwise be lost to `init`.
pub(crate) fn adopt_orphans() -> Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(getpid()))?)
}

/// Kills every descendant, one generation at a time: the PID of a child that has not been waited
/// for cannot have passed to a stranger.
pub(crate) fn kill_descendants() -> Result<()> {
    loop {
        let mut children = all()?;
        children.retain(|process| process.parent == Some(getpid()));
        if children.is_empty() {
            return Ok(());
        }
        for child in children {
            kill_process(child.pid, Signal::KILL)?;
            waitpid(Some(child.pid), WaitOptions::empty())?;
        }
    }
}
