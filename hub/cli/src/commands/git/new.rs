//! `nomadpaas new`, which fills in the same skeletons as the templates for Backstage do.

use std::fs;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use nomadpaas_shared::names::{AppName, ClassName, EnvName};
use nomadpaas_shared::oam;
use serde_json::{Value, json};

use crate::commands::Options;
use crate::terminal::{self, Format};

macro_rules! skeleton {
    ($path:literal) => {
        include_str!(concat!("../../../../../packaging/backstage/skeleton/", $path))
    };
}

const WORKFLOW: [(&str, &str); 2] = [
    (".github/nomadpaas-plan.sh", skeleton!("ci/.github/nomadpaas-plan.sh")),
    (".github/workflows/nomadpaas-plan.yml", skeleton!("ci/.github/workflows/nomadpaas-plan.yml")),
];

#[derive(clap::Subcommand)]
pub enum New {
    /// Write a web service to apps/ENV/, and a workflow that plans pull requests
    Service {
        #[command(flatten)]
        place: Destination,
        /// The container image
        #[arg(long, default_value = "nginxinc/nginx-unprivileged:stable")]
        image: String,
        /// The port that the service listens on
        #[arg(long, default_value = "8080")]
        port: NonZeroU16,
    },
    /// Write a claim to resources/ENV/, and a workflow that plans pull requests
    Resource {
        #[command(flatten)]
        place: Destination,
        /// The resource's class; `nomadpaas class list` shows the choices
        #[arg(long, default_value = "postgresql")]
        class: ClassName,
    },
}

#[derive(clap::Args)]
pub struct Destination {
    /// The name of the service or the resource
    name: AppName,
    /// The environments to write it to, with commas between
    #[arg(short, long, value_name = "NAME", value_delimiter = ',', default_value = "default")]
    env: Vec<EnvName>,
    /// The repository's root
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    dir: PathBuf,
    /// Replace the files if they exist
    #[arg(long)]
    force: bool,
}

impl New {
    pub fn run(self, options: &Options) -> Result<()> {
        let written = self.write()?;
        options.format.show(&json!({"written": written}), |report| {
            for path in &written {
                report.wrap(Format::tick(), format_args!("wrote {path}"));
            }
        })?;
        terminal::hint(
            "commit and push; if the repository is not a source yet, run",
            "source add NAME URL",
        );
        Ok(())
    }

    /// Writes the files, and returns their paths. An existing CI workflow is never replaced.
    fn write(&self) -> Result<Vec<String>> {
        let (Destination { name, env, dir, force }, folder, document) = match self {
            Self::Service { place, image, port } => {
                let values =
                    [("name", json!(place.name)), ("image", json!(image)), ("port", json!(port))];
                (place, "apps", fill(skeleton!("service.yaml"), &values))
            }
            Self::Resource { place, class } => {
                let values = [("name", json!(place.name)), ("class", json!(class))];
                (place, "resources", fill(skeleton!("resource.yaml"), &values))
            }
        };
        oam::declarations(document.as_bytes())
            .map_err(|it| anyhow!("these options do not make a valid file: {it}"))?;

        let own = env.iter().map(|env| (format!("{folder}/{env}/{name}.yaml"), document.as_str()));
        let mut files: Vec<_> = own.collect();
        for (path, _) in files.iter().filter(|_| !force) {
            ensure!(!dir.join(path).exists(), "{path} exists already; give --force to replace it");
        }
        let missing = WORKFLOW.into_iter().filter(|(path, _)| !dir.join(path).exists());
        files.extend(missing.map(|(path, text)| (path.to_owned(), text)));
        files.into_iter().map(|(path, text)| save(&dir.join(&path), text).map(|()| path)).collect()
    }
}

/// Fills in the skeleton as Backstage's `dump` filter does: with JSON, which is also valid YAML.
fn fill(skeleton: &str, values: &[(&str, Value)]) -> String {
    values.iter().fold(skeleton.to_owned(), |text, (name, value)| {
        text.replace(&format!("${{{{ values.{name} | dump }}}}"), &value.to_string())
    })
}

fn save(path: &Path, text: &str) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    let saved = folder.and_then(|()| fs::write(path, text));
    saved.with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_there_stays_and_then_nothing_is_written() {
        let folder = tempfile::tempdir().unwrap();
        let write = |env: &[&str]| {
            let env = env.iter().map(|it| it.parse().unwrap()).collect();
            let place = Destination {
                name: "null".parse().unwrap(),
                env,
                dir: folder.path().into(),
                force: false,
            };
            New::Resource { place, class: "redis".parse().unwrap() }.write()
        };
        assert_eq!(write(&["dev"]).unwrap().len(), 1 + WORKFLOW.len());
        assert!(write(&["prod", "dev"]).unwrap_err().to_string().contains("--force"));
        assert_eq!(write(&["prod"]).unwrap(), ["resources/prod/null.yaml"]);
    }

    #[test]
    fn backstage_is_given_every_value_that_a_skeleton_uses() {
        let service = include_str!("../../../../../packaging/backstage/service.yaml");
        let resource = include_str!("../../../../../packaging/backstage/resource.yaml");
        for (template, skeleton) in
            [(service, skeleton!("service.yaml")), (resource, skeleton!("resource.yaml"))]
        {
            for name in skeleton.split("${{ values.").skip(1).filter_map(|it| it.split(' ').next())
            {
                let (asked, given) = (
                    format!("\n        {name}:\n"),
                    format!("{name}: ${{{{ parameters.{name} }}}}"),
                );
                assert!(template.contains(&asked) && template.contains(&given), "{name}");
            }
        }
    }
}
