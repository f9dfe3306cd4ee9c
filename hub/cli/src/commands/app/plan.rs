//! `nomadpaas plan`.

use anyhow::{Result, ensure};
use nomadpaas_shared::api::Deployment;
use nomadpaas_shared::api::plan::{
    Change, ChangeAction, ClusterPlan, InstanceChanges, JobAction, JobPlan, Plan, QuotaChange,
    SecretReader,
};
use reqwest::Method;

use super::deploy::{self, Request};
use crate::args::App;
use crate::commands::Cli;
use crate::terminal::{Report, Text, Tone, human, text};

pub async fn run(cli: &Cli, Request { source, flags, force }: Request) -> Result<()> {
    let documents = source.read()?;
    let scope = flags.resolve(&cli.context)?;
    let post = |route| scope.call(&cli.hub, Method::POST, route).query("dryRun", true).force(force);
    let mut deployments = deploy::submit(&documents, post).await?;
    carry_restarts_over(&mut deployments);
    cli.out.show(&deployments, |report| deployments.iter().for_each(|it| draw(report, it)))?;
    check(&deployments)
}

/// A cluster plans each document alone. So an app that another document would restart, as a resized
/// claim does, comes back as unchanged, and is corrected here.
fn carry_restarts_over(deployments: &mut [Deployment]) {
    let mut restarts = Vec::new();
    for Deployment { app, plan, .. } in &*deployments {
        for plan in plan.iter().flat_map(|it| &it.clusters) {
            let place = (app.tenant.clone(), app.env.clone(), plan.cluster.clone());
            restarts.extend(plan.readers.iter().map(|reader| (place.clone(), reader.clone())));
        }
    }
    for Deployment { app, plan, .. } in deployments {
        for plan in plan.iter_mut().flat_map(|it| &mut it.clusters) {
            let here = (app.tenant.clone(), app.env.clone(), plan.cluster.clone());
            let own = restarts.iter().filter(|(place, it)| *place == here && it.app == app.name);
            for (_, reader) in own {
                if let Some(job) = plan.jobs.iter_mut().find(|it| it.component == reader.component)
                {
                    job.restart_for_secret(reader.restart);
                }
            }
        }
    }
}

/// Fails if a deploy is known not to work.
pub fn check(deployments: &[Deployment]) -> Result<()> {
    let would_fail = |job: &JobPlan| job.action == JobAction::Refused || job.instances.unplaced > 0;
    let clusters = deployments.iter().flat_map(|it| &it.plan).flat_map(|it| &it.clusters);
    let failing = clusters.filter(|it| it.jobs.iter().any(would_fail));
    let names = human::short_list(failing.map(|it| &it.cluster));
    ensure!(names.is_empty(), "this would not run in full on {names}");
    Ok(())
}

pub fn draw(report: &mut Report, Deployment { app, changed, plan, .. }: &Deployment) {
    let verdict = if *changed { "would be revision" } else { "stays at revision" };
    report.gap();
    report.line(text![Tone::Bold.on(App::from(app)), format!(" {verdict} {}", app.revision)]);
    if let Some(plan) = plan {
        draw_plan(report, plan);
    }
}

fn draw_plan(report: &mut Report, Plan { clusters, quota }: &Plan) {
    // On a large fleet, most clusters have the same plan.
    let mut groups: Vec<(&ClusterPlan, Vec<_>)> = Vec::new();
    for plan in clusters {
        match groups.iter_mut().find(|(first, _)| are_alike(first, plan)) {
            Some((_, names)) => names.push(&plan.cluster),
            None => groups.push((plan, vec![&plan.cluster])),
        }
    }
    for (plan, names) in groups {
        report.gap();
        let each = if names.len() > 1 { ", each" } else { "" };
        report.wrap("", text![Tone::Bold.on(human::short_list(names)), Tone::Dim.on(each)]);
        draw_cluster(report, plan);
    }

    let jobs = || clusters.iter().flat_map(|it| &it.jobs).map(|it| it.instances);
    let sum = |part: fn(InstanceChanges) -> u32| jobs().map(part).sum::<u32>();
    let readers: u32 = clusters.iter().flat_map(|it| &it.readers).map(|it| it.restart).sum();
    let total = instances(InstanceChanges {
        start: sum(|it| it.start),
        restart: sum(|it| it.restart) + readers,
        in_place: sum(|it| it.in_place),
        stop: sum(|it| it.stop),
        unplaced: sum(|it| it.unplaced),
    });
    let unchecked =
        human::short_list(clusters.iter().filter(|it| !it.checked).map(|it| &it.cluster));
    let is_all_known = unchecked.is_empty();
    report.gap();
    report.fields([
        ("Instances", if total.is_empty() && is_all_known { text!["no change"] } else { total }),
        ("Quota", quota_change(quota)),
        ("Not checked", Tone::Warning.on(unchecked)),
    ]);
}

