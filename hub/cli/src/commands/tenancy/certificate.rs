//! `nomadpaas certificate`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use nomadpaas_shared::certificate::Pem;
use nomadpaas_shared::certificate::api::{CertificateView, NewCertificate};
use nomadpaas_shared::names::CertificateName;
use reqwest::Method;
use serde_json::json;

use crate::args::{Confirm, TenantFlag};
use crate::commands::Cli;
use crate::input;
use crate::terminal::{Tone, cells, human, text};

#[derive(clap::Subcommand)]
pub enum Certificate {
    /// List a tenant's uploaded certificates
    #[command(visible_alias = "ls")]
    List(TenantFlag),
    /// Show what a certificate covers, and until when
    Show(Target),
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
        /// Make the change even if it leaves an app's host with no uploaded certificate
        #[arg(long)]
        force: bool,
    },
    /// Delete an uploaded certificate
    Delete {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        confirm: Confirm,
        /// Make the change even if it leaves an app's host with no uploaded certificate
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// The certificate's name
    name: CertificateName,
    #[command(flatten)]
    owner: TenantFlag,
}

impl Certificate {
    pub async fn run(self, Cli { hub, context, out }: &Cli) -> Result<()> {
        let route = |Target { name, owner }: &Target| {
            owner.resolve(context).map(|tenant| format!("tenants/{tenant}/certificates/{name}"))
        };
        match self {
            Self::List(owner) => {
                let tenant = owner.resolve(context)?;
                let all = hub.get(format!("tenants/{tenant}/certificates")).list().await?;
                let if_none = format!("{tenant} has uploaded no certificate");
                let header = ["CERTIFICATE", "EXPIRES", "ISSUER", "HOSTS"];
                out.list(&all, if_none, header, |CertificateView { name, summary: it, .. }| {
                    cells![name, human::expiry(it.not_after), &it.issuer, human::list(&it.hosts)]
                })
            }
            Self::Show(target) => {
                let view: CertificateView = hub.get(route(&target)?).read().await?;
                out.show(&view, |report| {
                    report.line(Tone::Bold.on(format_args!("{}/{}", view.tenant, view.name)));
                    report.fields([
                        ("Hosts", human::list(&view.summary.hosts).into()),
                        ("Issuer", text![&view.summary.issuer]),
                        ("Expires", human::expiry(view.summary.not_after)),
                        ("Uploaded", human::age(view.updated_at).into()),
                    ]);
                })
            }
            Self::Put { target, cert, key, force } => {
                let read = |path: &Path| input::read_file(path).map(Pem::from);
                let key = key.as_deref().map(read).transpose()?;
                let new = NewCertificate { certificate: read(&cert)?, key };
                let call = hub.call(Method::PUT, route(&target)?).force(force);
                let view: CertificateView = call.json(&new).read().await?;
                let CertificateView { name, summary, .. } = &view;
                let (hosts, end) =
                    (human::list(&summary.hosts), human::date_time(summary.not_after));
                out.done(&view, format_args!("the certificate {name} covers {hosts} until {end}"))
            }
            Self::Delete { target, confirm, force } => {
                let (route, name) = (route(&target)?, target.name);
                confirm.ask(format_args!("delete the certificate {name} and its key"))?;
                hub.delete(route).force(force).send().await?;
                out.done(&json!({"deleted": name}), format_args!("deleted the certificate {name}"))
            }
        }
    }
}
