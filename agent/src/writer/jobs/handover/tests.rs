use nomadpaas_shared::translate::{self, Target};

use super::*;
use crate::clients::nomad::Allocation;
use crate::model::fixtures::{app, components, intents, shop, tenant};

const ROUTE: &str = "{type: ingress, properties: {host: shop.acme.test}}";
const VOLUME: &str = "{type: volume, properties: {source: data, mountPath: /data}}";

fn web(name: &str, rest: &str, traits: &str) -> String {
    format!(
        "{{name: {name}, type: webservice, {rest} properties: {{image: 'a:1', port: 80}}, \
         traits: [{traits}]}}"
    )
}

/// The jobs of these components, each with one running instance.
fn running(yaml: &str) -> Observed {
    let seen = |component: &Component| {
        let job = translate::job(&Target::new(&shop()), component);
        let live = serde_json::from_value(serde_json::to_value(&job).unwrap()).unwrap();
        let allocation = Allocation {
            desired_status: "run".into(),
            client_status: "running".into(),
            ..Allocation::default()
        };
        let seen = ObservedJob {
            job: Some(live),
            allocations: vec![allocation],
            ..ObservedJob::default()
        };
        (job.id.to_string(), seen)
    };
    components(yaml).iter().map(seen).collect()
}

/// Whether the job of `old` is stopped while its one successor is in `phase`.
fn is_stopped(old: &str, new: &str, phase: Phase) -> bool {
    let decision = |job: &str, phase, step| Decision {
        job: job.into(),
        condition: Condition::new(phase, ""),
        step,
    };
    let mut decisions = [
        decision("shop--api", phase, None),
        decision("shop--web", Phase::Progressing, Some(Step::Stop(1))),
    ];
    Handover { app: &shop(), components: &components(new), seen: &running(old) }
        .keep_removed_components(&mut decisions);
    decisions[1].step.is_some()
}

#[test]
fn a_renamed_component_runs_on_until_its_successor_is_healthy() {
    let (old, new) = (web("web", "", ""), web("api", "", ""));
    for phase in [Phase::Pending, Phase::Progressing, Phase::Failed] {
        assert!(!is_stopped(&old, &new, phase), "{phase}");
    }
    assert!(is_stopped(&old, &new, Phase::Healthy));
}

#[test]
fn what_must_not_run_twice_stops_first() {
    let recreate = "{type: k8s-update-strategy, properties: {strategy: {type: Recreate}}}";
    for traits in [VOLUME, recreate] {
        let (old, new) = (web("web", "", traits), web("api", "", traits));
        assert!(is_stopped(&old, &new, Phase::Progressing), "{traits}");
    }
    let cron = "{name: web, type: cron-task, properties: {image: 'a:1', schedule: '0 3 * * *'}}";
    assert!(is_stopped(cron, &web("api", "", ""), Phase::Progressing));
    assert!(!is_stopped(&web("web", "", ""), &web("api", "", VOLUME), Phase::Progressing));
}

#[test]
fn a_route_is_handed_over_unless_its_taker_waits_for_the_giver() {
    let takers = |rest: &str| {
        let wanted = format!("{}, {}", web("web", "", ""), web("api", rest, ROUTE));
        let (stored, seen) =
            (intents([tenant(1, None), app(2, &wanted)]), running(&web("web", "", ROUTE)));
        let (app, components) = (shop(), components(&wanted));
        let transfers =
            Handover { app: &app, components: &components, seen: &seen }.transfers(&stored);
        transfers.iter().map(|it| format!("{} to {}", it.from, it.to.1.name)).collect::<Vec<_>>()
    };
    assert_eq!(takers(""), ["shop--web to api"]);
    assert!(takers("dependsOn: [web],").is_empty());
}

#[test]
fn a_taker_needs_the_route_in_its_job_unless_the_two_swap_routes() {
    let api = &components(&web("api", "", ROUTE))[0];
    let rule = rules(api).next().unwrap();
    let wants = [rule.replace("shop.", "other.")];
    let is_ready = |traits: &str| {
        can_take_over(running(&web("api", "", traits)).get("shop--api"), api, &rule, &wants)
    };
    assert!(is_ready(ROUTE) && is_ready(&ROUTE.replace("shop.", "other.")));
    assert!(!is_ready(&ROUTE.replace("shop.", "third.")));
    assert!(!is_ready("") && !can_take_over(None, api, &rule, &wants));
}
