//! A real Nomad validates the job of every application file at hand.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Api, Lab, NomadServer};
use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::oam;
use nomadpaas_shared::translate::{self, SecretStore, Target};
use serde_json::json;

/// The folder of third-party samples. A test that reads it is `#[ignore]`d, and the Makefile runs
/// it only when the variable is set.
pub fn folder() -> Result<PathBuf> {
    env::var_os("NOMADPAAS_CORPUS").map(PathBuf::from).context("NOMADPAAS_CORPUS is not set")
}

fn applications_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("list {}", folder.display()))? {
        paths.push(entry?.path());
    }
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    ensure!(!paths.is_empty(), "{} has no YAML files", folder.display());
    Ok(paths)
}

async fn validate(nomad: &Api, path: &Path, components: &[Component]) -> Result<()> {
    /// Nomad lists every fault of a job, so with this alone the rest of it is valid.
    const ONLY_LACKS_VAULT: &str =
        "1 error occurred:\n\t* Vault \"default\" not enabled but used in the job\n\n";

    let app = "acme/default/shop".parse()?;
    for secrets in [SecretStore::NomadVariables, SecretStore::Vault] {
        for component in components {
            let job = translate::job(&Target { secrets, ..Target::new(&app) }, component);
            let error = &nomad.post("/validate/job", &json!({"Job": job})).await?["Error"];
            let needs_vault = secrets == SecretStore::Vault && component.needs_secrets();
            let expected = if needs_vault { ONLY_LACKS_VAULT } else { "" };
            ensure!(error == expected, "{}, {}: {error}", path.display(), job.id);
        }
    }
    Ok(())
}

async fn nomad_with_namespace(lab: &Lab) -> Result<NomadServer> {
    let server = lab.nomad_server().await?;
    server.api.post("/namespace", &json!({"Name": "tenant-acme"})).await?;
    Ok(server)
}

#[test]
fn nomad_validates_every_golden_job_and_example() {
    lab::run(async |lab| {
        let nomad = nomad_with_namespace(lab).await?.api;
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        for folder in ["examples", "shared/tests/oam/golden"] {
            for path in applications_in(&root.join(folder))? {
                for manifest in oam::parse(&fs::read(&path)?)? {
                    validate(&nomad, &path, &manifest.app.components).await?;
                }
            }
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs NOMADPAAS_CORPUS"]
fn nomad_validates_every_job_of_the_public_files_that_are_read() {
    lab::run(async |lab| {
        let corpus = folder()?;
        let nomad = nomad_with_namespace(lab).await?.api;
        for folder in ["accept", "unknown-keys", "conditional"] {
            for path in applications_in(&corpus.join("oam").join(folder))? {
                let manifests = match oam::parse(&fs::read(&path)?) {
                    Err(_) if folder == "conditional" => continue,
                    outcome => outcome?,
                };
                for app in manifests.into_iter().map(|manifest| manifest.app) {
                    validate(&nomad, &path, &app.components).await?;
                    for variant in &app.delivery.variants {
                        validate(&nomad, &path, &variant.components).await?;
                    }
                }
            }
        }
        Ok(())
    });
}
