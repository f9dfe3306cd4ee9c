//! Restarts, scales, and runs of a cron-task.

use nomadpaas_shared::model::app::{Component, Kind};
use nomadpaas_shared::names::ComponentName;
use nomadpaas_shared::wire::{Answer, AppAction, Rejection};

use super::App;
use crate::model::intents::DesiredState;
use crate::model::local::Adjustments;
use crate::store::cluster::local;
use crate::writer::Result;

impl App<'_> {
    /// Starts the action, and returns a message that says what is under way.
    pub(super) async fn execute(&self, action: AppAction) -> Answer<String> {
        self.owner()?;
        local::refresh(self.cx.store, &self.id).await?;
        if let Some(hold) = self.cx.store.intents().overlay.hold_on(&self.id) {
            return Err(Rejection::Conflict(format!(
                "{} is held {hold}; an operator can end that with `nomadpaas-agent release`",
                self.id
            )));
        }
        match action {
            AppAction::Restart(names) => {
                let all = names.iter().map(|name| self.component(name));
                let all = all.collect::<Answer<Vec<_>>>()?;
                self.adjust(|it| all.iter().for_each(|component| it.restart(component))).await?;
                let names: Vec<_> = names.iter().map(ComponentName::as_str).collect();
                Ok(format!("replacing the instances of {}", names.join(", ")))
            }
            AppAction::RestartInstance(id) => {
                let found = self.running_instance(&id).await?;
                self.cx.nomad.restart(&found.allocation).await?;
                Ok(format!("restarting the instance {id:.8} of {}", found.component))
            }
            AppAction::Scale { component: name, replicas } => {
                let component = self.component(&name)?;
                self.adjust(|it| it.pin(&component, replicas)).await?;
                Ok(match replicas {
                    Some(n) => format!("scaling {name} to {n}, until a deploy changes its scaler"),
                    None => format!("scaling {name} as its app file says"),
                })
            }
            AppAction::Run(name) => self.run(&self.component(&name)?).await,
        }
    }

    /// The component as this cluster runs it, which after a revert differs from the hub's.
    fn component(&self, name: &ComponentName) -> Answer<Component> {
        let intents = self.cx.store.intents();
        let found = match intents.desired_state(&self.id).1 {
            DesiredState::Run(app, _) => app.components.iter().find(|it| it.name == *name).cloned(),
            DesiredState::Remove(_) | DesiredState::Leave => None,
        };
        found.ok_or_else(|| {
            Rejection::Conflict(format!("the component {name} is not deployed there at present"))
        })
    }

    async fn adjust(&self, change: impl Fn(&mut Adjustments)) -> Result<()> {
        local::update(self.cx.store, Some(&self.id), |it| change(&mut it.adjustments)).await
    }

    async fn run(&self, Component { name, kind, .. }: &Component) -> Answer<String> {
        let refuse = |why: &str| Err(Rejection::Conflict(format!("{name} {why}")));
        let Kind::CronTask(schedule, _) = kind else { return refuse("is not a cron-task there") };
        if schedule.suspended {
            return refuse("is suspended");
        }
        let (namespace, job) = (self.id.env_id().namespace(), self.id.job(name));
        let nomad = self.cx.nomad.within(namespace.as_str());
        let jobs = nomad.jobs(job.as_str()).await?;
        if !jobs.iter().any(|it| it.id == job.as_str() && it.is_managed(namespace.as_str())) {
            return refuse("is not scheduled yet");
        }
        // Nomad's own rule against overlap is only for the runs that it starts by the clock.
        let mut runs = jobs.iter().filter(|it| it.parent_id == job.as_str());
        let runs_alone = schedule.forbid_overlap || self.owner()?.quotas.limits_compute();
        if runs_alone && runs.any(|run| !run.is_dead()) {
            return refuse("is still running, and its runs may not overlap");
        }
        nomad.launch(job.as_str()).await?;
        Ok(format!("started a run of {name}"))
    }
}
