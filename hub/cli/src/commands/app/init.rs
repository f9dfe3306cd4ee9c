//! `nomadpaas init`.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::num::NonZeroU16;
use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, ensure};
use clap::ValueEnum;
use nomadpaas_shared::api::TenantView;
use nomadpaas_shared::names::{AppName, Hostname};
use nomadpaas_shared::oam;
use serde_json::json;

use crate::args::{DEFAULT_FILE, TenantFlag};
use crate::commands::Options;
use crate::terminal;

const SAMPLE_IMAGE: &str = "busybox:1.37";

#[derive(clap::Args)]
pub struct Init {
    /// The app's name [default: the current folder's name]
    name: Option<AppName>,
    /// The type of the app's component
    #[arg(long = "type", value_name = "TYPE", default_value = "webservice")]
    kind: Kind,
    /// The container image [default: a sample that runs without changes]
    #[arg(long)]
    image: Option<String>,
    /// The port that a webservice listens on
    #[arg(long, default_value = "8080")]
    port: NonZeroU16,
    /// The host name at which visitors reach a webservice [default: the app's name under the
    /// tenant's domain]
    #[arg(long)]
    host: Option<Hostname>,
    #[command(flatten)]
    owner: TenantFlag,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "PATH", default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    /// A service that answers HTTP requests
    Webservice,
    /// A long-running process that serves no requests
    Worker,
    /// A job that runs once
    Task,
    /// A job that runs on a schedule
    CronTask,
}

impl Init {
    pub async fn run(mut self, options: &Options) -> Result<()> {
        let name = self.name.take().map_or_else(folder_name, Ok)?;
        if self.kind == Kind::Webservice && self.host.is_none() {
            self.host = self.default_host(options, &name).await.unwrap_or_else(|error| {
                terminal::warn(format_args!(
                    "cannot look up the tenant's domain, so the app gets no host; give --host \
                     to set one: {error:#}"
                ));
                None
            });
        }
        let document = self.document(&name);
        oam::parse(document.as_bytes())
            .map_err(|it| anyhow!("these options do not make a valid app: {it}"))?;
        if self.file.as_os_str() == "-" {
            return Ok(io::stdout().write_all(document.as_bytes())?);
        }

        let path = self.file.display().to_string();
        let file = if self.force { File::create(&self.file) } else { File::create_new(&self.file) };
        let exists = file.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists);
        ensure!(!exists, "{path} exists already; give --force to replace it");
        file.and_then(|mut file| file.write_all(document.as_bytes()))
            .with_context(|| format!("cannot write {path}"))?;
        let written = json!({"app": name, "file": path});
        options.format.done(&written, format_args!("wrote the app {name} to {path}"))?;
        let flag = if path == DEFAULT_FILE { String::new() } else { format!(" -f {path}") };
        terminal::hint("look it over, then run", format_args!("deploy{flag}"));
        Ok(())
    }

    /// `None` where there is no hub or no tenant to ask about.
    async fn default_host(&self, options: &Options, app: &AppName) -> Result<Option<Hostname>> {
        let context = options.context()?;
        let (Ok(tenant), true) = (self.owner.resolve(&context), context.has_credentials()) else {
            return Ok(None);
        };
        let view: TenantView = context.connect()?.get(format!("tenants/{tenant}")).read().await?;
        Ok(Some(format!("{app}.{}", view.tenant.domain).parse()?))
    }

    fn document(&self, name: &AppName) -> String {
        /// A container's first process ignores the signal to stop unless it handles it.
        const TRAP: &str = r#"trap "exit 0" TERM"#;

        let Self { port, .. } = self;
        let (component, kind, sample) = match self.kind {
            Kind::Webservice => {
                let page = format!("echo Hello from {name} >/tmp/index.html");
                (
                    "web",
                    "webservice",
                    format!("{TRAP}; {page}; httpd -f -v -p {port} -h /tmp & wait"),
                )
            }
            Kind::Worker => {
                ("worker", "worker", format!("{TRAP}; while true; do date; sleep 5; done"))
            }
            Kind::Task => ("task", "task", "echo done".into()),
            Kind::CronTask => ("nightly", "cron-task", "echo done".into()),
        };
        let (name, image) = (scalar(name.as_str()), self.image.as_deref().unwrap_or(SAMPLE_IMAGE));
        let mut yaml = format!(
            "\
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: {name}
spec:
  components:
    - name: {component}
      type: {kind}
      # targetClusters: [aws, gcp]   # without this, the hub picks a cluster
      properties:
        image: {}
",
            scalar(image)
        );
        if self.image.is_none() {
            let _ = writeln!(yaml, "        cmd: [sh, -c, '{sample}']");
        }
        yaml += "        cpu: 100m\n        memory: 128Mi\n        # env: {LOG_LEVEL: info}\n";
        yaml + &self.ending()
    }

    fn ending(&self) -> String {
        const SCALER: &str = "      traits:\n        - {type: scaler, properties: {replicas: 1}}\n";
        let Self { port, .. } = self;
        match self.kind {
            Kind::Webservice => {
                let (off, host) = match &self.host {
                    Some(host) => ("", host.as_str()),
                    None => ("# ", "HOST-IN-YOUR-DOMAIN"),
                };
                format!(
                    "        ports: [{{name: http, port: {port}}}]
        readinessProbe: {{httpGet: {{path: /, port: {port}}}, periodSeconds: 2}}
{SCALER}        {off}- {{type: ingress, properties: {{host: {host}}}}}\n"
                )
            }
            Kind::Worker => SCALER.into(),
            Kind::Task => String::new(),
            Kind::CronTask => "        schedule: 0 3 * * *\n        timeZone: UTC\n".into(),
        }
    }
}

/// Quoted where YAML would take it for something other than text.
fn scalar(text: &str) -> String {
    let yaml = serde_saphyr::to_string(&text).ok().filter(|it| it.trim_end() == text);
    yaml.map_or_else(|| json!(text).to_string(), |_| text.to_owned())
}

fn folder_name() -> Result<AppName> {
    let folder = std::env::current_dir()?;
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let parts = name.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
    let name = parts.collect::<Vec<_>>().join("-").parse().ok();
    name.context(
        "this folder's name is not a valid app name; give a name, as in `nomadpaas init shop`",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scaffold_is_an_app_with_no_warning() {
        for (name, image, host) in [
            ("shop", None, None),
            ("null", Some("registry.example:5000/shop:1.0"), Some("shop.acme.example")),
            ("1e3", Some("true"), None),
        ] {
            for &kind in Kind::value_variants() {
                let init = Init {
                    name: None,
                    kind,
                    image: image.map(String::from),
                    port: NonZeroU16::MAX,
                    host: host.map(|it| it.parse().unwrap()),
                    owner: TenantFlag { tenant: None },
                    file: PathBuf::new(),
                    force: false,
                };
                let document = init.document(&name.parse().unwrap());
                let manifest = &oam::parse(document.as_bytes()).expect(&document)[0];
                assert_eq!((manifest.app.name.as_str(), &manifest.warnings[..]), (name, &[][..]));
                let is_routed = !manifest.app.components[0].ingresses.is_empty();
                assert_eq!(is_routed, kind == Kind::Webservice && host.is_some(), "{document}");
            }
        }
    }
}
