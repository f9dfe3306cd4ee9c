//! Runs a test inside a sandboxed lab.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::time::Duration;
use std::{env, process, thread};

use anyhow::{Context, Result, anyhow, bail};
use futures_util::FutureExt;
use tokio::runtime::Builder;
use tokio::time::sleep;

use crate::sandbox::{Sandbox, parent_gone};
use crate::{Lab, logs, programs};

/// How long a test may take. It is below nextest's limit, so a test that hangs still prints its
/// logs.
const TEST_LIMIT: Duration = Duration::from_mins(5);

/// The exit code of a test that passed in the sandbox. It is not 0, because a test binary also
/// exits with 0 when no test matches the name that it was given.
const PASSED: i32 = 42;

/// Runs the calling test again in a sandboxed lab, where this call runs `test`.
///
/// Whatever the test does before this call is done twice, so make it the first statement.
pub fn run(test: impl AsyncFnOnce(&Lab) -> Result<()>) {
    run_for(TEST_LIMIT, test);
}

/// [`run`], for a test that needs longer. Its entry in `.config/nextest.toml` must allow that too.
pub fn run_for(limit: Duration, test: impl AsyncFnOnce(&Lab) -> Result<()>) {
    let name = thread::current().name().expect("a test's thread bears its name").to_owned();
    let runtime = Builder::new_current_thread().enable_all().build().expect("start a runtime");
    if Lab::is_in_sandbox() {
        let outcome = runtime.block_on(run_inside(&name, limit, test));
        process::exit(outcome.inspect_err(|error| eprintln!("\n{error:?}")).map_or(1, |()| PASSED));
    }
    // Root could go on, but the same `make check` would fail for everyone else.
    assert!(
        !env::var("NEXTEST_PROFILE").is_ok_and(|profile| profile == "check"),
        "`make check` starts no lab: move this test to tests/e2e, or into a module named `in_lab`"
    );
    let args = [&name, "--exact", "--include-ignored", "--nocapture", "--quiet"];
    let sandbox = Sandbox::spawn(&args).expect("this test needs a sandboxed lab");
    let status = runtime.block_on(sandbox.wait(pending())).expect("wait for the lab");
    assert_eq!(status.code(), Some(PASSED), "the test failed in its lab, as printed above");
}

async fn run_inside(
    name: &str,
    limit: Duration,
    test: impl AsyncFnOnce(&Lab) -> Result<()>,
) -> Result<()> {
    let lab = Lab::sandboxed().await?;
    let outcome = tokio::select! {
        outcome = AssertUnwindSafe(test(&lab)).catch_unwind() => {
            outcome.unwrap_or_else(|_| Err(anyhow!("the test panicked, as printed above the logs")))
        }
        () = sleep(limit) => Err(anyhow!("the test took more than {limit:?}")),
        () = parent_gone() => bail!("the test was interrupted"),
    };
    if outcome.is_err() {
        let kept = programs::build_dir().join("lab-logs").join(name.replace("::", "."));
        logs::print(&lab.logs()).context("print the logs")?;
        logs::keep(&lab.logs(), &kept).context("keep the logs")?;
        eprintln!("\nThe whole logs are in {}", kept.display());
    }
    outcome
}
