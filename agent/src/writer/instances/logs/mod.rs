//! Reads an app's logs on this cluster, and follows them.
//!
//! Nomad's own way to follow takes a connection for each stream of each task, of the 100 that it
//! allows an address. So this polls the files instead, one call at a time. It holds nothing open in
//! Nomad, and reads no faster than the hub takes the lines.

mod cursor;

use std::collections::BTreeMap;
use std::time::Duration;

use cursor::{Cursor, Sizes};
use nomadpaas_shared::api::instances::InstanceState;
use nomadpaas_shared::api::logs::LogStream;
use nomadpaas_shared::wire::{Answer, FrameError, LogFrame, LogRequest, Writer};
use quinn::SendStream;
use tokio::time::{Instant, sleep};

use super::list::AppAllocation;
use super::{App, StreamLimits};
use crate::clients::Nomad;
use crate::clients::nomad::Allocation;
use crate::model::error::ApiError;
use crate::store::cluster::failures::FailedInstance;

/// The pause after a poll that found no backlog.
const PAUSE: Duration = Duration::from_millis(400);

/// How soon a new instance is noticed.
const RELIST: Duration = Duration::from_secs(2);

/// How long an instance is skipped after a failed read. An unreachable node delays a poll by 10 s.
const RETRY: Duration = Duration::from_secs(20);

/// How far back a tail reaches.
const TAIL_BYTES: u64 = 256 * 1024;

/// How many chunks one stream gives before the others have their turn. A tail fits in one turn.
const CHUNKS_PER_TURN: usize = 8;

/// How much of each stream is kept of a failed instance: enough for a stack trace.
const KEPT_LINES: u32 = 50;
const KEPT_BYTES: u64 = 8 * 1024;

/// A task's name, and one of its streams.
type Source = (String, LogStream);

#[derive(Default)]
struct Progress {
    cursors: BTreeMap<Source, Cursor>,
    /// The instance started before the request, and its cursors have yet to be set to its tail.
    is_old: bool,
    is_done: bool,
    failed_at: Option<Instant>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Nomad(#[from] ApiError),
    #[error(transparent)]
    Hub(#[from] FrameError),
}

pub async fn serve(
    app: &App<'_>,
    request: &LogRequest,
    limits: &StreamLimits,
    mut reply: Writer<SendStream>,
) -> Result<(), FrameError> {
    let start =
        async { Answer::Ok((limits.take(app.tenant)?, app.instances(&request.pick).await?)) };
    let started = start.await;
    reply.send(&started.as_ref().map(drop)).await?;
    let Ok((_permit, mut instances)) = started else { return Ok(()) };

    let mut all = BTreeMap::new();
    for found @ AppAllocation { allocation, .. } in &instances {
        let is_current = allocation.is_active() || allocation.is_wanted();
        let is_done = !is_current && request.pick.instance.is_none();
        let is_old = found.state() != InstanceState::Pending;
        all.insert(allocation.id.clone(), Progress { is_old, is_done, ..Progress::default() });
    }
    let mut poller = Poller { nomad: app.cx.nomad, request, reply };
    for kept in app.saved_failures(&request.pick).await {
        // While Nomad's node has the instance's files, they hold more than was kept.
        let live = instances.iter().find(|it| it.allocation.id == kept.view.id);
        let progress = all.entry(kept.view.id.clone()).or_default();
        let is_readable = match live.filter(|_| !progress.is_done) {
            Some(found) => app.cx.nomad.log_files(&found.allocation).await.is_ok(),
            None => false,
        };
        if !is_readable {
            progress.is_done = true;
            poller.replay(kept).await?;
        }
    }
    let mut listed_at = Instant::now();
    loop {
        let mut has_backlog = false;
        for found in &instances {
            let progress = all.entry(found.allocation.id.clone()).or_default();
            has_backlog |= poller.visit(found, progress).await?;
        }
        if !request.follow {
            return poller.reply.send(&LogFrame::End).await;
        }
        if !has_backlog {
            sleep(PAUSE).await;
        }
        if listed_at.elapsed() >= RELIST {
            // While Nomad's servers are unreachable, its nodes may still answer.
            instances = app.instances(&request.pick).await.unwrap_or(instances);
            all.retain(|id, _| instances.iter().any(|it| it.allocation.id == *id));
            listed_at = Instant::now();
        }
    }
}

/// The end of what one task wrote to each of its streams.
pub async fn last_lines(
    nomad: &Nomad,
    allocation: &Allocation,
    task: &str,
) -> Result<Vec<(LogStream, Vec<String>)>, ApiError> {
    let (files, mut streams) = (nomad.log_files(allocation).await?, Vec::new());
    for stream in [LogStream::Stdout, LogStream::Stderr] {
        let written = files.iter().filter(|file| file.size > 0).filter_map(|file| {
            let ((name, kind), number) = parse_file_name(&file.name)?;
            (name == task && kind == stream).then_some((number, file))
        });
        let Some((_, file)) = written.max_by_key(|(number, _)| *number) else { continue };
        let from = file.size.saturating_sub(KEPT_BYTES);
        let end = nomad.read_log(allocation, &file.name, from, file.size - from).await?;
        let text =
            String::from_utf8_lossy(&end[cursor::start_of_tail(&end, KEPT_LINES, from == 0)..]);
        streams.push((stream, text.lines().map(str::to_owned).collect()));
    }
    Ok(streams)
}

struct Poller<'a> {
    nomad: &'a Nomad,
    request: &'a LogRequest,
    reply: Writer<SendStream>,
}

impl Poller<'_> {
    fn wants(&self, task: &str, stream: LogStream) -> bool {
        self.request.task.as_ref().is_none_or(|it| it == task)
            && self.request.stream.is_none_or(|it| it == stream)
    }

