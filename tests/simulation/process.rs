//! Tasks that can be killed or paused wherever they have got to.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep_until};

/// It ends when this is dropped.
pub struct Process(JoinHandle<()>);

/// Until when a process stands still.
#[derive(Clone, Default)]
pub struct Pause(Rc<Cell<Option<Instant>>>);

impl Process {
    pub fn spawn(pause: &Pause, work: impl Future<Output = ()> + 'static) -> Self {
        let (pause, mut work) = (pause.clone(), Box::pin(work));
        Self(spawn_local(async move {
            let mut alarm = pin!(sleep_until(Instant::now()));
            let paused = poll_fn(|cx| match pause.end() {
                None => work.poll_unpin(cx),
                Some(end) => {
                    alarm.as_mut().reset(end);
                    alarm.poll_unpin(cx).map(|()| unreachable!("it is in the future"))
                }
            });
            paused.await;
        }))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Pause {
    pub fn begin(&self, period: Duration) {
        self.0.set(Some(Instant::now() + period));
    }

    pub fn is_on(&self) -> bool {
        self.end().is_some()
    }

    fn end(&self) -> Option<Instant> {
        self.0.get().filter(|end| *end > Instant::now())
    }
}
