//! What the clusters have kept of an app's last failed revision, for `status` and `logs`.

use anyhow::Result;
use nomadpaas_shared::api::instances::{Instance, Instances};
use nomadpaas_shared::api::logs::{LogEntry, MEDIA_TYPE};

use crate::hub::Call;
use crate::terminal::{Text, Tone, human, text};

/// The failed instances in the list that `call` asks for. They only add to what a command prints,
/// so a list that cannot be had is no error.
pub async fn list(call: Call<'_>) -> Vec<Instance> {
    let all = call.read::<Instances>().await.map(|it| it.items).unwrap_or_default();
    all.into_iter().filter(|it| it.failure.is_some()).collect()
}

pub fn headline(it: &Instance) -> Text {
    let revision = it.revision.map_or("a revision".to_owned(), |it| format!("revision {it}"));
    let place = format!(" on {}, in {} {}: ", it.cluster, it.component, human::short_id(&it.id));
    text![
        Tone::Bad.on(format_args!("{revision} failed")),
        place,
        human::or_empty(it.failure.as_ref())
    ]
}

/// The text of the lines that `call` asks for.
pub async fn lines(call: Call<'_>) -> Result<Vec<String>> {
    let (mut entries, mut lines) = (call.stream(MEDIA_TYPE).await?, Vec::new());
    while let Some(json) = entries.next().await? {
        if let Ok(LogEntry::Line(line)) = serde_json::from_str(&json) {
            lines.push(line.text);
        }
    }
    Ok(lines)
}
