//! Every short history of deploys and label edits, lost from every point on.

use nomadpaas_shared::model::intent::{Body, Intent, ObjectKey};
use nomadpaas_shared::model::signed::Verified;

use super::Member;
use crate::model::{Draft, World};
use crate::rules::fixtures::{
    connect, deploy_to, draft, finish_moves, label, ledger, restore, selector, shop, wanted,
    with_policies,
};

const CLUSTERS: [&str; 2] = ["aws", "gcp"];

#[derive(Debug, Clone, Copy)]
enum Step {
    Deploy,
    /// Gives the cluster the label that `shop` selects, or takes it away.
    Toggle(&'static str),
    /// The app has become healthy, so its old copies go.
    FinishMoves,
}

impl Step {
    const ALL: [Self; 4] =
        [Self::Deploy, Self::Toggle("aws"), Self::Toggle("gcp"), Self::FinishMoves];

    fn take(self, hub: &mut Draft) {
        match self {
            Self::Deploy => {
                let revision = hub.apps.get(&shop()).map_or(1, |app| app.revision + 1);
                let file = with_policies("shop", "", &selector("tier: web"));
                // It is refused when no cluster has the label, which is a history too.
                let _ = deploy_to(hub, "default", &file.replace("a:1", &format!("a:{revision}")));
            }
            Self::FinishMoves => finish_moves(hub),
            Self::Toggle(name) => {
                let has_it = hub.cluster(name).unwrap().labels.contains_key("tier");
                label(hub, name, "tier", if has_it { "" } else { "web" }).unwrap();
            }
        }
    }
}

/// What a cluster that has been sent `intents` runs of `shop`.
fn running<'a>(intents: impl IntoIterator<Item = &'a Verified>) -> Option<String> {
    let of_shop = intents.into_iter().filter(|it| it.key() == ObjectKey::App(shop()));
    let newest: &Intent = of_shop.max_by_key(|it| it.version)?;
    let Body::App(app) = &newest.body else { return None };
    Some(app.components[0].tasks[0].runtime.image().unwrap().name.to_string())
}

fn check(steps: [Step; 3]) {
    let mut hub = draft();
    let mut backups = vec![World::default(), World::clone(&hub)];
    for step in [Step::Toggle("aws"), Step::Deploy].into_iter().chain(steps) {
        step.take(&mut hub);
        backups.push(World::clone(&hub));
    }
    let fleet = CLUSTERS.map(|name| (name, Member::on(&hub, name), ledger(&hub, name)));

    for (point, backup) in backups.iter().enumerate() {
        for order in [[0, 1], [1, 0]] {
            let context = format!("{steps:?}, backup {point}, order {order:?}");
            let mut restored = restore(backup.clone(), &hub);
            for (turn, index) in order.into_iter().enumerate() {
                for name in restored.clusters.clone().keys() {
                    label(&mut restored, name.as_str(), "edited", &turn.to_string()).unwrap();
                }
                let (name, member, cached) = &fleet[index];
                assert!(member.is_admitted(&mut restored));
                connect(&mut restored, name, cached);
                for (name, _, cached) in order[..=turn].iter().map(|index| &fleet[*index]) {
                    let pushed = ledger(&restored, name);
                    assert_eq!(running(cached.iter().chain(&pushed)), running(cached), "{context}");
                }
            }
            for (name, _, cached) in &fleet {
                assert_eq!(running(&ledger(&restored, name)), running(cached), "{name}: {context}");
            }
        }
    }
}

#[test]
fn a_hub_whose_labels_are_edited_before_its_agents_return_changes_nothing_that_runs() {
    for first in Step::ALL {
        for second in Step::ALL {
            for third in Step::ALL {
                check([first, second, third]);
            }
        }
    }
}

#[test]
fn a_label_taken_off_after_a_restore_also_removes_the_lost_revision_that_selected_it() {
    let mut hub = draft();
    Step::Toggle("aws").take(&mut hub);
    Step::Toggle("gcp").take(&mut hub);
    let backup = World::clone(&hub);
    Step::Deploy.take(&mut hub);

    for order in [["aws", "gcp"], ["gcp", "aws"]] {
        let mut restored = restore(backup.clone(), &hub);
        Step::Toggle("gcp").take(&mut restored);
        for name in order {
            connect(&mut restored, name, &ledger(&hub, name));
        }
        assert_eq!(wanted(&restored), ["revision 1", "revision 1"], "{order:?}");
        finish_moves(&mut restored);
        assert_eq!(wanted(&restored), ["revision 1", "Moved"], "{order:?}");
    }
}
