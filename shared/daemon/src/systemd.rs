//! Sends state changes to a `Type=notify` systemd unit. Without `NOTIFY_SOCKET`, nothing is sent.

use sd_notify::NotifyState;

/// `status` is what `systemctl status` shows.
pub fn ready(status: &str) {
    // systemd reads each line as an assignment, and drops any message of over 4 KiB.
    let status: String = status.replace(['\n', '\0'], " ").chars().take(500).collect();
    send(&[NotifyState::Ready, NotifyState::Status(&status)]);
}

/// To be followed by [`ready`], however the reload ends.
pub(crate) fn reloading() {
    let mut states = vec![NotifyState::Reloading];
    // `Type=notify-reload` (systemd 253 and later) requires this timestamp.
    states.extend(NotifyState::monotonic_usec_now());
    send(&states);
}

pub(crate) fn stopping() {
    send(&[NotifyState::Stopping]);
}

pub(crate) fn alive() {
    send(&[NotifyState::Watchdog]);
}

fn send(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
