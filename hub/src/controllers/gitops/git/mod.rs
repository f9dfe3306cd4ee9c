//! Reading one commit's files with the system's `git`.
//!
//! Nothing is checked out and nothing is kept: a commit is fetched into a bare repository, which is
//! deleted once its files have been read.

mod process;

use anyhow::Context;
use nomadpaas_shared::oam;
pub use process::{Git, sweep};

use crate::model::git::Remote;
use crate::rules::gitops::layout::{self, File, Place};

/// With [`MAX_BYTES`], this bounds what the hub holds in memory for a source.
const MAX_FILES: usize = 1000;

const MAX_BYTES: usize = 8 << 20;

type Result<T, E = GitError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    /// The server or the hub's own machine failed, so the next poll may succeed.
    #[error(transparent)]
    Retryable(#[from] anyhow::Error),
    /// Something is wrong with the commit itself, so fetching it again is of no use.
    #[error("{0}")]
    Terminal(String),
}

/// A branch, and the commit that it is at.
pub struct Head {
    /// `None` for the repository's default.
    branch: Option<String>,
    pub commit: String,
}

/// Asks the server which commit the branch is at, without fetching it.
pub async fn head(git: &Git, Remote { url, branch, .. }: &Remote) -> Result<Head> {
    // A new bare repository's HEAD often names a branch that nobody has pushed.
    let branches = if branch.is_empty() { vec![None, Some("main")] } else { vec![Some(&**branch)] };
    let name = |branch: Option<&str>| branch.map_or("HEAD".into(), |it| format!("refs/heads/{it}"));
    let mut arguments = vec!["ls-remote".to_owned(), "--".to_owned(), url.to_string()];
    arguments.extend(branches.iter().copied().map(name));
    let listed = String::from_utf8_lossy(&git.run(&arguments, "").await?).into_owned();

    let found = branches.into_iter().find_map(|branch| {
        let mut refs = listed.lines().filter_map(|line| line.split_once('\t'));
        let (commit, _) = refs.find(|(_, listed)| *listed == name(branch))?;
        Some(Head { branch: branch.map(str::to_owned), commit: commit.to_owned() })
    });
    Ok(found.with_context(|| match branch.as_str() {
        "" => "the repository has no default branch; push one, or give the source a branch".into(),
        branch => format!("the repository has no branch {branch}"),
    })?)
}

/// Whether the server refuses `anonymous`, which has no credential, for the lack of one.
pub async fn needs_credential(anonymous: &Git, remote: &Remote) -> Result<bool> {
    match anonymous.run(&["ls-remote", "--", &remote.url.to_string(), "HEAD"], "").await {
        Ok(_) => Ok(false),
        Err(error) if error.to_string() == process::WANTS_CREDENTIAL => Ok(true),
        Err(error) => Err(error),
    }
}

/// Fetches the branch. Returns its commit, which may be newer than `head`, and the files that
/// `is_wanted` picks.
pub async fn fetch(
    git: &Git,
    Remote { url, path, .. }: &Remote,
    head: &Head,
    is_wanted: impl Fn(&Place) -> bool,
) -> Result<(String, Vec<File>)> {
    let (url, branch) = (url.to_string(), head.branch.as_ref().map(|it| format!("--branch={it}")));
    let mut clone = vec!["clone", "--quiet", "--bare", "--depth=1", "--no-tags", "--template="];
    clone.extend(branch.as_deref().into_iter().chain(["--", &url, "fetched"]));
    git.run(&clone, "").await?;

    let commit = String::from_utf8(git.run(&[FETCHED, "rev-parse", "HEAD"], "").await?)
        .map_err(anyhow::Error::from)?;
    let tree = format!("HEAD:{path}");
    // Unlike the others, this command does not fail when the object is missing.
    let kind = [FETCHED, "cat-file", "--batch-check=%(objecttype)"];
    if git.run(&kind, &format!("{tree}\n")).await? != b"tree\n" {
        let why = format!("the branch has no folder {path}; a symlink is not followed");
        return Err(GitError::Terminal(why));
    }
    let listing = git.run(&[FETCHED, "ls-tree", "-r", "-l", "-z", &tree], "").await?;
    let listing = String::from_utf8_lossy(&listing);

    let mut entries = Vec::new();
    for line in listing.split_terminator('\0') {
        let entry = Entry::parse(line).context("git's list of files cannot be read")?;
        let place = layout::place(entry.path, entry.is_link()).filter(&is_wanted);
        entries.extend(place.map(|place| (entry, place)));
    }
    Ok((commit.trim().to_owned(), read(git, entries).await?))
}

const FETCHED: &str = "--git-dir=fetched";

/// A line of `git ls-tree -l`.
struct Entry<'a> {
    mode: &'a str,
    id: &'a str,
    size: usize,
    path: &'a str,
}

impl<'a> Entry<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (details, path) = line.split_once('\t')?;
        let [mode, _kind, id, size] = details.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        // A submodule has no size.
        Some(Self { mode, id, size: size.parse().unwrap_or_default(), path })
    }

    fn is_link(&self) -> bool {
        !self.mode.starts_with("100")
    }

    /// Why the file is not read, if it is not.
    fn skip_reason(&self) -> Option<String> {
        let limit = oam::MAX_DOCUMENT_BYTES / 1024;
        if self.is_link() {
            Some("symlinks and submodules are not followed; put the files here".into())
        } else {
            (self.size > oam::MAX_DOCUMENT_BYTES)
                .then(|| format!("the file is over {limit} KiB; split it"))
        }
    }
}

async fn read(git: &Git, entries: Vec<(Entry<'_>, Place)>) -> Result<Vec<File>> {
    let readable =
        || entries.iter().map(|(entry, _)| entry).filter(|it| it.skip_reason().is_none());
    if entries.len() > MAX_FILES || readable().map(|it| it.size).sum::<usize>() > MAX_BYTES {
        let size = MAX_BYTES >> 20;
        let why = format!("a source has at most {MAX_FILES} files of {size} MiB in all; split it");
        return Err(GitError::Terminal(why));
    }
    let ids: String = readable().flat_map(|entry| [entry.id, "\n"]).collect();
    let output = git.run(&[FETCHED, "cat-file", "--batch=%(objectsize)"], &ids).await?;

    // Each blob is on the lines after its size.
    let mut rest = output.as_slice();
    let mut next = |size: usize| {
        let (blob, after) =
            rest.strip_prefix(format!("{size}\n").as_bytes())?.split_at_checked(size)?;
        rest = after.get(1..)?;
        Some(blob.to_vec())
    };
    let files = entries.into_iter().map(|(entry, place)| {
        let content = match entry.skip_reason() {
            Some(skip_reason) => Err(skip_reason),
            None => Ok(next(entry.size).context("git did not give every file")?),
        };
        Ok(File { path: entry.path.to_owned(), place, content })
    });
    files.collect()
}
