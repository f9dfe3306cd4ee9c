use nomadpaas_shared::model::intent::Body;

use super::*;
use crate::model::Error;
use crate::rules::apps;
use crate::rules::fixtures::{
    cluster, confirm_all, connect, deploy, deploy_to, document, draft, ledger, new_tenant, restore,
    shop,
};
use crate::rules::intents::{self, Wanted};

fn db() -> SecretId {
    "acme/default/db".parse().unwrap()
}

fn set(draft: &mut Draft, password: &str) -> Result<Saved> {
    let data = SecretData { data: [("password".parse().unwrap(), password.to_owned())].into() };
    put(draft, &Keys::for_tests(), db(), &data)
}

/// What `aws` and `gcp` are told of the secret.
fn told(world: &World) -> [String; 2] {
    ["aws", "gcp"].map(|name| {
        let mut intents = ledger(world, name).into_iter();
        let intent = intents.find(|intent| intent.key() == ObjectKey::Secret(db()));
        match intent.as_ref().map(|intent| &intent.body) {
            Some(Body::Secret(encrypted)) => {
                let opened =
                    encrypted.decrypt(&Keys::for_tests().data_key(&cluster(name))).unwrap();
                opened.data.into_values().collect()
            }
            Some(Body::Removal(removal)) => format!("{:?}", removal.cause),
            _ => "nothing".to_owned(),
        }
    })
}

fn version_on_aws(world: &World) -> Version {
    intents::wanted(world, &cluster("aws"), &ObjectKey::Secret(db())).map(Wanted::version).unwrap()
}

fn with_inline(app: &str, password: &str) -> String {
    let secret = format!("{{name: db, mountPath: /db, stringData: {{password: {password}}}}}");
    document(
        app,
        "a:1",
        &format!("traits: [{{type: storage, properties: {{secret: [{secret}]}}}}]"),
    )
}

fn is_conflict<T>(result: &Result<T>) -> bool {
    matches!(result, Err(Error::Refused(Refusal::Conflict, _)))
}

#[test]
fn an_equal_value_makes_no_version() {
    let mut draft = draft();
    let (first, again) = (set(&mut draft, "one").unwrap(), set(&mut draft, "one").unwrap());
    assert!(first.is_new && !again.is_new);
    assert_eq!(first.secret, again.secret);
    assert!(set(&mut draft, "two").unwrap().secret.version > first.secret.version);
}

#[test]
fn a_secret_follows_its_environment_away_and_back() {
    let mut draft = draft();
    set(&mut draft, "one").unwrap();
    deploy_to(&mut draft, "dev", &document("shop", "a:1", "targetClusters: [aws]")).unwrap();
    assert_eq!(told(&draft), ["nothing", "nothing"]);
    deploy(&mut draft, "a:1", "aws");
    assert_eq!(told(&draft), ["one", "nothing"]);
    let sent = version_on_aws(&draft);

    deploy(&mut draft, "a:1", "gcp");
    assert_eq!(told(&draft), ["one", "one"], "the old copy may still be running");
    crate::rules::fixtures::finish_moves(&mut draft);
    confirm_all(&mut draft, "aws");
    assert_eq!(told(&draft), ["Moved", "one"]);
    let withdrawn = version_on_aws(&draft);

    deploy(&mut draft, "a:1", "aws, gcp");
    assert_eq!(told(&draft), ["one", "one"]);
    let returned = version_on_aws(&draft);
    assert!(sent < withdrawn && withdrawn < returned && returned.content == sent.content);
}

#[test]
fn a_deleted_secret_is_removed_where_it_was_and_can_be_set_again() {
    let mut draft = draft();
    deploy(&mut draft, "a:1", "aws");
    set(&mut draft, "one").unwrap();
    delete(&mut draft, &db()).unwrap();
    assert_eq!(told(&draft), ["Deleted", "nothing"]);
    set(&mut draft, "two").unwrap();
    assert_eq!(told(&draft), ["two", "nothing"]);
}

#[test]
fn a_tenants_successor_inherits_no_secret() {
    let mut draft = draft();
    deploy(&mut draft, "a:1", "aws");
    set(&mut draft, "one").unwrap();
    tenants::delete(&mut draft, "acme", true).unwrap();
    assert_eq!(told(&draft), ["Deleted", "nothing"]);
    assert!(is_conflict(&set(&mut draft, "two")));
    for name in ["aws", "gcp"] {
        confirm_all(&mut draft, name);
    }
    tenants::create(&mut draft, &new_tenant("acme", "acme.test")).unwrap();
    deploy(&mut draft, "a:1", "aws");
    assert_eq!(told(&draft), ["nothing", "nothing"]);
}

