//! Reads claims for resources and the classes that admins define, and makes an app of the two.

mod claim;
mod class;
mod parameter;
mod placeholder;

pub use claim::ClaimFile;
pub use class::Class;

use super::diagnostic::{Age, Report};
use super::field::Field;
use super::object::Object;
use super::yaml::{self, Document};
use super::{Diagnostic, Diagnostics, Manifest};

pub const API_VERSION: &str = "nomadpaas/v1";

/// What a tenant's file may hold.
#[derive(Debug, Default)]
pub struct Contents {
    pub claims: Vec<ClaimFile>,
    pub apps: Vec<Manifest>,
}

/// Reads every Resource and every Application in a file. There is at least one of either.
pub fn parse(bytes: &[u8]) -> Result<Contents, Diagnostics> {
    let is_claim =
        |it: &Document| it.root.get("kind").and_then(|it| it.text()) == Some(claim::KIND);
    let (claims, others): (Vec<_>, Vec<_>) = yaml::load(bytes)?.into_iter().partition(is_claim);
    let (mut contents, mut all) = (Contents::default(), Diagnostics::default());
    let mut refuse = |Diagnostics { errors, warnings }| {
        all.errors.extend(errors);
        all.warnings.extend(warnings);
    };
    if claims.is_empty() || !others.is_empty() {
        contents.apps =
            super::applications(others, Age::New).map_err(&mut refuse).unwrap_or_default();
    }
    for document in claims {
        let apps = contents.apps.iter().map(|it| &it.app.name);
        let taken: Vec<_> = apps.chain(contents.claims.iter().map(|it| &it.name)).collect();
        let claim = ClaimFile::read(&document, &taken);
        contents.claims.extend(claim.map_err(&mut refuse));
    }
    all.errors.sort();
    if all.errors.is_empty() { Ok(contents) } else { Err(all) }
}

/// The one document of a file.
fn only(bytes: &[u8], kind: &str) -> Result<Document, Diagnostic> {
    let [document] = <[_; 1]>::try_from(yaml::load(bytes)?).map_err(|all: Vec<_>| {
        let count = all.len();
        Diagnostic::at_line(1, format!("expected one {kind}, found {count} documents"))
    })?;
    Ok(document)
}

/// Reads a document of `kind`, and gives its warnings too.
fn read<T>(
    document: &Document,
    kind: &str,
    body: impl FnOnce(&mut Object) -> Option<T>,
) -> Result<(T, Vec<Diagnostic>), Diagnostics> {
    let report = Report::default();
    let value = Field::new(&document.root, &report).object(|root| {
        root.skip(&["status"]);
        let is_meant = [("apiVersion", API_VERSION), ("kind", kind)].map(|(key, expected)| {
            let field = root.require(key);
            field.and_then(|it| it.choice(&[(expected, ())])).is_some()
        });
        root.skip(&["metadata", "spec"]);
        // The fields of another kind would only be misread.
        if is_meant[1] { body(root) } else { None }
    });
    let diagnostics = report.finish();
    match value.filter(|_| diagnostics.errors.is_empty()) {
        Some(value) => Ok((value, diagnostics.warnings)),
        None => Err(diagnostics),
    }
}

#[cfg(test)]
mod tests;
