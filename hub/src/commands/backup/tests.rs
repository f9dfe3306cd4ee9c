use tempfile::TempDir;

use super::*;
use crate::model::Actor;
use crate::rules::clusters;
use crate::rules::fixtures::new_cluster;
use crate::state::State;

/// A data directory with a key, and a place for a backup.
struct Site {
    config: Config,
    file: PathBuf,
    _dir: TempDir,
}

impl Site {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let settings = serde_json::json!({"dataDir": dir.path().join("data")});
        let config = Config::resolve(
            serde_json::from_value(settings).unwrap(),
            crate::state::config::Settings::default(),
        )
        .unwrap();
        DataDir::open(&config.data_dir).unwrap().master_key(true).unwrap();
        Self { config, file: dir.path().join("hub.backup"), _dir: dir }
    }

    /// Another machine, which has been given this one's key.
    fn successor(&self) -> Self {
        let (next, key) = (Self::new(), data_dir::master_key_file);
        fs::copy(key(&self.config.data_dir), key(&next.config.data_dir)).unwrap();
        next
    }

    async fn store(&self) -> Box<dyn Store> {
        self.config.store.open().await.unwrap()
    }

    async fn state(&self) -> State {
        let keys = Keys::derive(&data_dir::existing_master_key(&self.config.data_dir).unwrap());
        State::load(self.store().await, keys.authority.pin()).await.unwrap()
    }

    async fn entries(&self) -> Vec<Entry> {
        self.store().await.snapshot().await.unwrap()
    }

    async fn backed_up() -> Self {
        let site = Self::new();
        create(&site.state().await, "aws").await;
        backup(&site.config, &site.file).await.unwrap();
        site
    }

    async fn refusal(&self, file: &Path, if_not_empty: IfNotEmpty) -> String {
        let before = self.entries().await;
        let error = restore(&self.config, file, if_not_empty).await.unwrap_err();
        assert_eq!(self.entries().await, before);
        format!("{error:#}")
    }
}

async fn create(state: &State, cluster: &str) {
    state.change(Actor::hub(), |it| clusters::create(it, &new_cluster(cluster))).await.unwrap();
}

fn read(file: &Path) -> Archive {
    Archive::decode(&fs::read(file).unwrap()).unwrap()
}

#[tokio::test]
async fn another_machine_with_the_key_gets_every_entry_back() {
    let site = Site::backed_up().await;
    let next = site.successor();
    let account = restore(&next.config, &site.file, IfNotEmpty::Refuse).await.unwrap();
    assert!(account.contains("1 cluster, 0 tenants"), "{account}");
    assert_eq!(next.entries().await, site.entries().await);
}

#[tokio::test]
async fn a_backup_of_a_busy_hub_holds_whole_changes() {
    let site = Site::backed_up().await;
    let (_running, state) = (DataDir::open(&site.config.data_dir).unwrap(), site.state().await);
    let writing = async {
        for n in 0..u32::MAX {
            create(&state, &format!("c{n}")).await;
        }
    };
    let backing_up = async {
        for _ in 0..10 {
            backup(&site.config, &site.file).await.unwrap();
            let archive = read(&site.file);
            let count = |prefix| archive.entries().filter(|it| it.key.starts_with(prefix)).count();
            assert_eq!(count("clusters/"), count("events/"));
        }
    };
    tokio::select! {
        () = writing => unreachable!(),
        () = backing_up => {}
    }
}

#[tokio::test]
async fn a_store_in_use_is_replaced_only_on_request_and_is_saved_first() {
    let site = Site::backed_up().await;
    create(&site.state().await, "gcp").await;
    let before = site.entries().await;
    assert!(site.refusal(&site.file, IfNotEmpty::Refuse).await.contains("--replace"));

    let (store, archive) = (site.store().await, read(&site.file));
    let aside =
        replace(&*store, &archive, IfNotEmpty::Replace, &site.config.data_dir).await.unwrap();

    assert!(archive.entries().eq(site.entries().await));
    assert!(read(&aside.unwrap()).entries().eq(before));
}

