//! Puts what Nomad and Consul recorded of a failure into one line.

use crate::clients::consul::Check;
use crate::clients::nomad::{Allocation, PlacementFailure, TaskEvent, TaskState};

/// Enough for a dial error or a status line.
const CHECK_OUTPUT_CHARS: usize = 200;

/// Enough for a registry's refusal, which names the image twice.
const MESSAGE_CHARS: usize = 600;

pub fn of_placement(failure: &PlacementFailure) -> String {
    let nodes =
        |count: &u32| if *count == 1 { "1 node".to_owned() } else { format!("{count} nodes") };
    let exhausted = failure
        .dimension_exhausted
        .iter()
        .map(|(what, count)| format!("not enough {what} on {}", nodes(count)));
    let filtered = failure
        .constraint_filtered
        .iter()
        .map(|(rule, count)| format!("{} ruled out by {rule}", nodes(count)));
    let reasons: Vec<_> = exhausted.chain(filtered).collect();
    if reasons.is_empty() {
        return "it cannot be placed: no node is ready in the cluster's datacenters".to_owned();
    }
    format!("it cannot be placed: {}", reasons.join(", "))
}

pub fn of_allocation(allocation: &Allocation) -> Option<String> {
    failed_task(allocation).map(|(name, cause)| format!("the task {name} {cause}"))
}

/// The name of the task to blame, and its cause. One that failed comes first, as Nomad then kills
/// its siblings.
pub fn failed_task(allocation: &Allocation) -> Option<(&String, String)> {
    let mut tasks: Vec<_> = allocation.task_states.iter().collect();
    tasks.sort_by_key(|(_, task)| !task.failed);
    tasks.into_iter().find_map(|(name, task)| Some((name, of_task(task)?)))
}

/// Why the task last ended or could not start, unless that was meant to happen.
pub fn of_task(task: &TaskState) -> Option<String> {
    // An exit is not a failure after Nomad asked for it, or from a task that was meant to end.
    let asked_to_stop =
        task.events.iter().position(|event| event.r#type == "Killing" && !task.failed);
    let events = &task.events[..asked_to_stop.unwrap_or(task.events.len())];
    if task.state == "dead" && !task.failed && (asked_to_stop.is_none() || task.restarts == 0) {
        return None;
    }
    let last = events.iter().rposition(|event| of_event(event).is_some())?;
    if events[last].r#type == "Template" && events[last..].iter().any(|it| it.r#type == "Started") {
        return None;
    }
    // When Nomad ends a task, its reason says more than the exit code that follows.
    let start = events[..last].iter().rposition(|event| event.r#type == "Started").unwrap_or(0);
    let ended = events[start..last]
        .iter()
        .filter(|it| matches!(&*it.r#type, "Restart Signaled" | "Killing"));
    ended.chain([&events[last]]).find_map(of_event)
}

fn of_event(event: &TaskEvent) -> Option<String> {
    let message = &event.display_message;
    Some(match &*event.r#type {
        "Terminated" if event.detail("oom_killed") == "true" => {
            "ran out of memory and was killed; raise its `memory` in the app file".to_owned()
        }
        "Terminated" if !matches!(event.detail("signal"), "" | "0") => {
            format!("was killed by signal {}", event.detail("signal"))
        }
        "Terminated" => format!("ended with exit code {}", event.detail("exit_code")),
        "Driver Failure" | "Failed Validation" | "Setup Failure" | "Task hook failed" => {
            format!("cannot start: {message:.MESSAGE_CHARS$}")
        }
        "Killing" if event.fails_task => {
            // The job's templates report a missing key through `sprig_fail`.
            let reason = message.rsplit("error calling sprig_fail: ").next().unwrap_or(message);
            format!("cannot run: {reason:.MESSAGE_CHARS$}")
        }
        "Restart Signaled" => format!("was restarted: {message}"),
        "Template" if message.starts_with("Missing") => format!("waits for a value. {message}"),
        _ => return None,
    })
}

/// The result goes into events and webhooks, so it holds nothing that the app wrote.
pub fn of_check(Check { name, output, r#type, .. }: &Check) -> String {
    if r#type == "ttl" {
        return format!("the check {name:?} is failing: its command has not exited with 0");
    }
    // The response body follows on the same line. It may hold a secret, or come from another
    // service after a redirect.
    let summary = output.split(" Output:").next().unwrap_or_default();
    match summary.lines().next().filter(|line| !line.is_empty()) {
        Some(line) => format!("the check {name:?} is failing: {line:.CHECK_OUTPUT_CHARS$}"),
        None => format!("the check {name:?} has not passed yet"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn cause(state: &str, failed: bool, events: &Value) -> Option<String> {
        let task = json!({"State": state, "Failed": failed, "Events": events});
        of_task(&serde_json::from_value(task).unwrap())
    }

    #[test]
    fn a_missing_key_is_the_cause_and_not_the_exit_that_follows() {
        let message = "Template failed: (dynamic): execute: template: :1:9: executing \"\" at \
                       <sprig_fail>: error calling sprig_fail: the secret db has no key user";
        let events = json!([
            {"Type": "Started"},
            {"Type": "Killing", "FailsTask": true, "DisplayMessage": message},
            {"Type": "Terminated", "Details": {"exit_code": "137"}},
        ]);
        assert_eq!(
            cause("dead", true, &events).unwrap(),
            "cannot run: the secret db has no key user"
        );
    }

    #[test]
    fn a_value_that_has_arrived_is_no_longer_waited_for() {
        let missing = json!({"Type": "Template", "DisplayMessage": "Missing: vault.read(db)"});
        assert!(cause("pending", false, &json!([missing])).is_some());
        assert_eq!(cause("running", false, &json!([missing, {"Type": "Started"}])), None);
    }

    #[test]
    fn what_a_probes_command_prints_is_left_out() {
        let check =
            json!({"Name": "ready", "Status": "warning", "Type": "ttl", "Output": "hunter2"});
        assert!(!of_check(&serde_json::from_value(check).unwrap()).contains("hunter2"));
    }
}
