//! A hub that comes back from a backup in the middle of a rollout.

use super::*;
use crate::rules::fixtures::{connect, restore};

/// A hub from `backup`, to which these clusters connect with what `lost` had sent them.
fn restored(backup: &World, lost: &Draft, order: &[&str]) -> Draft {
    let mut restored = restore(backup.clone(), lost);
    for name in order {
        connect(&mut restored, name, &ledger(lost, name));
    }
    restored
}

#[test]
fn a_revision_that_is_recovered_skips_no_gate_and_sends_nothing_backwards() {
    let mut hub = fleet();
    let backup = World::clone(&hub);
    roll_out(&mut hub, "a:2", "batch: 3");
    finish(&mut hub);
    roll_out(&mut hub, "a:3", "batch: 2, approval: true");

    for order in [["aws", "azure", "gcp"], ["gcp", "azure", "aws"]] {
        let mut restored = restored(&backup, &hub, &order);
        restored.now += 60 * MINUTE;
        see(&mut restored, &[]);
        assert_eq!((state(&restored), running(&restored)), (Is::Paused, running(&hub)));

        resume(&mut restored).unwrap();
        see(&mut restored, &[]);
        assert_eq!((state(&restored), running(&restored)), (Is::AwaitingApproval, running(&hub)));
        abort(&mut restored);
        assert_eq!((state(&restored), running(&restored)), (Is::Stopped, running(&hub)));
    }
}

#[test]
fn a_rollout_that_had_ended_ends_again() {
    let mut hub = fleet();
    let before = World::clone(&hub);
    roll_out(&mut hub, "a:2", "batch: 1");
    let midway = World::clone(&hub);
    finish(&mut hub);
    for backup in [&before, &midway] {
        let mut restored = restored(backup, &hub, &FLEET);
        assert_eq!(running(&restored), ["a:2"; 3]);
        restored.now += 10 * MINUTE;
        finish(&mut restored);
    }

    roll_out(&mut hub, "a:3", "batch: 1");
    let midway = World::clone(&hub);
    abort(&mut hub);
    let restored = restored(&midway, &hub, &["gcp"]);
    assert_eq!(running(&restored), ["a:2"; 3]);
    assert!(restored.apps[&shop()].rollout.is_none() && ledger(&restored, "aws")[1].is_rollback);
}

#[test]
fn a_cluster_that_has_some_components_still_gets_the_rest() {
    let mut hub = empty_fleet();
    let backup = World::clone(&hub);
    let file = document("shop", "a:1", "")
        + "    - {name: db, type: worker, properties: {image: 'db:1'}}
  workflow:
    steps:
      - {type: apply-component, properties: {component: db}}
      - {type: apply-component, properties: {component: web}}";
    deploy_to(&mut hub, "default", &file).unwrap();

    let mut restored = restored(&backup, &hub, &["aws"]);
    assert_eq!(images(&restored, "aws"), "db:1");
    resume(&mut restored).unwrap();
    finish(&mut restored);
    assert_eq!(images(&restored, "aws"), "a:1 db:1");
}

/// Rolls out `image` with an inline secret, and returns the world as it was in the first wave.
fn roll_out_with_secret(hub: &mut Draft, image: &str, value: &str) -> World {
    let secret = format!("{{name: db, mountPath: /s, stringData: {{key: {value}}}}}");
    let traits = format!("traits: [{{type: storage, properties: {{secret: [{secret}]}}}}]");
    hub.now += MINUTE;
    deploy(hub, image, &traits, &policy("batch: 1"));
    let midway = World::clone(hub);
    finish(hub);
    midway
}

#[test]
fn going_back_or_trying_again_never_outranks_a_revision_that_an_absent_cluster_holds() {
    for (newest_value, is_resumed) in [("two", false), ("three", false), ("three", true)] {
        let mut hub = empty_fleet();
        roll_out_with_secret(&mut hub, "a:1", "one");
        let backup = roll_out_with_secret(&mut hub, "a:2", "two");
        roll_out_with_secret(&mut hub, "a:3", newest_value);

        let mut restored = restore(backup, &hub);
        abort(&mut restored);
        assert_eq!(running(&restored), ["a:1"; 3]);
        if is_resumed {
            resume(&mut restored).unwrap();
            assert_eq!(images(&restored, "aws"), "a:2");
        }
        connect(&mut restored, "gcp", &ledger(&hub, "gcp"));

        assert_eq!(images(&restored, "gcp"), "a:3");
        let secret = restored.secrets.values().next().unwrap();
        let values = secret.encrypted.decrypt(&Keys::for_tests().at_rest).unwrap().data;
        assert_eq!(values.values().collect::<Vec<_>>(), [newest_value]);
    }
}
