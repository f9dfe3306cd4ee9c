//! Formats lists, counts, phases and times for people, the same way in every command.

use std::fmt::Display;

use chrono::{DateTime, TimeDelta, Utc};
use nomadpaas_shared::api::access::GrantView;
use nomadpaas_shared::model::status::Phase;
use serde::Serialize;

use super::{Text, Tone};

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The first few, and how many others there are.
pub fn short_list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let first = list(items.by_ref().take(5));
    match items.count() {
        0 => first,
        others => format!("{first} and {others} more"),
    }
}

pub fn count<N: Display + PartialEq + From<u8> + Copy>(number: N, noun: &str) -> String {
    format!("{number} {noun}{}", if number == N::from(1) { "" } else { "s" })
}

pub fn yes_no(answer: bool) -> Text {
    if answer { "yes".into() } else { Tone::Dim.on("no") }
}

pub fn grant(GrantView { role, tenant }: &GrantView) -> String {
    format!("{role} of {}", tenant.as_ref().map_or("the fleet", |it| it.as_str()))
}

pub fn or_empty(value: Option<impl Into<Text>>) -> Text {
    value.map(Into::into).unwrap_or_default()
}

/// The name of an enum's variant in the API.
pub fn variant_name(variant: &impl Serialize) -> String {
    let name = serde_json::to_value(variant).unwrap_or_default();
    name.as_str().unwrap_or_default().to_owned()
}

pub fn phase(phase: Phase) -> Text {
    let tone = match phase {
        Phase::Healthy => Tone::Good,
        Phase::Pending | Phase::Progressing | Phase::Deleting => Tone::Busy,
        Phase::Unknown | Phase::Degraded => Tone::Warning,
        Phase::RolledBack | Phase::Failed => Tone::Bad,
    };
    tone.on(phase)
}

/// A status message, which is left out while all is well.
pub fn reason(phase: Phase, message: &str) -> Text {
    or_empty((phase != Phase::Healthy).then_some(message))
}

/// One of Nomad's words for how a node, a job or an allocation is doing.
pub fn nomad_status(status: &str) -> Text {
    let tone = match status {
        "ready" | "running" => Tone::Good,
        "initializing" | "pending" | "stopping" => Tone::Busy,
        "complete" | "dead" => Tone::Dim,
        "down" | "failed" | "lost" => Tone::Bad,
        _ => Tone::Warning,
    };
    tone.on(status)
}

/// Enough of a UUID to name it, as in Nomad.
pub fn short_id(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

pub fn age(time: DateTime<Utc>) -> String {
    format!("{} ago", span(Utc::now() - time))
}

/// Formats a duration in its largest unit, such as `3h`.
fn span(span: TimeDelta) -> String {
    match span.num_seconds().max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn date_time(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M UTC").to_string()
}

pub fn expiry(time: DateTime<Utc>) -> Text {
    let date = date_time(time);
    if time <= Utc::now() { Tone::Bad.on(format_args!("{date} (expired)")) } else { date.into() }
}
