//! Checks the settings without starting the hub.

use nomadpaas_daemon::Sources;
use secrecy::SecretString;

use crate::api::Tls;
use crate::serve::open;
use crate::state::config::Setup;

/// Reads everything that `serve` would, except the data directory and the store.
pub async fn check_config(setup: &Setup) -> anyhow::Result<String> {
    let (config, has_data_dir) = setup.read_for_check()?;
    open(&config, &SecretString::default(), &mut Sources::default())?;
    if let Some(files) = config.tls {
        Tls::load(files).await?;
    }
    let caveat = if has_data_dir { "" } else { ", given a --data-dir" };
    Ok(format!("The settings are valid{caveat}"))
}
