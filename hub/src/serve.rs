//! Starts the hub's parts, gives them new settings on a reload, and owns them until it stops.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_daemon::{NeedsRestart, Reloader, Sources, systemd};
use secrecy::SecretString;
use tokio::time::timeout;

use crate::api::auth::Authenticator;
use crate::api::{self, Middleware, Tls};
use crate::controllers::Controllers;
use crate::controllers::gitops::git;
use crate::controllers::webhooks::{self, Webhook};
use crate::link;
use crate::link::replicas::Membership;
use crate::model::Keys;
use crate::state::config::{Config, Setup};
use crate::state::data_dir::DataDir;
use crate::state::{Head, Hub, RevocationFile, State, fleet, master_key, metrics};

/// How long a stop waits for requests in flight, and then again for agents to disconnect.
const GRACE: Duration = Duration::from_secs(2);

/// Runs the hub until `stop` resolves.
pub async fn serve(setup: &Setup, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let mut reloader = Reloader::new()?;
    let config = setup.read(&mut reloader.sources)?;
    let data_dir = DataDir::open(&config.data_dir)?;
    let (state, keys) = open_state(&config, &data_dir).await?;
    let admin_key = data_dir.admin_key()?;
    let (authenticator, webhooks) = open(&config, &admin_key, &mut reloader.sources)?;
    let git_folder = std::path::absolute(&config.data_dir)?;
    git::sweep(&git_folder).context("cannot remove the leftovers of Git fetches")?;
    let (webhooks, retention) = (Snapshot::new(webhooks), Snapshot::new(config.api.clone()));
    let controllers = Controllers { webhooks, retention, git_folder };
    let tls = match config.tls.clone() {
        Some(files) => Some(Tls::load(files).await?),
        None => None,
    };

    let listener = TcpListener::bind(config.listen)
        .with_context(|| format!("cannot listen on TCP {}", config.listen))?;
    let (endpoint, _receiver) = link::bind(config.quic_listen, &keys, &state)?;
    let (http, quic) = (listener.local_addr()?, endpoint.local_addr()?);
    let advertise =
        if config.advertise.is_empty() { vec![quic.to_string()] } else { config.advertise.clone() };
    let scheme = if tls.is_some() { "https" } else { "http" };
    let status = format!("serving the API at {scheme}://{http} and agents at {quic}");
    tracing::info!("{status}");

    let (fleet, strategy) = (fleet::Fleet::default(), Snapshot::new(config.strategy));
    let gitops = Snapshot::new(config.gitops.clone());
    let hub = Arc::new(Hub { state, fleet, keys, gitops, advertise, strategy });
    let middleware = Middleware::new(Arc::clone(&hub), authenticator, config.api.clone());
    let revocations = RevocationFile::open(&hub, &config.data_dir).await?;
    let address = config.replica_address.clone().unwrap_or_else(|| quic.to_string());
    let membership =
        Membership::take(&hub, config.store.is_a_server().then_some(address), &admin_key).await;
    let membership =
        membership.with_context(|| format!("cannot join the replicas of {}", config.store))?;
    let api = async {
        membership.warm_up(&hub).await;
        systemd::ready(&status);
        let apply = |sources: &mut Sources| {
            reload(setup, &config, &admin_key, &middleware, &controllers, sources)
        };
        tokio::select! {
            stopped = api::serve(listener, tls, &middleware, stop, GRACE) => stopped,
            never = reloader.run(&status, apply) => match never {},
        }
    };
    let ended = tokio::select! {
        stopped = Box::pin(api) => stopped.context("the API failed"),
        () = link::serve(&hub, &endpoint) => Err(anyhow!("the UDP socket for agents failed")),
        fatal = Box::pin(membership.run(&hub, || controllers.run(&hub))) => Err(fatal),
        never = revocations.keep_current(&hub) => match never {},
        never = metrics::count_events(&hub.state) => match never {},
    };
    endpoint.close(0u32.into(), b"the hub is stopping");
    let _ =
        timeout(GRACE, async { tokio::join!(membership.leave(&hub), endpoint.wait_idle()) }).await;
    ended
}

async fn open_state(config: &Config, data_dir: &DataDir) -> anyhow::Result<(State, Keys)> {
    let cannot_open = || format!("cannot open {}", config.store);
    let store = config.store.open().await.with_context(cannot_open)?;
    let head = Head::read(&*store).await.with_context(cannot_open)?;
    let master = data_dir.master_key(head.is_none())?;
    let keys = Keys::derive(&master);
    let state = State::load(store, keys.authority.pin()).await.with_context(cannot_open)?;
    let state = master_key::follow(state, config, &master).await.with_context(cannot_open)?;
    Ok((state, keys))
}

/// Builds the authenticator and the webhooks, and notes their files so that an edit causes a
/// reload.
pub fn open(
    config: &Config,
    admin_key: &SecretString,
    sources: &mut Sources,
) -> anyhow::Result<(Authenticator, Vec<Webhook>)> {
    let of_provider = config.oidc.iter().filter_map(|it| it.ca_cert.as_ref());
    let of_webhooks =
        config.webhooks.iter().flat_map(|it| it.ca_cert.iter().chain([&it.secret_file]));
    of_provider.chain(of_webhooks).for_each(|path| sources.note(path));
    let authenticator = Authenticator::new(admin_key, config.oidc.clone())?;
    Ok((authenticator, webhooks::open(config.webhooks.clone())?))
}

/// Reads the settings again and applies them. `old` is what the hub was started with.
fn reload(
    setup: &Setup,
    old: &Config,
    admin_key: &SecretString,
    middleware: &Middleware,
    controllers: &Controllers,
    sources: &mut Sources,
) -> anyhow::Result<NeedsRestart> {
    let new = setup.read(sources)?;
    let (authenticator, webhooks) = open(&new, admin_key, sources)?;
    let unapplied = NeedsRestart::among([
        ("dataDir", old.data_dir != new.data_dir),
        ("listen", old.listen != new.listen),
        ("quicListen", old.quic_listen != new.quic_listen),
        ("advertise", old.advertise != new.advertise),
        ("replicaAddress", old.replica_address != new.replica_address),
        ("store", old.store_hash != new.store_hash),
        ("the paths in tlsCert and tlsKey", old.tls != new.tls),
        ("api.corsOrigins", old.api.cors_origins != new.api.cors_origins),
    ]);
    middleware.hub.strategy.store(new.strategy);
    middleware.hub.gitops.store(new.gitops);
    controllers.retention.store(new.api.clone());
    middleware.reconfigure(authenticator, new.api);
    // Replacing them cuts off a delivery in flight, which is then made again.
    let running = &controllers.webhooks;
    if !webhooks.iter().map(|it| it.made_from).eq(running.load().iter().map(|it| it.made_from)) {
        running.store(webhooks);
    }
    Ok(unapplied)
}
