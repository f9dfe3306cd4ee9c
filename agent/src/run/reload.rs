//! Reloads settings, tokens and TLS files while the agent runs.

use std::convert::Infallible;

use nomadpaas_daemon::{NeedsRestart, Reloader, Sources};

use crate::clients::{self, Clients, Consul, Nomad, Vault};
use crate::commands::config::Flags;
use crate::model::settings::Config;
use crate::store::status::StatusReporter;

pub async fn run(
    flags: &Flags,
    config: &Config,
    clients: &Clients,
    reporter: &StatusReporter,
    (reloader, status): (Reloader, &str),
) -> Infallible {
    let reload = |sources: &mut Sources| {
        let outcome = flags.load(sources).and_then(|new| apply(config, &new, clients, sources));
        if outcome.is_err() {
            rotate_credentials(config, clients, sources);
        }
        let problem = outcome.as_ref().map_err(|it| format!("cannot reload its settings: {it:#}"));
        reporter.report("config", problem);
        outcome
    };
    reloader.run(status, reload).await
}

fn apply(
    old: &Config,
    new: &Config,
    (nomad, consul, vault): &Clients,
    sources: &mut Sources,
) -> anyhow::Result<NeedsRestart> {
    let live = new.live.load();
    let (new_nomad, new_consul, new_vault) = clients::connect(&live.servers, sources)?;

    let unapplied = NeedsRestart::among([
        ("dataDir", old.data_dir != new.data_dir),
        ("nodeName", old.node_name != new.node_name),
        ("traefikFile", old.traefik_file != new.traefik_file),
        ("caddyAdmin", old.caddy_admin != new.caddy_admin),
        ("metricsListen", old.metrics_listen != new.metrics_listen),
        ("whether there is a vault.address", vault.is_some() != new_vault.is_some()),
    ]);
    nomad.replace(&new_nomad);
    consul.replace(&new_consul);
    if let Some((old, new)) = vault.as_ref().zip(new_vault) {
        old.replace(&new);
    }
    old.live.store_shared(live);
    Ok(unapplied)
}

/// Reloads each server's credentials separately, after a full reload has failed. One bad file
/// must not let the other tokens and certificates expire.
fn rotate_credentials(config: &Config, (nomad, consul, vault): &Clients, sources: &mut Sources) {
    let live = config.live.load();
    if let Ok(new) = Nomad::new(&live.servers.nomad, sources) {
        nomad.replace(&new);
    }
    if let Ok(new) = Consul::new(&live.servers.consul, sources) {
        consul.replace(&new);
    }
    if let (Some(old), Ok(Some(new))) = (vault, Vault::if_configured(&live.servers.vault, sources))
    {
        old.replace(&new);
    }
    // Storing the same settings again wakes the controllers that react to new credentials.
    config.live.store_shared(live);
}
