//! The `--force` flag for changing an object that a Git source owns.

#[derive(clap::Args)]
pub struct ForceGit {
    /// Go ahead although a Git source owns it, which leaves it out of sync, or the change would hurt
    /// a running app
    #[arg(long)]
    pub force: bool,
}
