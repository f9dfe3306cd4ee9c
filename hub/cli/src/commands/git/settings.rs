//! The flags that `source add` and `source update` share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use nomadpaas_shared::api::source::{Credential, SourcePatch};

use crate::input;

#[derive(clap::Args)]
pub struct Settings {
    /// The branch to follow [default: the repository's own]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// The folder to read [default: the repository's root]
    #[arg(long, value_name = "FOLDER")]
    path: Option<String>,
    /// How often to look for a new commit [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    interval: Option<Duration>,
    /// Delete what is no longer in Git; --prune=false stops that
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    prune: Option<bool>,
    /// For HTTPS, the name that goes with the password [default: git]
    #[arg(long, value_name = "NAME", requires = "password_file")]
    username: Option<String>,
    /// For HTTPS, a file with a password or an access token; - for standard input
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// For HTTPS, a PEM file of the CA that signed the server's certificate
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// For SSH, a file with a private key that has no passphrase
    #[arg(long, value_name = "FILE", conflicts_with = "password_file")]
    ssh_key: Option<PathBuf>,
    /// For SSH, a file with the server's public keys, as ssh-keyscan prints them
    #[arg(long, value_name = "FILE")]
    host_keys: Option<PathBuf>,
}

impl Settings {
    pub fn read(self) -> Result<SourcePatch> {
        let file = |path: Option<PathBuf>| path.as_deref().map(input::read_file).transpose();
        let (password, ssh_key) = (file(self.password_file)?, file(self.ssh_key)?);
        let credential = Credential { username: self.username, password, ssh_key };
        Ok(SourcePatch {
            branch: self.branch,
            path: self.path,
            interval: self.interval,
            prune: self.prune,
            credential: Some(credential).filter(|it| *it != Credential::default()),
            host_keys: file(self.host_keys)?,
            ca_cert: file(self.ca_cert)?,
            ..SourcePatch::default()
        })
    }
}
