//! `nomadpaas render`.

use anyhow::{Context as _, Result};
use nomadpaas_shared::names::EnvId;
use nomadpaas_shared::translate::{self, Target};

use crate::args::{EnvFlags, Scope, Source};
use crate::commands::Options;

#[derive(clap::Args)]
pub struct Render {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    flags: EnvFlags,
}

impl Render {
    pub fn run(self, options: &Options) -> Result<()> {
        let Scope { tenant, env } = self.flags.resolve(&options.context()?)?;
        let tenant = tenant.to_string().parse().ok().context(
            "`render` cannot look up a tenant's id without a hub; give its name with --tenant",
        )?;
        let env = EnvId { tenant, env };
        let mut jobs = Vec::new();
        for spec in self.source.read()?.into_iter().filter_map(|document| document.app) {
            let app = env.app(spec.name);
            let target = Target::new(&app);
            jobs.extend(spec.components.iter().map(|it| translate::job(&target, it)));
        }
        options.format.data(&jobs)
    }
}
