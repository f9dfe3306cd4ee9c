use std::fs;

use futures_util::FutureExt;
use nomadpaas_shared::wire::journal::MAX_MESSAGE_CHARS;

use super::*;

/// What a hub has taken.
#[derive(Clone, Default)]
struct Hub {
    marks: Positions,
    messages: Vec<String>,
    dropped: u64,
}

impl Hub {
    fn drain(&mut self, journal: &Journal) -> &[String] {
        let next = |marks| tokio::task::unconstrained(async move { journal.after(&marks).await });
        while let Some(batch) = next(self.marks.clone()).now_or_never() {
            for entry in batch {
                self.dropped += self.marks.advance(entry.position);
                self.messages.push(entry.message.clone());
            }
        }
        &self.messages
    }
}

/// Starts the agent, which records each word of `messages`.
async fn run(dir: &Path, messages: &str) -> Journal {
    let journal = Journal::open(dir).unwrap();
    for message in messages.split_whitespace() {
        journal.record(EventKind::AppDrift, None, message).await;
    }
    journal
}

#[tokio::test]
async fn a_restarted_agent_and_a_restored_hub_exchange_just_what_is_missing() {
    let (dir, mut hub) = (tempfile::tempdir().unwrap(), Hub::default());
    hub.drain(&run(dir.path(), "a").await);
    let mut backup = hub.clone();
    drop(run(dir.path(), "b c").await);

    let journal = run(dir.path(), "d").await;
    assert_eq!(hub.drain(&journal), ["a", "b", "c", "d"]);
    assert_eq!(backup.drain(&journal), ["a", "b", "c", "d"]);
    assert_eq!((hub.dropped, backup.dropped), (0, 0));
}

#[tokio::test]
async fn a_file_cut_at_any_byte_repeats_nothing_and_swallows_nothing_new() {
    let (dir, mut before) = (tempfile::tempdir().unwrap(), Hub::default());
    let path = dir.path().join(FILE);
    drop(run(dir.path(), "a").await);
    before.drain(&run(dir.path(), "b").await);
    let whole = fs::read(&path).unwrap();

    for length in 0..=whole.len() {
        fs::write(&path, &whole[..length]).unwrap();
        drop(run(dir.path(), "c").await);
        let mut hub = before.clone();
        assert_eq!(hub.drain(&run(dir.path(), "").await), ["a", "b", "c"], "cut at {length}");
    }
}

#[tokio::test]
async fn a_damaged_line_is_lost_alone_and_counted() {
    let (dir, mut hub) = (tempfile::tempdir().unwrap(), Hub::default());
    let path = dir.path().join(FILE);
    drop(run(dir.path(), "a b c").await);
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("\"b\"", "\0\0\0")).unwrap();
    assert_eq!(hub.drain(&run(dir.path(), "").await), ["a", "c"]);
    assert_eq!(hub.dropped, 1);
}

#[tokio::test]
async fn past_its_capacity_the_oldest_go_and_are_counted() {
    let (dir, mut hub) = (tempfile::tempdir().unwrap(), Hub::default());
    let journal = run(dir.path(), "first").await;
    for n in 1..=2 * CAPACITY {
        // Not waiting for the disk lets many share one write.
        journal.record(EventKind::AppDrift, None, &n.to_string()).now_or_never();
    }
    journal.record(EventKind::AppDrift, None, &"long\n".repeat(9000)).await;

    let lines = fs::read_to_string(dir.path().join(FILE)).unwrap().trim().lines().count();
    assert!(lines <= 2 * CAPACITY, "{lines}");
    let messages = hub.drain(&run(dir.path(), "").await).to_vec();
    assert_eq!((messages.len(), hub.dropped), (CAPACITY, CAPACITY as u64 + 2));
    assert_eq!(messages[CAPACITY - 1], "long ".repeat(MAX_MESSAGE_CHARS / 5));
}

#[tokio::test]
async fn while_the_disk_takes_nothing_events_are_delivered_and_then_stored_after_all() {
    let (dir, mut hub) = (tempfile::tempdir().unwrap(), Hub::default());
    let (data, aside) = (dir.path().join("data"), dir.path().join("aside"));
    fs::create_dir(&data).unwrap();
    let (journal, reporter) = (run(&data, "a").await, StatusReporter::new(false));
    fs::rename(&data, &aside).unwrap();
    journal.record(EventKind::AppDrift, None, "b").await;
    assert_eq!(hub.drain(&journal), ["a", "b"]);

    let mut status = reporter.watch();
    let repair = async {
        status.wait_for(|it| it.health.problems.contains_key("journal")).await.unwrap();
        fs::rename(&aside, &data).unwrap();
        status.wait_for(|it| it.health.problems.is_empty()).await.unwrap();
    };
    tokio::select! {
        () = repair => {}
        never = journal.retry_saves(&reporter) => match never {},
    }
    assert_eq!(Hub::default().drain(&run(&data, "").await), ["a", "b"]);
}

#[test]
fn a_file_from_a_newer_release_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join(FILE), r#"{"format":2,"value":{}}"#).unwrap();
    let error = Journal::open(dir.path()).err().unwrap();
    assert!(error.to_string().contains("a newer release"), "{error}");
}
