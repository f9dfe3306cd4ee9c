//! `nomadpaas rollout`.

use anyhow::Result;
use nomadpaas_shared::api::AppView;
use nomadpaas_shared::api::rollout::{RolloutState, RolloutView, WaveState};

use super::outcome;
use crate::args::{AppArgs, WaitFlags};
use crate::commands::Cli;
use crate::terminal::{Format, Report, Text, Tone, cells, human, text};

#[derive(clap::Subcommand)]
pub enum Rollout {
    /// Pause a rollout, so that no further wave starts
    Pause(AppArgs),
    /// Resume a paused rollout, approve its next wave, or retry a failed one
    #[command(visible_alias = "approve")]
    Resume {
        #[command(flatten)]
        app: AppArgs,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Abort a rollout, and return every cluster to the last healthy revision
    Abort(AppArgs),
}

impl Rollout {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let (verb, done, app, deadline) = match self {
            Self::Pause(app) => ("pause", "paused", app, None),
            Self::Resume { app, wait } => ("resume", "resumed", app, wait.deadline()),
            Self::Abort(app) => ("abort", "aborted", app, None),
        };
        let app = app.resolve(&cli.context)?;
        let view: AppView = app.post(&cli.hub, format_args!("rollout/{verb}")).read().await?;
        let next = view.rollout.as_ref().and_then(|it| match it.state {
            RolloutState::RolledBack => Some(format!("; back to revision {}", it.fallback?)),
            RolloutState::AwaitingApproval => Some(format!("; it is {}", it.message)),
            _ => None,
        });
        let message = format!("{done} the rollout of {} revision {}", app.name, view.revision);
        cli.out
            .print(|report| report.wrap(Format::tick(), text![message, human::or_empty(next)]))?;
        outcome::follow_and_show(cli, view, deadline).await
    }
}

pub fn state(state: RolloutState) -> Text {
    let tone = match state {
        RolloutState::Complete => Tone::Good,
        RolloutState::Progressing | RolloutState::Soaking | RolloutState::Suspended => Tone::Busy,
        RolloutState::AwaitingApproval | RolloutState::Paused => Tone::Warning,
        RolloutState::RolledBack | RolloutState::Stopped => Tone::Bad,
        RolloutState::Superseded => Tone::Dim,
    };
    tone.on(state)
}

pub fn draw_waves(report: &mut Report, rollout: &RolloutView) {
    let rows = rollout.waves.iter().zip(1..).map(|(wave, number)| {
        let tone = match wave.state {
            WaveState::Pending => Tone::Dim,
            WaveState::Running => Tone::Busy,
            WaveState::Passed => Tone::Good,
            WaveState::Failed => Tone::Bad,
        };
        cells![number, &wave.step, tone.on(wave.state), human::short_list(&wave.clusters)]
    });
    report.section(["WAVE", "STEP", "STATE", "CLUSTERS"], rows);
    let failures = rollout.failures.iter().map(|it| cells![&it.cluster, &it.reason]);
    report.section(["FAILED ON", "REASON"], failures);
}
