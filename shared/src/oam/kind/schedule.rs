//! When a `cron-task` runs.

use crate::model::app::{ClockChange, Cron, Schedule, TimeZone};
use crate::oam::object::Object;

pub(super) fn read(properties: &mut Object) -> Option<Schedule> {
    let policies = [("Allow", Some(false)), ("Forbid", Some(true)), ("Replace", None)];
    let forbid_overlap = properties.get("concurrencyPolicy").and_then(|field| {
        field.choice(&policies)?.or_else(|| field.refuse("Replace is Kubernetes-only; use Forbid"))
    });
    let forbid_overlap = forbid_overlap.unwrap_or(false);
    let (time_zone, suspended) =
        (properties.optional("timeZone"), properties.or_default("suspend"));
    properties.ignore(&["startingDeadlineSeconds"], "Nomad starts a missed run as soon as it can");
    properties.ignore(
        &["successfulJobsHistoryLimit", "failedJobsHistoryLimit"],
        "Nomad collects finished jobs by itself",
    );
    let cron = properties.required::<Cron>("schedule")?.with_plain_weekdays();
    for warning in warnings(&cron, time_zone.as_ref()) {
        properties.field.at("schedule").warn(warning);
    }
    Some(Schedule { cron, time_zone, forbid_overlap, suspended })
}

/// Each way in which Nomad would not run the schedule as cron does.
fn warnings(cron: &Cron, zone: Option<&TimeZone>) -> Vec<String> {
    let mut warnings = Vec::new();
    if cron.steps_days_beside_weekdays() {
        warnings.push(
            "Nomad runs this when either the day or the weekday matches, where cron would need \
             both; write * for one of them, or list the days if either is meant"
                .to_owned(),
        );
    }
    let Some(zone) = zone else { return warnings };
    warnings.extend(cron.clock_changes(zone).into_iter().map(|change| match change {
        ClockChange::Skips(time) => format!(
            "Nomad skips the run at {time:.5} on the day that the clocks go forward in {zone}; \
             choose another hour, or leave out `timeZone` for UTC",
            time = time.to_string(),
        ),
        ClockChange::Repeats(time) => format!(
            "Nomad starts the run at {time:.5} twice on the day that the clocks go back in \
             {zone}; choose another hour, or leave out `timeZone` for UTC",
            time = time.to_string(),
        ),
        ClockChange::AddsDay(day) => format!(
            "the clocks in {zone} go forward at midnight, and Nomad can then run this on that \
             {day} too; leave out `timeZone` for UTC"
        ),
    }));
    warnings
}
