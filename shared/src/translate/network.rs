//! Ports, Consul services and their checks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::spec::{Check, CheckKind, CheckRestart, Network, PortMapping, Seconds, Service};
use super::{Target, escape, mesh};
use crate::edge::{Route, traefik};
use crate::model::Hash;
use crate::model::app::{Component, Ingress, Port, Probe, ProbeAction, Task};
use crate::names::{AppId, Namespace, ServiceName};

const LISTENING: &str = "listening";

/// How often the header is repeated. The firewall matches single packets, and a redirect to a URL
/// of just the right length could split one copy between two packets.
const PROBE_HEADER_COPIES: usize = 3;

/// Every Consul service that the component's job registers.
pub fn services(app: &AppId, component: &Component) -> Vec<ServiceName> {
    listed(component).map(|port| service_name(app, component, port)).collect()
}

/// Every Consul service that the component's job registers, each with its port.
pub fn services_with_ports<'a>(
    app: &AppId,
    component: &'a Component,
) -> Vec<(ServiceName, Option<&'a Port>)> {
    listed(component).map(|port| (service_name(app, component, port), port)).collect()
}

/// The service that answers `ingress`. It always has a check.
pub fn backend(app: &AppId, component: &Component, ingress: &Ingress) -> ServiceName {
    service_name(app, component, component.tcp_port(ingress.port))
}

pub(super) fn network(component: &Component) -> Network {
    let bridged = component.is_containerized();
    let mappings = component.ports.iter().map(|port| PortMapping {
        label: port.name.clone(),
        value: port.node_port,
        to: bridged.then_some(port.number),
    });
    let (reserved_ports, dynamic_ports) = mappings.partition(|mapping| mapping.value.is_some());
    Network { mode: if bridged { "bridge" } else { "host" }, reserved_ports, dynamic_ports }
}

/// As in Kubernetes, a replica is ready as a whole: every service has every readiness check.
pub(super) fn service_blocks(target: &Target, component: &Component) -> Vec<Service> {
    let app = target.app;
    let register = |port: Option<&Port>| {
        let is_main = port == component.ports.first();
        let tasks = component.tasks.iter();
        let mut checks: Vec<_> = tasks.clone().filter_map(|it| readiness(component, it)).collect();
        // Nomad refuses a TCP check in the mesh, so there a routed port must have a probe.
        if !(is_main && component.needs_mesh()) {
            checks.extend(port.and_then(|port| listening(component, port)));
        }
        checks.extend(port.into_iter().flat_map(|port| proxy_checks(component, port)));
        if is_main {
            checks.extend(tasks.filter_map(|task| liveness(component, task)));
        }
        if component.is_containerized() {
            for check in &mut checks {
                add_probe_header(app, check);
            }
        }
        Service {
            name: service_name(app, component, port),
            provider: "consul",
            identity: None,
            port_label: port.map(|port| port.name.clone()),
            tags: port.map(|port| tags(target, component, port)).unwrap_or_default(),
            checks,
            connect: component
                .mesh
                .as_ref()
                .filter(|_| is_main)
                .map(|it| mesh::connect(target, &service_name(app, component, port), it, port)),
        }
    };
    listed(component).map(register).collect()
}

/// Adds [`Namespace::PROBE_HEADER`], in place of any that the tenant gave.
fn add_probe_header(app: &AppId, check: &mut Check) {
    if let CheckKind::Http { header, .. } = &mut check.kind {
        header.retain(|name, _| !name.eq_ignore_ascii_case(Namespace::PROBE_HEADER));
        let namespace = app.env_id().namespace().to_string();
        header.insert(Namespace::PROBE_HEADER.to_owned(), vec![namespace; PROBE_HEADER_COPIES]);
    }
}

/// A hash of the checks for the group's metadata, so that changing a check causes a rolling update.
/// Otherwise Nomad changes it on all replicas at once, and all leave the catalog until it passes.
pub(super) fn checks_meta(services: &[Service]) -> Option<(String, String)> {
    let checks = services.iter().flat_map(|service| &service.checks);
    // The `listening` check comes with a port's first route, so adding it interrupts no traffic.
    let checks: BTreeSet<_> =
        checks.filter(|it| it.name != LISTENING).map(|it| Hash::of(it).to_string()).collect();
    (!checks.is_empty())
        .then(|| ("nomadpaas_checks".to_owned(), format!("{:.12}", Hash::of(&checks))))
}

/// Consul repeats each health check that the proxy makes of `port`. A replica that the proxy would
/// take out is then not ready either, so it fails its deployment and shows in the status.
fn proxy_checks(component: &Component, port: &Port) -> impl Iterator<Item = Check> {
    let routed = component.ingresses.iter().filter(|it| component.tcp_port(it.port) == Some(port));
    let probes: BTreeMap<_, _> = routed.filter_map(Ingress::probe).collect();
    probes.into_iter().filter_map(|(path, probe)| {
        let name = format!("healthCheck of {}", escape::substitution(path.as_str()));
        Some(Check { name, ..check("healthCheck", component, component.tasks.first()?, &probe) })
    })
}

