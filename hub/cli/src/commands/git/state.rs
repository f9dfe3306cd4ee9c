//! How a source and its objects are shown.

use nomadpaas_shared::api::source::{
    FileNote, Provenance, SourceState, SourceView, SyncState, SyncedObject,
};
use nomadpaas_shared::oam::Diagnostic;

use crate::hub::Hub;
use crate::terminal::{Report, Text, Tone, cells, human, text};

pub(super) const HEADER: [&str; 6] = ["SOURCE", "URL", "COMMIT", "OBJECTS", "STATE", "MESSAGE"];

pub(super) fn row(it: &SourceView) -> [Text; 6] {
    let commit = human::or_empty(it.commit.as_deref().map(short));
    cells![&it.name, &it.url, commit, it.object_count, of_source(it.state), &it.message]
}

pub(super) fn draw(report: &mut Report, hub: &Hub, it: &SourceView) {
    let commit = it.commit.as_deref().zip(it.synced_at);
    let commit = commit.map(|(id, time)| format!("{}, read {}", short(id), human::age(time)));
    let secret = it.webhook_secret.as_ref();
    report.line(text![Tone::Bold.on(&it.name), " is ", of_source(it.state)]);
    report.fields([
        ("Reason", text![&it.message]),
        ("URL", text![&it.url]),
        ("Branch", human::or_empty(it.branch.as_ref())),
        ("Path", text![&it.path]),
        ("Commit", human::or_empty(commit)),
        ("Polled", text!["every ", humantime::format_duration(it.interval)]),
        ("Prunes", human::yes_no(it.prune)),
        ("Webhook", Tone::Link.on(hub.address.join(it.webhook_path.trim_start_matches('/')))),
        ("Secret", human::or_empty(secret.map(|it| text![it, Tone::Dim.on(" (shown only now)")]))),
    ]);
    let objects = it.objects.iter().map(|SyncedObject { kind, env, name, provenance: it }| {
        cells![
            kind,
            human::or_empty(env.as_ref()),
            name,
            of_object(it.state),
            &it.file,
            &it.message
        ]
    });
    report.section(["KIND", "ENV", "NAME", "STATE", "FILE", "MESSAGE"], objects);
    report.section(["FILE", "PROBLEM"], it.problems.iter().map(remark));
    report.section(["FILE", "WARNING"], it.warnings.iter().map(remark));
}

fn remark(FileNote { file, note }: &FileNote) -> [Text; 2] {
    let line = note.line.map(|line| format!(":{line}")).unwrap_or_default();
    cells![text![file, line], Diagnostic::from(note.clone())]
}

/// Describes in one line where in Git an app or a resource comes from.
pub fn provenance(Provenance { source, file, commit, state, message }: &Provenance) -> Text {
    let why = if message.is_empty() { String::new() } else { format!(": {message}") };
    text![format!("{file} of {source} at {}, ", short(commit)), of_object(*state), why]
}

fn short(commit: &str) -> &str {
    commit.get(..7).unwrap_or(commit)
}

fn of_source(state: SourceState) -> Text {
    let tone = match state {
        SourceState::Synced => Tone::Good,
        SourceState::Syncing => Tone::Busy,
        SourceState::OutOfSync | SourceState::Suspended => Tone::Warning,
        SourceState::Failed | SourceState::Unreachable => Tone::Bad,
    };
    tone.on(state)
}

fn of_object(state: SyncState) -> Text {
    let tone = match state {
        SyncState::Synced => Tone::Good,
        SyncState::OutOfSync | SyncState::Orphaned | SyncState::Unknown => Tone::Warning,
        SyncState::Failed => Tone::Bad,
    };
    tone.on(state)
}
