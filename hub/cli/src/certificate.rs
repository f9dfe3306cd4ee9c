//! `nomadpaas certificate`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use nomadpaas_shared::certificate::api::{CertificateView, NewCertificate};
use nomadpaas_shared::certificate::{Pem, Summary};
use nomadpaas_shared::names::CertificateName;
use reqwest::{Method, RequestBuilder};

use crate::hub::Hub;
use crate::output;

#[derive(clap::Subcommand)]
pub enum Certificate {
    /// Upload or replace a certificate
    Put {
        #[command(flatten)]
        target: Target,
        /// A PEM file with the certificate and its intermediates
        #[arg(long, value_name = "FILE")]
        cert: PathBuf,
        /// A PEM file with the private key [default: the same file]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
    /// List a tenant's uploaded certificates
    List {
        /// The tenant's name or id
        #[arg(long, value_name = "NAME")]
        tenant: String,
    },
    /// Delete an uploaded certificate
    Delete(Target),
}

#[derive(clap::Args)]
pub struct Target {
    name: CertificateName,
    /// The tenant's name or id
    #[arg(long, value_name = "NAME")]
    tenant: String,
}

impl Target {
    fn request(&self, hub: &Hub, method: Method) -> RequestBuilder {
        hub.request(method, &["tenants", &self.tenant, "certificates", self.name.as_str()])
    }
}

impl Certificate {
    pub async fn run(self, hub: &Hub) -> anyhow::Result<()> {
        match self {
            Self::Put { target, cert, key } => {
                let key = key.as_deref().map(read).transpose()?;
                let new = NewCertificate { certificate: read(&cert)?, key };
                let CertificateView { name, summary, .. } =
                    hub.json(target.request(hub, Method::PUT).json(&new)).await?;
                let (hosts, expiry) = (hosts(&summary), summary.not_after);
                output::line(format_args!("the certificate {name} covers {hosts} until {expiry}"))?;
            }
            Self::List { tenant } => {
                let certificates = hub.list(&["tenants", &tenant, "certificates"], &[]).await?;
                let rows =
                    certificates.into_iter().map(|CertificateView { name, summary, .. }| {
                        let expiry = summary.not_after.to_string();
                        [name.to_string(), hosts(&summary), expiry, summary.issuer]
                    });
                output::table(["CERTIFICATE", "HOSTS", "EXPIRES", "ISSUER"], rows)?;
            }
            Self::Delete(target) => {
                hub.send(target.request(hub, Method::DELETE)).await?;
                output::line(format_args!("deleted the certificate {}", target.name))?;
            }
        }
        Ok(())
    }
}

/// The text around PEM blocks may be in any encoding.
fn read(path: &Path) -> anyhow::Result<Pem> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned().into())
}

fn hosts(summary: &Summary) -> String {
    summary.hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
