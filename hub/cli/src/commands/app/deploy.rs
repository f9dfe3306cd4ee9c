//! `nomadpaas deploy`.

use anyhow::Result;
use nomadpaas_shared::api::{Deployment, Deployments, Documents, FieldNote};
use nomadpaas_shared::oam::Diagnostic;
use reqwest::Method;

use super::outcome;
use crate::args::{Document, EnvFlags, Source, WaitFlags};
use crate::commands::Cli;
use crate::hub::{ApiError, Call};

pub const EXAMPLES: &str = "\
Examples:
  nomadpaas deploy
  nomadpaas deploy -f apps/ --tenant acme --env staging --wait
  envsubst <shop.yaml | nomadpaas deploy -f - --wait";

#[derive(clap::Args)]
pub struct Deploy {
    #[command(flatten)]
    request: Request,
    #[command(flatten)]
    wait: WaitFlags,
}

// The flags that `deploy` and `plan` share.
#[derive(clap::Args)]
pub struct Request {
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub flags: EnvFlags,
    /// Deploy even if a Git source owns the app, or the deploy would replace data with an empty
    /// volume, take another app's requests or remove a secret that another app reads
    #[arg(long)]
    pub force: bool,
}

impl Deploy {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let documents = self.request.source.read()?;
        let scope = self.request.flags.resolve(&cli.context)?;
        // Each app's last status is printed even after an error.
        let mut deployments = Vec::new();
        let deploy = async {
            let post = |route| scope.call(&cli.hub, Method::POST, route).force(self.request.force);
            deployments = submit(&documents, post).await?;
            for deployment in &deployments {
                outcome::announce(cli, &deployment.app.name, deployment)?;
            }
            let deadline = self.wait.deadline();
            for Deployment { app, .. } in &mut deployments {
                outcome::follow(cli, app, deadline).await?;
            }
            Ok(())
        };
        let done = deploy.await;
        cli.out.show(&deployments, |_| {})?;
        done
    }
}

/// Has the hub deploy or plan all of `documents`, or none. `post` starts the request to a route. The
/// hub's errors and warnings are printed with their file and line.
pub async fn submit<'a>(
    documents: &[Document],
    post: impl Fn(&'static str) -> Call<'a>,
) -> Result<Vec<Deployment>> {
    let answer: Result<Vec<Deployment>> = if let [only] = documents {
        let route = if only.app.is_some() { "apps" } else { "resources" };
        post(route).yaml(&only.source).read().await.map(|deployment| vec![deployment])
    } else {
        let body = Documents { documents: documents.iter().map(|it| it.source.clone()).collect() };
        post("deployments").json(&body).read().await.map(|all: Deployments| all.deployments)
    };
    let deployments = answer.map_err(|error| explain(documents, error))?;
    for (document, deployment) in documents.iter().zip(&deployments) {
        let warnings = deployment.warnings.iter().cloned().map(Diagnostic::from);
        let unseen: Vec<_> = warnings.filter(|it| !document.warnings.contains(it)).collect();
        document.file.warn(&unseen);
    }
    Ok(deployments)
}

fn explain(documents: &[Document], error: anyhow::Error) -> anyhow::Error {
    let Some(ApiError(problem)) = error.downcast_ref() else { return error };
    let mut errors = problem.errors.clone();
    let document = match documents {
        [only] => errors.iter().any(|note| !note.pointer.is_empty()).then_some(only),
        _ => take_index(&mut errors).and_then(|index| documents.get(index)),
    };
    let errors: Vec<_> = errors.into_iter().map(Diagnostic::from).collect();
    document.map_or(error, |document| document.file.refuse(&errors))
}

/// Takes `/documents/N` off the front of each pointer, and returns N. The hub stops at the first
/// document that it refuses, so all the notes have the same.
fn take_index(notes: &mut [FieldNote]) -> Option<usize> {
    let mut index = None;
    for note in notes {
        let rest = note.pointer.strip_prefix("/documents/")?;
        let (number, pointer) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        index = number.parse().ok();
        note.pointer = pointer.to_owned();
    }
    index
}