#[test]
fn an_inline_secret_changes_alone_and_goes_when_its_app_drops_it() {
    let mut draft = draft();
    let first = deploy_to(&mut draft, "default", &with_inline("shop", "one")).unwrap();
    assert_eq!((told(&draft)[0].as_str(), first.warnings.len()), ("one", 0));
    assert!(!deploy_to(&mut draft, "default", &with_inline("shop", "one")).unwrap().changed);

    let second = deploy_to(&mut draft, "default", &with_inline("shop", "two")).unwrap();
    assert_eq!((second.app.revision, &second.app.spec), (2, &first.app.spec));
    assert_eq!(told(&draft)[0], "two");

    deploy_to(&mut draft, "default", &document("shop", "a:1", "")).unwrap();
    assert_eq!(told(&draft)[0], "Deleted");
}

#[test]
fn an_inline_secret_lasts_until_its_app_is_gone() {
    let mut draft = draft();
    deploy_to(&mut draft, "default", &with_inline("shop", "one")).unwrap();
    apps::delete(&mut draft, &shop(), false).unwrap();
    assert_eq!(told(&draft)[0], "one");
    confirm_all(&mut draft, "aws");
    assert_eq!((told(&draft)[0].as_str(), draft.secrets.len()), ("Moved", 0));
}

#[test]
fn a_restored_hub_keeps_a_secret_that_took_the_name_of_an_inline_one() {
    for is_deleted in [false, true] {
        let mut hub = draft();
        deploy_to(&mut hub, "default", &with_inline("shop", "one")).unwrap();
        deploy_to(&mut hub, "default", &document("blog", "a:1", "targetClusters: [aws]")).unwrap();
        let mut restored = restore(World::clone(&hub), &hub);
        deploy(&mut hub, "a:2", "aws");
        set(&mut hub, "two").unwrap();
        deploy(&mut hub, "a:3", "aws");
        if is_deleted {
            apps::delete(&mut hub, &shop(), false).unwrap();
        }

        connect(&mut restored, "aws", &ledger(&hub, "aws"));
        confirm_all(&mut restored, "aws");

        assert_eq!(restored.app(&shop()).is_err(), is_deleted);
        assert_eq!(told(&restored)[0], "two");
    }
}

#[test]
fn a_secret_has_one_source() {
    let mut draft = draft();
    set(&mut draft, "one").unwrap();
    assert!(is_conflict(&deploy_to(&mut draft, "default", &with_inline("shop", "two"))));
    delete(&mut draft, &db()).unwrap();
    deploy_to(&mut draft, "default", &with_inline("shop", "two")).unwrap();
    assert!(is_conflict(&deploy_to(&mut draft, "default", &with_inline("blog", "two"))));
    assert!(is_conflict(&set(&mut draft, "three")) && is_conflict(&delete(&mut draft, &db())));
}

#[test]
fn a_deploy_warns_of_a_secret_or_a_key_that_is_not_set() {
    let mut draft = draft();
    let warnings = |draft: &mut Draft, key: &str| {
        let traits = format!(
            "traits: [{{type: vault-secret, properties: {{path: db, env: {{A: {key}}}}}}}]"
        );
        let deployed = deploy_to(draft, "default", &document("shop", "a:1", &traits)).unwrap();
        deployed.warnings.into_iter().map(|note| note.detail).collect::<String>()
    };
    assert!(warnings(&mut draft, "password").contains("db is not set in acme/default"));
    set(&mut draft, "one").unwrap();
    assert_eq!(warnings(&mut draft, "password"), "");
    assert!(warnings(&mut draft, "user").contains("db has no key user"));
}

#[test]
fn the_largest_secret_fits_a_nomad_variable() {
    let mut draft = draft();
    set(&mut draft, &"x".repeat(SecretData::MAX_BYTES - 100)).unwrap();
    let refused = set(&mut draft, &"x".repeat(64 * 1024));
    assert!(matches!(refused, Err(Error::Refused(Refusal::TooLarge, _))));
}
