//! Takes new settings, tokens and TLS files into a running agent.

use std::convert::Infallible;

use nomadpaas_daemon::{Reloader, Sources, Unapplied};

use crate::Agent;
use crate::clients::{Consul, Nomad, Vault};
use crate::commands::config::Flags;

pub async fn follow(agent: &Agent, flags: &Flags, reloader: Reloader, status: &str) -> Infallible {
    let reload = |sources: &mut Sources| {
        let outcome = reload(agent, flags, sources);
        if outcome.is_err() {
            rotate_credentials(agent, sources);
        }
        let problem = outcome.as_ref().map_err(|it| format!("cannot reload its settings: {it:#}"));
        agent.board.outcome("config", problem);
        outcome
    };
    reloader.run(status, reload).await
}

fn reload(agent: &Agent, flags: &Flags, sources: &mut Sources) -> anyhow::Result<Unapplied> {
    let (old, new) = (&agent.config, flags.load(sources)?);
    let live = new.live.load();
    let (nomad, consul, vault) = crate::clients::connect(&live.servers, sources)?;

    let unapplied = Unapplied::among([
        ("dataDir", old.data_dir != new.data_dir),
        ("nodeName", old.node_name != new.node_name),
        ("traefikFile", old.traefik_file != new.traefik_file),
        ("caddyAdmin", old.caddy_admin != new.caddy_admin),
        ("metricsListen", old.metrics_listen != new.metrics_listen),
        ("whether there is a vault.address", agent.vault.is_some() != vault.is_some()),
    ]);
    agent.nomad.replace(&nomad);
    agent.consul.replace(&consul);
    if let Some((old, new)) = agent.vault.as_ref().zip(vault) {
        old.replace(&new);
    }
    old.live.store_shared(live);
    Ok(unapplied)
}

/// One bad file must not let the other tokens and certificates run out.
fn rotate_credentials(agent: &Agent, sources: &mut Sources) {
    let live = agent.config.live.load();
    let servers = &live.servers;
    if let Ok(nomad) = Nomad::new(&servers.nomad, sources) {
        agent.nomad.replace(&nomad);
    }
    if let Ok(consul) = Consul::new(&servers.consul, sources) {
        agent.consul.replace(&consul);
    }
    if let (Some(old), Ok(Some(new))) =
        (&agent.vault, Vault::if_configured(&servers.vault, sources))
    {
        old.replace(&new);
    }
    // Wakes whatever has to know of new credentials.
    agent.config.live.store_shared(live);
}
