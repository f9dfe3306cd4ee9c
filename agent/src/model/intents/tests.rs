use super::*;
use crate::model::fixtures::{
    app, decisions, intents, note, overridden, removal, shop, tenant, worker,
};
use crate::model::local::{LocalDecisions, Revert};

const SHOP: &str = "app/acme/default/shop";

/// The image that runs, or what happens instead.
fn outcome(intents: &Intents) -> String {
    let (_, desired_state) = intents.desired_state(&shop());
    assert_eq!(
        intents.running().count(),
        usize::from(matches!(desired_state, DesiredState::Run(..)))
    );
    match desired_state {
        DesiredState::Run(app, _) => {
            app.components[0].tasks[0].runtime.image().unwrap().name.to_string()
        }
        other => format!("{other:?}"),
    }
}

fn deployed() -> Intents {
    intents([tenant(1, None), app(5, &worker("a:5"))])
}

#[test]
fn only_a_newer_removal_of_its_tenant_deletes_an_app() {
    let beside = |other| outcome(&intents([other, app(5, &worker("a:5"))]));
    assert_eq!(beside(tenant(1, None)), "a:5");
    assert_eq!(beside(removal(9, "tenant/other")), "Leave");
    assert_eq!(beside(tenant(9, Some(2))), "a:5");
    assert_eq!(beside(tenant(9, Some(8))), "Remove(Purged)");
    assert_eq!(beside(removal(2, "tenant/acme")), "Leave");
    assert_eq!(beside(removal(9, "tenant/acme")), "Remove(Deleted)");
}

#[test]
fn a_removal_is_acknowledged_at_once_and_takes_effect_when_the_cluster_has_it() {
    for key in [SHOP, "tenant/acme"] {
        let (mut intents, removal) = (deployed(), Arc::new(removal(7, key)));
        assert_eq!(intents.offer(Arc::clone(&removal), Origin::Hub), Some(Slot::Waiting));
        assert_eq!(
            (intents.digest()[&removal.key()], &*outcome(&intents)),
            (removal.version, "a:5")
        );

        assert_eq!(intents.offer(Arc::clone(&removal), Origin::Cluster), Some(Slot::InEffect));
        assert_eq!((intents.waiting.len(), &*outcome(&intents)), (0, "Remove(Deleted)"));
        assert_eq!(intents.offer(removal, Origin::Hub), None);
    }
}

#[test]
fn a_new_node_routes_an_app_whose_removal_is_waiting() {
    let mut intents = intents([tenant(1, None)]);
    intents.offer(removal(7, SHOP).into(), Origin::Hub);
    assert_eq!(intents.offer(app(5, &worker("a:5")).into(), Origin::Hub), None);
    intents.offer(app(5, &worker("a:5")).into(), Origin::Cluster);
    assert_eq!((intents.waiting.len(), &*outcome(&intents)), (1, "a:5"));

    intents.offer(app(8, &worker("a:8")).into(), Origin::Hub);
    assert_eq!((intents.waiting.len(), &*outcome(&intents)), (0, "a:8"));
}

#[test]
fn a_revision_waits_out_a_hold_on_its_app_or_its_cluster() {
    for scope in [Some(shop()), None] {
        let mut intents = deployed();
        intents.overlay.insert(LocalDecisions { app: scope, hold: Some(note()), ..decisions(1) });
        assert_eq!(intents.offer(app(6, &worker("a:6")).into(), Origin::Hub), Some(Slot::Waiting));
        assert_eq!(outcome(&intents), "a:5");
    }
}

#[test]
fn an_override_replaces_newer_revisions_until_the_one_made_from_it_arrives() {
    let (mut intents, mut decisions) = (deployed(), overridden(1, 5, "fix:1"));
    intents.overlay.insert(decisions.clone());
    intents.offer(app(6, &worker("a:6")).into(), Origin::Hub);
    assert_eq!(outcome(&intents), "fix:1");

    decisions.r#override.as_mut().unwrap().accepted = Some(Generation(7).into());
    intents.overlay.insert(LocalDecisions { serial: 2, ..decisions.clone() });
    assert_eq!(outcome(&intents), "fix:1");
    assert_eq!(decisions.pruned_for(intents.app(&shop()).unwrap()), None);

    intents.offer(app(7, &worker("a:7")).into(), Origin::Hub);
    assert_eq!(outcome(&intents), "a:7");
    assert_eq!(decisions.pruned_for(intents.app(&shop()).unwrap()).unwrap().r#override, None);
}

#[test]
fn an_app_that_is_only_an_override_goes_when_withdrawn_or_with_its_tenant() {
    let mut intents = intents([tenant(1, None)]);
    intents.overlay.insert(overridden(1, 0, "fix:1"));
    assert_eq!(outcome(&intents), "fix:1");

    let mut inherited = intents.clone();
    inherited.offer(tenant(9, Some(8)).into(), Origin::Hub);
    assert_eq!(outcome(&inherited), "Remove(Purged)");

    intents.overlay.insert(LocalDecisions { abandoned: true, ..decisions(2) });
    assert_eq!(outcome(&intents), "Remove(Deleted)");
    assert_eq!(outcome(&Intents { complete: false, ..intents }), "Leave");
}

#[test]
fn a_revert_lasts_until_the_spec_changes() {
    let mut intents = deployed();
    let good = overridden(1, 0, "a:4").r#override.unwrap().app;
    let revert = Revert { failed: Generation(5), reason: String::new(), good };
    intents.overlay.insert(LocalDecisions { revert: Some(revert.into()), ..decisions(1) });
    assert_eq!(outcome(&intents), "a:4");
    intents.offer(app(6, &worker("a:6")).into(), Origin::Hub);
    assert_eq!(outcome(&intents), "a:6");
}

#[test]
fn decisions_are_ordered_by_serial_whatever_the_clocks_said() {
    let mut overlay = Overlay::default();
    let on_hold = |serial, year: &str| {
        let mut note = note();
        note.at = format!("{year}-01-01T00:00:00Z").parse().unwrap();
        LocalDecisions { hold: Some(note), ..decisions(serial) }
    };
    for decisions in [on_hold(1, "2090"), on_hold(3, "1970"), on_hold(2, "2091")] {
        overlay.insert(decisions);
    }
    assert_eq!(overlay.get(Some(&shop())), Some(&on_hold(3, "1970")));
}
