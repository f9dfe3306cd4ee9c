//! `nomadpaas-agent setup`: trades an administrator's tokens for ones that are made for agents.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use nomadpaas_shared::names::ClusterName;
use secrecy::ExposeSecret;

use crate::clients::consul::Permission;
use crate::clients::{Clients, Vault};
use crate::commands::config::ConfigFile;
use crate::commands::diagnosis::Connections;
use crate::node::tokens::acl;
use crate::node::tokens::rights::Role;
use crate::store::data_dir;
use crate::writer::secrets;
use crate::writer::tenants::login;

const VAULT_TOKEN: &str = "VAULT_TOKEN=";

const EXAMPLES: &str = "\
Examples:
  # Write tokens/writer.env and tokens/reader.env
  NOMAD_TOKEN=... CONSUL_HTTP_TOKEN=... nomadpaas-agent setup --cluster aws --out tokens";

#[derive(Debug, clap::Args)]
#[command(after_long_help = EXAMPLES)]
pub struct Setup {
    /// The cluster's name, as given to `nomadpaas cluster create`
    #[arg(long, value_name = "NAME")]
    cluster: ClusterName,
    /// The directory for writer.env and reader.env, which hold the tokens for each role
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    file: ConfigFile,
}

impl Setup {
    pub async fn run(self) -> anyhow::Result<()> {
        let clients = self.file.clients()?;
        let connections = Connections::of(&clients);
        self.set_up(clients).await.map_err(|error| connections.explain(error))
    }

    async fn set_up(&self, (nomad, consul, vault): Clients) -> anyhow::Result<()> {
        ensure!(nomad.has_management_token().await?, "NOMAD_TOKEN must be a management token");
        let has_acls = consul.has_acls().await?;
        ensure!(
            !has_acls || consul.allows(&Permission::new("acl", "", "write")).await?,
            "CONSUL_HTTP_TOKEN must be a management token, or have acl = \"write\""
        );
        data_dir::create(&self.out)?;

        let mut out = io::stdout();
        if has_acls {
            for change in
                login::pending_changes(&nomad, &consul, &nomad.signing_keys().await?).await?
            {
                change.apply(&consul).await?;
            }
            writeln!(out, "Nomad's workloads can log in to Consul")?;
        } else {
            writeln!(out, "Consul has no ACLs, so it cannot keep tenants apart")?;
        }
        if let Some(vault) = &vault {
            secrets::rights::set_up(vault, &nomad).await?;
            writeln!(out, "Vault has its mounts and the writers' policy")?;
        }
        for role in [Role::Writer, Role::Reader] {
            let path = self.out.join(format!("{role}.env"));
            let mut lines = Vec::new();
            let name = acl::name(&self.cluster, role);
            let token = acl::nomad(&nomad, &self.cluster, role, &name).await?;
            lines.extend(token.map(|token| format!("NOMAD_TOKEN={token}\n")));
            if has_acls {
                let token = acl::consul(&consul, &self.cluster, role, &name).await?;
                lines.push(format!("CONSUL_HTTP_TOKEN={token}\n"));
            }
            if role == Role::Writer
                && let Some(token) = vault_token(vault.as_ref(), &path).await?
            {
                lines.push(format!("{VAULT_TOKEN}{token}\n"));
            }
            save(&path, &lines.concat())?;
            writeln!(out, "{} holds the tokens for a {role}", path.display())?;
        }
        Ok(())
    }
}

/// Vault never shows a token twice, so the one in the file at `path` is kept unless it has ended.
async fn vault_token(vault: Option<&Vault>, path: &Path) -> anyhow::Result<Option<String>> {
    let text = data_dir::read_text(path)?.unwrap_or_default();
    let old = text.lines().find_map(|line| line.strip_prefix(VAULT_TOKEN)).map(str::to_owned);
    let Some(vault) = vault else { return Ok(old) };
    if let Some(token) = old
        && vault.is_token_valid(&token).await?
    {
        return Ok(Some(token));
    }
    Ok(Some(secrets::rights::mint(vault).await?.expose_secret().to_owned()))
}

/// Saves tokens. A replaced file keeps its mode, so an existing one is made private first.
fn save(path: &Path, text: &str) -> anyhow::Result<()> {
    let old = data_dir::read(path)?;
    if old.is_some() {
        fs::set_permissions(path, Permissions::from_mode(0o600)).with_context(|| {
            format!("cannot make {} readable by its owner only", path.display())
        })?;
    }
    if old.as_deref() != Some(text.as_bytes()) {
        data_dir::write(path, text.as_bytes())?;
    }
    Ok(())
}