    /// Sends the lines that were kept of a failed instance, as far as the request asks for them.
    async fn replay(&mut self, kept: FailedInstance) -> Result<(), FrameError> {
        let FailedInstance { view, task, lines } = kept;
        for (stream, mut texts) in lines {
            if self.wants(&task, stream) {
                let frame = LogFrame::Lines {
                    texts: texts.split_off(texts.len().saturating_sub(self.request.tail as usize)),
                    component: view.component.clone(),
                    instance: view.id.clone(),
                    task: task.clone(),
                    stream,
                };
                self.reply.send(&frame).await?;
            }
        }
        Ok(())
    }

    /// Sends the instance's new lines, and returns whether it has more to read at once.
    async fn visit(
        &mut self,
        found: &AppAllocation,
        progress: &mut Progress,
    ) -> Result<bool, FrameError> {
        if progress.is_done || progress.failed_at.is_some_and(|at| at.elapsed() < RETRY) {
            return Ok(false);
        }
        let has_ended = matches!(found.state(), InstanceState::Complete | InstanceState::Failed);
        match self.read_instance(found, progress, has_ended || !self.request.follow).await {
            Ok(has_backlog) => {
                (progress.is_done, progress.failed_at) = (has_ended && !has_backlog, None);
                return Ok(has_backlog);
            }
            Err(Failure::Hub(error)) => return Err(error),
            // Its node may have made no folder for it yet.
            Err(Failure::Nomad(_)) if found.state() == InstanceState::Pending => {}
            Err(Failure::Nomad(error)) => {
                if progress.failed_at.replace(Instant::now()).is_none() {
                    self.notice(found, &format!("cannot be read: {error}")).await?;
                }
            }
        }
        Ok(false)
    }

    async fn read_instance(
        &mut self,
        found: &AppAllocation,
        progress: &mut Progress,
        is_final: bool,
    ) -> Result<bool, Failure> {
        let sources = self.sources(found).await?;
        if progress.is_old {
            for (source, sizes) in &sources {
                progress.cursors.insert(source.clone(), self.tail(found, source, sizes).await?);
            }
            progress.is_old = false;
        }
        let mut has_backlog = false;
        for (source, sizes) in sources {
            let cursor = progress.cursors.entry(source.clone()).or_default();
            if cursor.is_overtaken(&sizes) {
                self.notice(found, "came faster than they were read, and some are lost").await?;
            }
            for _ in 0..CHUNKS_PER_TURN {
                let Some(read) = cursor.next(&sizes, is_final) else { break };
                let name = file_name(&source, read.file);
                let bytes = self.nomad.read_log(&found.allocation, &name, read.offset, read.limit);
                let frame = LogFrame::Lines {
                    texts: cursor.advance(read, &bytes.await?),
                    component: found.component.clone(),
                    instance: found.allocation.id.clone(),
                    task: source.0.clone(),
                    stream: source.1,
                };
                self.reply.send(&frame).await?;
            }
            has_backlog |= cursor.next(&sizes, is_final).is_some();
        }
        Ok(has_backlog)
    }

    async fn sources(&self, found: &AppAllocation) -> Result<BTreeMap<Source, Sizes>, ApiError> {
        let mut sources = BTreeMap::<_, Sizes>::new();
        for file in self.nomad.log_files(&found.allocation).await? {
            if let Some((source, number)) = parse_file_name(&file.name)
                && self.wants(&source.0, source.1)
            {
                sources.entry(source).or_default().insert(number, file.size);
            }
        }
        Ok(sources)
    }

    async fn tail(
        &self,
        found: &AppAllocation,
        source: &Source,
        sizes: &Sizes,
    ) -> Result<Cursor, ApiError> {
        let Some((&file, &size)) = sizes.iter().rfind(|(_, size)| **size > 0) else {
            return Ok(Cursor::default());
        };
        if self.request.tail == 0 {
            return Ok(Cursor::at(file, size));
        }
        let (name, from) = (file_name(source, file), size.saturating_sub(TAIL_BYTES));
        let end = self.nomad.read_log(&found.allocation, &name, from, size - from).await?;
        let start = cursor::start_of_tail(&end, self.request.tail, from == 0);
        Ok(Cursor::at(file, from + start as u64))
    }

    async fn notice(&mut self, found: &AppAllocation, what: &str) -> Result<(), FrameError> {
        let message = format!("the logs of {} {:.8} {what}", found.component, found.allocation.id);
        self.reply.send(&LogFrame::Notice(message)).await
    }
}

fn file_name((task, stream): &Source, number: u64) -> String {
    let stream = match stream {
        LogStream::Stdout => "stdout",
        LogStream::Stderr => "stderr",
    };
    format!("{task}.{stream}.{number}")
}

fn parse_file_name(name: &str) -> Option<(Source, u64)> {
    let (task, number) = (name.split('.').next()?, name.rsplit('.').next()?.parse().ok()?);
    let sources = [LogStream::Stdout, LogStream::Stderr].map(|stream| (task.to_owned(), stream));
    sources.into_iter().find(|source| file_name(source, number) == name).map(|it| (it, number))
}
