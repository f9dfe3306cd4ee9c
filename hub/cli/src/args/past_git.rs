//! Changing what a Git source owns.

use crate::hub::Call;

#[derive(clap::Args)]
pub struct PastGit {
    /// Go ahead although a Git source owns it, which leaves it out of sync, or the change would hurt
    /// a running app
    #[arg(long)]
    force: bool,
}

impl PastGit {
    pub fn on<'a>(&self, call: Call<'a>) -> Call<'a> {
        call.query("force", self.force.then_some(true))
    }
}
