//! `nomadpaas events`.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use nomadpaas_shared::api::{Event, Page};
use nomadpaas_shared::names::{AppName, ClusterName, EnvName, TenantName};
use tokio::time::sleep;

use super::Cli;
use crate::args::{AppRef, any_of};
use crate::hub::{Call, Hub, is_transient};
use crate::terminal::{self, Report, Text, Tone, text};

const RECONNECT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Events {
    /// Show only events of this app, given as its name or TENANT/ENV/APP
    app: Option<AppRef>,
    /// Show only events of this tenant
    #[arg(short, long, value_name = "NAME")]
    tenant: Option<TenantName>,
    /// Show only events of this environment
    #[arg(short, long, value_name = "NAME")]
    env: Option<EnvName>,
    /// Show only events of this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// Show only these types of event, such as app.deploy or 'cluster.*'
    #[arg(long = "type", value_name = "TYPE,...", value_delimiter = ',')]
    types: Vec<String>,
    /// Show only events caused by this caller, such as key:acme/ci
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// Show only events caused by the request with this id
    #[arg(long, value_name = "ID")]
    request: Option<String>,
    /// Show events since this time: a duration ago such as 2h, or an RFC 3339 time
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<DateTime<Utc>>,
    /// Show events before this time, written as for --since
    #[arg(long, value_name = "WHEN", value_parser = parse_time, conflicts_with = "follow")]
    until: Option<DateTime<Utc>>,
    /// How many of the newest events to show [default: 30, or with --since, all]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Keep showing events as they happen
    #[arg(short, long)]
    follow: bool,
}

impl Events {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let limit = self.limit.unwrap_or(if self.since.is_some() { usize::MAX } else { 30 });
        // Even with `--limit 0`, the newest event is needed to mark where following starts.
        let events = self.newest(&cli.hub, limit.max(1), 0).await?;
        let mut last = events.last().map_or(0, |it| it.id);
        let events = &events[events.len().saturating_sub(limit)..];
        if !self.follow {
            if events.is_empty() && cli.out.is_text() {
                terminal::note("no event matches");
            }
            return cli.out.show(&events, |report| events.iter().for_each(|it| draw(report, it)));
        }
        events.iter().try_for_each(|event| show(cli, event))?;
        let mut has_warned = false;
        loop {
            let before = last;
            match self.stream(cli, &mut last).await {
                Err(error) if !is_transient(&error) || error.is::<std::io::Error>() => {
                    return Err(error);
                }
                Err(error) if !has_warned || last != before => {
                    terminal::warn(format_args!("{error}; trying again"));
                    has_warned = true;
                }
                Ok(()) | Err(_) => {}
            }
            sleep(RECONNECT).await;
        }
    }

    /// Shows all that came after the event `last`, until the hub ends the stream.
    async fn stream(&self, cli: &Cli, last: &mut u64) -> Result<()> {
        // The stream is opened first, so that nothing falls between it and the list.
        let mut lines = self.call(&cli.hub).stream("text/event-stream").await?;
        for missed in self.newest(&cli.hub, usize::MAX, *last).await? {
            show(cli, &missed)?;
            *last = missed.id;
        }
        while let Some(line) = lines.next().await? {
            let Some(data) = line.strip_prefix("data:") else { continue };
            let event: Event = serde_json::from_str(data)?;
            if event.id > *last {
                show(cli, &event)?;
                *last = event.id;
            }
        }
        Ok(())
    }

    /// The newest `most` events after the id `after`, oldest first.
    async fn newest(&self, hub: &Hub, most: usize, after: u64) -> Result<Vec<Event>> {
        let call = self.call(hub).query("limit", most.min(200));
        let (mut events, mut cursor) = (Vec::new(), None);
        loop {
            let page: Page<Event> = call.page(cursor).await?;
            let has_caught_up = page.items.last().is_some_and(|it| it.id <= after);
            events.extend(page.items.into_iter().filter(|it| it.id > after));
            cursor = page.next;
            if cursor.is_none() || has_caught_up || events.len() >= most {
                return Ok(events.into_iter().take(most).rev().collect());
            }
        }
    }

    fn call<'a>(&self, hub: &'a Hub) -> Call<'a> {
        let (tenant, env, app) = match &self.app {
            Some(AppRef::Id(id)) => (Some(&id.tenant), Some(&id.env), Some(&id.name)),
            Some(AppRef::Name(name)) => (self.tenant.as_ref(), self.env.as_ref(), Some(name)),
            None => (self.tenant.as_ref(), self.env.as_ref(), None),
        };
        hub.get("events")
            .query("tenant", tenant)
            .query("env", env)
            .query("app", app)
            .query("cluster", &self.cluster)
            .query("type", any_of(&self.types))
            .query("actor", &self.actor)
            .query("requestId", &self.request)
            .query("since", self.since)
            .query("until", self.until)
    }
}

fn parse_time(text: &str) -> Result<DateTime<Utc>, &'static str> {
    let ago = humantime::parse_duration(text).ok().and_then(|it| TimeDelta::from_std(it).ok());
    ago.and_then(|ago| Utc::now().checked_sub_signed(ago))
        .or_else(|| text.parse().ok())
        .ok_or("write a duration such as 2h, or a time such as 2030-01-31T09:00:00Z")
}

fn show(cli: &Cli, event: &Event) -> Result<()> {
    cli.out.item(event, |report| draw(report, event))
}

fn draw(report: &mut Report, event: &Event) {
    let Event { time, r#type, actor, tenant, env, app, cluster, message, .. } = event;
    let parts = tenant.iter().map(TenantName::as_str).chain(env.iter().map(EnvName::as_str));
    let path = parts.chain(app.iter().map(AppName::as_str)).collect::<Vec<_>>().join("/");
    let subject = match cluster {
        Some(cluster) if path.is_empty() => format!("{cluster} "),
        Some(cluster) => format!("{path} on {cluster} "),
        None if path.is_empty() => path,
        None => path + " ",
    };
    let kind: Text = Tone::Link.on(r#type).padded(18);
    report.wrap(
        text![Tone::Dim.on(time.format("%Y-%m-%dT%H:%M:%SZ")), "  ", kind, " "],
        text![Tone::Bold.on(subject), message, " ", Tone::Dim.on(format_args!("({actor})"))],
    );
}