fn tags(target: &Target, component: &Component, port: &Port) -> Vec<String> {
    let chain = Arc::new(target.chain());
    let ingresses = component.ingresses.iter().enumerate();
    let routes =
        ingresses.filter(|(_, ingress)| component.tcp_port(ingress.port) == Some(port)).filter_map(
            |(index, _)| Route::of_ingress((target.app, component, index), &chain, Arc::default()),
        );
    traefik::tags(&routes.collect::<Vec<_>>())
}

/// The ports that get a service. Probes and the mesh need the main one, with or without a port.
fn listed(component: &Component) -> impl Iterator<Item = Option<&Port>> {
    let is_listed = |port: &Port| !port.unlisted || is_routed(component, port);
    let has_probes = component.tasks.iter().any(|task| task.probes().next().is_some());
    let main = component.ports.first();
    let main =
        (has_probes || component.needs_mesh() || main.is_some_and(is_listed)).then_some(main);
    let others = component.ports.iter().skip(1).filter(move |port| is_listed(port));
    main.into_iter().chain(others.map(Some))
}

fn is_routed(component: &Component, port: &Port) -> bool {
    component.ingresses.iter().any(|ingress| component.tcp_port(ingress.port) == Some(port))
}

fn service_name(app: &AppId, component: &Component, port: Option<&Port>) -> ServiceName {
    let other = port.filter(|&port| Some(port) != component.ports.first());
    app.service(&component.name, other.map(|port| &port.name))
}

/// A TCP check for a routed port with no readiness probe, so that no request arrives too early.
fn listening(component: &Component, port: &Port) -> Option<Check> {
    let mut probes = component.tasks.iter().filter_map(|task| task.readiness.as_ref());
    let is_probed = probes.any(|probe| probe.port() == Some(port.number));
    (is_routed(component, port) && !is_probed).then(|| Check {
        name: LISTENING.to_owned(),
        kind: CheckKind::Tcp,
        port_label: Some(port.name.clone()),
        interval: Seconds(1),
        timeout: Seconds(1),
        initial_status: None,
        success_before_passing: None,
        failures_before_critical: None,
        check_restart: None,
    })
}

fn readiness(component: &Component, task: &Task) -> Option<Check> {
    let probe = task.readiness.as_ref()?;
    // Nomad refuses thresholds on script checks.
    let threshold = |count| probe.port().map(|_| count);
    Some(Check {
        success_before_passing: threshold(probe.success_threshold),
        failures_before_critical: threshold(probe.failure_threshold),
        ..check("readiness", component, task, probe)
    })
}

fn liveness(component: &Component, task: &Task) -> Option<Check> {
    let probe = task.liveness.as_ref()?;
    Some(Check {
        // Starts as passing, so that a long period does not delay readiness.
        initial_status: Some("passing"),
        check_restart: Some(CheckRestart {
            limit: probe.failure_threshold,
            grace: Seconds(probe.initial_delay_seconds + task.startup_seconds),
        }),
        ..check("liveness", component, task, probe)
    })
}

fn check(purpose: &str, component: &Component, task: &Task, probe: &Probe) -> Check {
    let literals = |texts: &[String]| texts.iter().map(|it| escape::substitution(it)).collect();
    let kind = match &probe.action {
        ProbeAction::Tcp { .. } => CheckKind::Tcp,
        ProbeAction::Http { path, https, headers, .. } => CheckKind::Http {
            path: escape::substitution(path),
            protocol: if *https { "https" } else { "http" },
            // The check dials an address, which no certificate names.
            tls_skip_verify: *https,
            header: headers.iter().map(|(name, values)| (name.clone(), literals(values))).collect(),
        },
        ProbeAction::Grpc { service, .. } => {
            CheckKind::Grpc { service: service.as_deref().map(escape::substitution) }
        }
        ProbeAction::Exec { command } => {
            let mut words = command.iter().map(|word| escape::substitution(word));
            CheckKind::Script {
                task_name: super::task::name(task),
                command: words.next().unwrap_or_default(),
                args: words.collect(),
            }
        }
    };
    Check {
        name: format!("{purpose} of {}", task.name),
        kind,
        port_label: probe.port().and_then(|it| component.tcp_port(it)).map(|it| it.name.clone()),
        interval: Seconds(probe.period_seconds),
        timeout: Seconds(probe.timeout_seconds),
        initial_status: None,
        success_before_passing: None,
        failures_before_critical: None,
        check_restart: None,
    }
}
