//! Kubernetes' probes.

use std::collections::BTreeMap;

use super::field::{Field, listing};
use super::object::Object;
use super::ports::PORTS;
use crate::model::app::{Probe, ProbeAction};

/// Low enough that a period times a threshold, plus the delays, cannot overflow.
const MAX_SECONDS: u32 = 3600;
const MAX_THRESHOLD: u32 = 1000;

/// Kubernetes' period. A readiness probe has a shorter one, since a deploy waits for it.
pub(super) const PERIOD_SECONDS: u32 = 10;
pub(super) const READINESS_PERIOD_SECONDS: u32 = 2;

/// Stands for a port given by name, until all of the component's ports are known.
pub(super) const UNRESOLVED_PORT: u16 = 0;

type ReadAction = fn(&mut Object) -> Option<ProbeAction>;

const ACTIONS: [(&str, ReadAction); 4] =
    [("httpGet", http), ("tcpSocket", tcp), ("grpc", grpc), ("exec", exec)];

/// Reads the readiness or liveness probe at `key` of a container.
pub(super) fn at(container: &mut Object, key: &'static str, default_period: u32) -> Option<Probe> {
    let field = container.get(key)?;
    // Consul runs checks on the node, so it would dial another host from outside the tenant's
    // network.
    for action in ["httpGet", "tcpSocket"].map(|key| field.at(key)) {
        if action.node.get("host").is_some_and(|host| !host.is_empty()) {
            action.at("host").error(
                "a probe can only reach its own component; remove this, or send a Host header \
                 with `httpHeaders`",
            );
        }
    }
    field.object(|probe| read(probe, default_period))
}

/// The seconds that a startup probe allows, which is all of it that Nomad can use.
pub(super) fn startup_seconds(probe: &mut Object) -> Option<u32> {
    probe.ignore(&["terminationGracePeriodSeconds"], "Nomad has no startup probe to fail");
    let Probe { initial_delay_seconds, period_seconds, failure_threshold, .. } =
        read(probe, PERIOD_SECONDS)?;
    let seconds = initial_delay_seconds + period_seconds * failure_threshold;
    probe.field.warn(format_args!(
        "Nomad has no startup probe, so this one is not run; the container gets {seconds} s longer \
         to pass its other probes"
    ));
    Some(seconds)
}

fn read(probe: &mut Object, default_period: u32) -> Option<Probe> {
    let initial_delay_seconds = probe.number("initialDelaySeconds", 0..=MAX_SECONDS).unwrap_or(0);
    let period_seconds = probe.number("periodSeconds", 1..=MAX_SECONDS).unwrap_or(default_period);
    let timeout_seconds = probe.number("timeoutSeconds", 1..=MAX_SECONDS).unwrap_or(1);
    let success_threshold = probe.number("successThreshold", 1..=MAX_THRESHOLD).unwrap_or(1);
    let failure_threshold = probe.number("failureThreshold", 1..=MAX_THRESHOLD).unwrap_or(3);
    let given: Vec<_> =
        ACTIONS.iter().filter_map(|(key, read)| Some(probe.get(key)?.object(read))).collect();
    let Ok([action]) = <[_; 1]>::try_from(given) else {
        let keys = listing(ACTIONS.map(|(key, _)| key));
        return probe.field.refuse(format_args!("a probe needs exactly one of {keys}"));
    };
    Some(Probe {
        action: action?,
        initial_delay_seconds,
        period_seconds,
        timeout_seconds,
        success_threshold,
        failure_threshold,
    })
}

fn port(action: &mut Object) -> Option<u16> {
    let field = action.require("port")?;
    let is_name =
        field.node.text().is_some_and(|it| it.contains(|c: char| c.is_ascii_alphabetic()));
    if is_name { Some(UNRESOLVED_PORT) } else { field.number(PORTS) }
}

/// The port of the probe that was read from `field`, and where the file gives it.
pub(super) fn port_of<'p, 'a>(
    probe: &'p mut Probe,
    field: Field<'a>,
) -> Option<(&'p mut u16, Field<'a>)> {
    let (key, port) = match &mut probe.action {
        ProbeAction::Http { port, .. } => ("httpGet", port),
        ProbeAction::Tcp { port } => ("tcpSocket", port),
        ProbeAction::Grpc { port, .. } => ("grpc", port),
        ProbeAction::Exec { .. } => return None,
    };
    Some((port, field.at(key).at("port")))
}

fn http(action: &mut Object) -> Option<ProbeAction> {
    action.skip(&["host"]);
    let path = action.get("path").map_or(Some("/".to_owned()), request_path);
    let https = action.choice("scheme", &[("HTTP", false), ("HTTPS", true)]).unwrap_or(false);
    let mut headers = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in action.each("httpHeaders", header) {
        headers.entry(name).or_default().push(value);
    }
    Some(ProbeAction::Http { port: port(action)?, path: path?, https, headers })
}

fn request_path(field: Field<'_>) -> Option<String> {
    let text = field.text()?;
    let path = format!("/{}", text.strip_prefix('/').unwrap_or(text));
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    // Nomad would read what follows two slashes as a host.
    let is_path = !path.starts_with("//")
        && !text.split('?').next().is_some_and(|path| path.contains("://"))
        && path.chars().all(|c| c.is_ascii_graphic())
        && path.split('%').skip(1).all(is_escape);
    if is_path { Some(path) } else { field.expected("a percent-encoded path such as /healthz") }
}

fn header(header: &mut Object) -> Option<(String, String)> {
    let (name, value) = (header.required::<String>("name"), header.required::<String>("value"));
    let (name, value) = (name?, value?);
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return header.field.at("name").expected("a header name such as X-Probe");
    }
    if value.contains(char::is_control) {
        return header.field.at("value").refuse("a header's value must be one line");
    }
    Some((name, value))
}

fn tcp(action: &mut Object) -> Option<ProbeAction> {
    action.skip(&["host"]);
    Some(ProbeAction::Tcp { port: port(action)? })
}

fn grpc(action: &mut Object) -> Option<ProbeAction> {
    let service = action.optional("service");
    Some(ProbeAction::Grpc { port: port(action)?, service })
}

fn exec(action: &mut Object) -> Option<ProbeAction> {
    let field = action.require("command")?;
    let command: Vec<String> = field.read()?;
    if field.node.is_empty() || command.first().is_some_and(String::is_empty) {
        return field.refuse("start the list with the program to run");
    }
    Some(ProbeAction::Exec { command })
}
