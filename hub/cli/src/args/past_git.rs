//! Changing what a Git source owns.

use crate::hub::Call;

#[derive(clap::Args)]
pub struct PastGit {
    /// Go ahead although a Git source owns it, which leaves it out of sync
    #[arg(long)]
    force: bool,
}

impl PastGit {
    pub fn on<'a>(&self, call: Call<'a>) -> Call<'a> {
        call.query("force", self.force.then_some(true))
    }
}
