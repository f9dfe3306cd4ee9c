//! Whether an intent that waits may take effect.

use nomadpaas_shared::model::intent::{AppIntent, Body, Cause, Intent, ObjectKey};
use nomadpaas_shared::names::AppId;

use crate::model::intents::{DesiredState, Intents};
use crate::model::local::Replacement;

#[derive(Debug, PartialEq)]
pub enum Decision<'a> {
    Allowed,
    /// Allowed if the deletion budget has room for these apps.
    Budgeted(Vec<&'a AppId>),
    /// Not allowed yet, for this reason.
    Blocked(String),
}

pub fn decide<'a>(intents: &'a Intents, waiting: &Intent) -> Decision<'a> {
    if let Some(hold) = intents.overlay.cluster_hold() {
        return Decision::Blocked(format!("the cluster is held {hold}"));
    }
    let key = waiting.key();
    if let ObjectKey::App(id) = &key
        && let Some(hold) = intents.overlay.hold_on(id)
    {
        return Decision::Blocked(format!(
            "held {hold}; to end the hold, run `nomadpaas-agent release` on a node"
        ));
    }
    let Body::Removal(removal) = &waiting.body else { return Decision::Allowed };

    let running = || intents.running_apps();
    let stopped: Vec<_> = match &key {
        ObjectKey::App(id) => match intents.desired_state(id) {
            (_, DesiredState::Run(app, _)) => vec![&app.id],
            _ => Vec::new(),
        },
        ObjectKey::Tenant(name) => {
            running().map(|app| &app.id).filter(|id| id.tenant == *name).collect()
        }
        ObjectKey::Secret(secret) => {
            // The hub checks that its own revisions do not read the secret, but knows nothing of
            // overrides, reverts and holds. It sends `Moved` only when it knows of no app here at
            // all.
            let reads = |app: &&AppIntent| {
                app.id.env_id() == secret.env
                    && (removal.cause == Cause::Moved
                        || intents.differs_from_hub(&app.id)
                        || intents.overlay.hold_on(&app.id).is_some())
                    && app.components.iter().any(|it| it.secrets().contains(&secret.path))
            };
            return running().find(reads).map_or(Decision::Allowed, |app| {
                Decision::Blocked(format!("{} still runs here, and reads this secret", app.id))
            });
        }
        ObjectKey::Certificate(_) => Vec::new(),
    };
    match stopped.iter().find_map(|id| protection(intents, id, waiting)) {
        Some(obstacle) => Decision::Blocked(obstacle),
        None if removal.forced || stopped.is_empty() => Decision::Allowed,
        None => Decision::Budgeted(stopped),
    }
}

/// The hold or override that blocks the app's removal, even a forced one.
fn protection(intents: &Intents, id: &AppId, removal: &Intent) -> Option<String> {
    let decisions = intents.overlay.get(Some(id))?;
    if let Some(hold) = &decisions.hold {
        return Some(format!("{id} is held {hold}"));
    }
    let Replacement::Override(it) = decisions.replacement(Some(removal))? else { return None };
    Some(format!(
        "{id} is overridden {}; run `nomadpaas override revert` to let the removal go ahead",
        it.note
    ))
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::model::intent::Removal;

    use super::*;
    use crate::model::fixtures::{
        app, decisions, forced, intents, note, overridden, removal, shop, sign, tenant,
    };
    use crate::model::intents::Origin;
    use crate::model::local::LocalDecisions;

    const SHOP: &str = "app/acme/default/shop";
    const SECRET: &str = "secret/acme/default/db";

    fn with(decisions: LocalDecisions) -> Intents {
        let web = "{name: web, type: worker, properties: {image: 'a:1'}, traits: [{type: \
                   vault-secret, properties: {path: db, env: {PASSWORD: password}}}]}";
        let mut intents = intents([tenant(1, None), app(2, web)]);
        intents.overlay.insert(decisions);
        intents
    }

    #[test]
    fn only_an_unforced_removal_of_something_that_runs_is_charged() {
        let intents = with(decisions(1));
        for key in [SHOP, "tenant/acme"] {
            assert_eq!(decide(&intents, &removal(9, key)), Decision::Budgeted(vec![&shop()]));
            assert_eq!(decide(&intents, &forced(9, key)), Decision::Allowed);
        }
        for key in ["app/acme/default/other", "tenant/other", SECRET] {
            assert_eq!(decide(&intents, &removal(9, key)), Decision::Allowed);
        }
    }

    #[test]
    fn a_hold_or_an_override_bars_even_a_forced_removal_of_the_app_or_its_tenant() {
        let hold = LocalDecisions { hold: Some(note()), ..decisions(1) };
        for decisions in
            [LocalDecisions { app: None, ..hold.clone() }, hold, overridden(1, 2, "fix:1")]
        {
            let intents = with(decisions);
            for key in [SHOP, "tenant/acme"] {
                let verdict = decide(&intents, &forced(9, key));
                assert!(
                    matches!(&verdict, Decision::Blocked(why) if why.contains("by ada")),
                    "{verdict:?}"
                );
            }
        }
    }

    #[test]
    fn a_secret_does_not_move_away_from_an_app_that_reads_it() {
        let Body::Removal(deletion) = removal(9, SECRET).body.clone() else { unreachable!() };
        let moved = sign(9, None, Body::Removal(Removal { cause: Cause::Moved, ..deletion }));
        assert!(matches!(decide(&with(decisions(1)), &moved), Decision::Blocked(_)));
        assert_eq!(decide(&intents([tenant(1, None)]), &moved), Decision::Allowed);
    }

    #[test]
    fn a_secret_stays_for_an_app_that_is_held_or_whose_removal_is() {
        let mut departing = with(decisions(1));
        departing.offer(removal(8, SHOP).into(), Origin::Hub);
        for intents in [with(LocalDecisions { hold: Some(note()), ..decisions(1) }), departing] {
            assert!(matches!(decide(&intents, &forced(9, SECRET)), Decision::Blocked(_)));
            assert_eq!(decide(&intents, &removal(9, "secret/acme/test/db")), Decision::Allowed);
        }
    }
}
