//! `nomadpaas deploy`.

use anyhow::Result;
use nomadpaas_shared::api::Deployment;
use nomadpaas_shared::oam::Diagnostic;
use reqwest::{Method, StatusCode};

use super::outcome;
use crate::args::{Document, EnvFlags, PastGit, Scope, Source, Waiting};
use crate::commands::Cli;
use crate::hub::Refused;

pub const EXAMPLES: &str = "\
Examples:
  nomadpaas deploy
  nomadpaas deploy -f apps/ --tenant acme --env staging --wait
  envsubst <shop.yaml | nomadpaas deploy -f - --wait";

#[derive(clap::Args)]
pub struct Deploy {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    flags: EnvFlags,
    #[command(flatten)]
    past_git: PastGit,
    #[command(flatten)]
    waiting: Waiting,
}

impl Deploy {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let documents = self.source.read()?;
        let scope = self.flags.resolve(&cli.context)?;
        // The hub takes one app at a time, so the later ones are tried before the first is deployed.
        // A conflict proves nothing yet: an earlier app may be about to give way.
        for document in documents.iter().skip(1) {
            match submit(cli, &scope, document, None).await {
                Err(error) if !Refused::is(&error, StatusCode::CONFLICT) => {
                    return Err(explain(document, error));
                }
                _ => {}
            }
        }
        let mut deployments = Vec::new();
        let done = self.deploy(cli, &scope, &documents, &mut deployments).await;
        cli.out.show(&deployments, |_| {})?;
        done
    }

    /// `deployments` says how far it came, even if it fails.
    async fn deploy(
        &self,
        cli: &Cli,
        scope: &Scope,
        documents: &[Document],
        deployments: &mut Vec<Deployment>,
    ) -> Result<()> {
        for document in documents {
            let deployment = submit_and_warn(cli, scope, document, Some(&self.past_git)).await?;
            outcome::announce(cli, &deployment.app.name, &deployment)?;
            deployments.push(deployment);
        }
        if let Some(deadline) = self.waiting.deadline() {
            for Deployment { app, .. } in deployments {
                outcome::follow(cli, app, deadline).await?;
            }
        }
        Ok(())
    }
}

/// What the hub has to say of the document is shown with its place in the file. Unless it is
/// `for_real`, this is a dry run.
pub async fn submit_and_warn(
    cli: &Cli,
    scope: &Scope,
    document: &Document,
    for_real: Option<&PastGit>,
) -> Result<Deployment> {
    let submitted = submit(cli, scope, document, for_real).await;
    let deployment = submitted.map_err(|error| explain(document, error))?;
    let warnings = deployment.warnings.iter().cloned().map(Diagnostic::from);
    let unseen: Vec<_> = warnings.filter(|it| !document.warnings.contains(it)).collect();
    document.file.warn(&unseen);
    Ok(deployment)
}

async fn submit(
    cli: &Cli,
    scope: &Scope,
    document: &Document,
    for_real: Option<&PastGit>,
) -> Result<Deployment> {
    let route = if document.app.is_some() { "apps" } else { "resources" };
    let call = scope.call(&cli.hub, Method::POST, route);
    let call = match for_real {
        Some(past_git) => past_git.on(call),
        None => call.query("dryRun", true),
    };
    call.yaml(&document.source).read().await
}

fn explain(document: &Document, error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(Refused(problem)) if problem.errors.iter().any(|note| !note.pointer.is_empty()) => {
            let errors = problem.errors.iter().cloned().map(Diagnostic::from);
            document.file.refuse(&errors.collect::<Vec<_>>())
        }
        _ => error,
    }
}