fn are_alike(a: &ClusterPlan, b: &ClusterPlan) -> bool {
    (a.checked, &a.message, &a.jobs, &a.readers, &a.routes, &a.access)
        == (b.checked, &b.message, &b.jobs, &b.readers, &b.routes, &b.access)
}

fn draw_cluster(report: &mut Report, plan: &ClusterPlan) {
    if !plan.message.is_empty() {
        let lead = if plan.checked { "" } else { "not checked: " };
        let message = Tone::Warning.on(format_args!("{lead}{}", plan.message));
        report.wrap(Tone::Warning.on("  ? "), message);
    }
    for JobPlan { component, action, instances: changes, fields, message } in &plan.jobs {
        let (tone, sign) = match action {
            JobAction::Unchanged => (Tone::Dim, '='),
            JobAction::Create => (Tone::Good, '+'),
            JobAction::Update => (Tone::Warning, '~'),
            JobAction::Remove => (Tone::Bad, '-'),
            JobAction::Refused => (Tone::Error, '!'),
        };
        let counts = instances(*changes);
        let what = if counts.is_empty() { tone.on(human::variant_name(action)) } else { counts };
        report.wrap(tone.on(format_args!("  {sign} {component}: ")), what);
        for detail in [Tone::Dim.on(human::list(fields)), Tone::Bad.on(message)] {
            if !detail.is_empty() {
                report.wrap("      ", detail);
            }
        }
    }
    for SecretReader { app, component, secret, restart } in &plan.readers {
        let name = Tone::Warning.on(format_args!("  ~ {component} of the app {app}: "));
        report.wrap(
            name,
            instances(InstanceChanges { restart: *restart, ..InstanceChanges::default() }),
        );
        report.wrap("      ", Tone::Dim.on(format_args!("the value of the secret {secret}")));
    }
    let routes = plan.routes.iter().map(|it| ("route ", it));
    for (kind, Change { action, what }) in routes.chain(plan.access.iter().map(|it| ("", it))) {
        let (tone, sign) = match action {
            ChangeAction::Add => (Tone::Good, "  + "),
            ChangeAction::Change => (Tone::Warning, "  ~ "),
            ChangeAction::Remove => (Tone::Bad, "  - "),
        };
        report.wrap(tone.on(sign), tone.on(format_args!("{kind}{what}")));
    }
}

fn instances(changes: InstanceChanges) -> Text {
    let counts = [
        (changes.start, "to start", Tone::Plain),
        (changes.restart, "to restart", Tone::Plain),
        (changes.in_place, "to update in place", Tone::Plain),
        (changes.stop, "to stop", Tone::Plain),
        (changes.unplaced, "with no room", Tone::Error),
    ];
    let counts = counts.into_iter().filter(|(count, ..)| *count > 0);
    Text::join(counts.map(|(count, what, tone)| tone.on(format_args!("{count} {what}"))), ", ")
}

fn quota_change(QuotaChange { before, after, limits }: &QuotaChange) -> Text {
    let amounts = [
        (before.compute.cpu_mhz, after.compute.cpu_mhz, limits.cpu_mhz, "MHz"),
        (before.compute.memory_mb, after.compute.memory_mb, limits.memory_mb, "MiB"),
        (before.apps, after.apps, limits.apps, "apps"),
    ];
    let changed = amounts.into_iter().filter(|(before, after, ..)| before != after);
    let said = changed.map(|(before, after, limit, unit)| {
        let limit = limit.map(|it| format!(" of {it}")).unwrap_or_default();
        format!("{before} → {after}{limit} {unit}")
    });
    human::list(said).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn clusters_with_one_plan_are_shown_once_and_counted_each() {
        let instances = json!({"start": 1, "restart": 2, "inPlace": 0, "stop": 0, "unplaced": 0});
        let web = json!({"component": "web", "action": "update", "instances": instances, "fields": ["Env"], "message": ""});
        let routes = json!([{"action": "remove", "what": "http://old.acme.example/"}]);
        let checked = |name| json!({"cluster": name, "checked": true, "message": "", "jobs": [web], "routes": routes, "access": []});
        let away = json!({"cluster": "edge", "checked": false, "message": "it is offline", "jobs": [], "routes": [], "access": []});
        let usage = |cpu| json!({"cpuMhz": cpu, "memoryMb": 64, "apps": 1});
        let quota = json!({"before": usage(100), "after": usage(150), "limits": {"cpuMhz": 900}});
        let plan = json!({"clusters": [checked("aws"), away, checked("gcp")], "quota": quota});
        let plan = serde_json::from_value(plan).unwrap();
        let expected = "\
aws, gcp, each
  ~ web: 1 to start, 2 to restart
      Env
  - route http://old.acme.example/

edge
  ? not checked: it is offline

  Instances    2 to start, 4 to restart
  Quota        100 → 150 of 900 MHz
  Not checked  edge
";
        assert_eq!(Report::to_plain_text(Some(80), |report| draw_plan(report, &plan)), expected);
    }
}