#[tokio::test]
async fn a_running_hub_another_key_or_none_stops_a_restore() {
    let (site, stranger) = (Site::backed_up().await, Site::new());
    let _running = DataDir::open(&site.config.data_dir).unwrap();
    assert!(site.refusal(&site.file, IfNotEmpty::Replace).await.contains("stop the hub"));
    assert!(stranger.refusal(&site.file, IfNotEmpty::Replace).await.contains("another key"));

    let key = data_dir::master_key_file(&stranger.config.data_dir);
    fs::remove_file(&key).unwrap();
    assert!(stranger.refusal(&site.file, IfNotEmpty::Replace).await.contains("hub.key is missing"));
    assert!(!key.exists());
}

#[tokio::test]
async fn a_store_that_cannot_be_read_is_not_loaded_backed_up_or_restored() {
    let put = |key: &str, value: &str| Write::Put(Entry { key: key.into(), value: value.into() });
    for (write, cause) in [
        (put("clusters/aws", r#"{"format":99,"value":0}"#), "a newer release"),
        (put(Head::KEY, r#"{"format":99,"value":0}"#), "a newer release"),
        (put("clusters/aws", r#"{"format":1,"val"#), "clusters/aws from the store: it is damaged"),
        (Write::Delete(Head::KEY.into()), "no head"),
    ] {
        let site = Site::backed_up().await;
        let (good, store) = (fs::read(&site.file).unwrap(), site.store().await);
        let head = Head::read(&*store).await.unwrap().unwrap();
        let edit = Transaction::new(store.revision().await.unwrap(), vec![write]);
        let edit = store.commit(&edit).await;
        assert_eq!(edit.unwrap(), Commit::Done);

        let loading = State::load(store, head.authority).await.err().unwrap();
        let backing_up = backup(&site.config, &site.file).await.unwrap_err();
        assert_eq!(fs::read(&site.file).unwrap(), good);
        save(&Archive::new(site.entries().await, Utc::now()), &site.file).unwrap();
        let restoring = site.successor().refusal(&site.file, IfNotEmpty::Replace).await;

        for error in [loading.to_string(), format!("{backing_up:#}"), restoring] {
            assert!(error.contains(cause), "{error}");
        }
    }
}

#[tokio::test]
async fn a_backup_replaces_no_other_file_and_makes_no_store() {
    let site = Site::backed_up().await;
    let key = data_dir::master_key_file(&site.config.data_dir);
    let error = backup(&site.config, &key).await.unwrap_err();
    assert!(error.to_string().contains("is not a backup"), "{error}");

    let unused = Site::new();
    assert!(backup(&unused.config, &unused.file).await.is_err());
    assert!(!unused.config.data_dir.join("hub.db").exists() && !unused.file.exists());
}

#[tokio::test]
async fn a_store_that_started_over_does_not_replace_the_backup_of_the_last() {
    let site = Site::backed_up().await;
    let (good, blank, restored) =
        (fs::read(&site.file).unwrap(), site.successor(), site.successor());
    create(&blank.state().await, "aws").await;
    let error = backup(&blank.config, &site.file).await.unwrap_err();
    assert!(error.to_string().contains("another store"), "{error}");
    assert_eq!(fs::read(&site.file).unwrap(), good);

    restore(&restored.config, &site.file, IfNotEmpty::Refuse).await.unwrap();
    backup(&restored.config, &site.file).await.unwrap();
}

#[tokio::test]
async fn a_cluster_that_the_replaced_store_had_deleted_stays_deleted() {
    let site = Site::backed_up().await;
    let forget = |draft: &mut _| clusters::forget(draft, "aws", false);
    site.state().await.change(Actor::hub(), forget).await.unwrap();
    restore(&site.config, &site.file, IfNotEmpty::Replace).await.unwrap();
    assert!(site.state().await.world().clusters.is_empty());
}
