//! Public KubeVela files, from the folder that `NOMADPAAS_CORPUS` names.
//! `make check` and `make test` run these tests when it is set, and otherwise show them as skipped.

use std::path::Path;
use std::{env, fs};

use nomadpaas_shared::oam::{self, Diagnostics, Manifest};

fn each_file(folder: &str, is_right: impl Fn(&str, &Result<Vec<Manifest>, Diagnostics>) -> bool) {
    let corpus = env::var_os("NOMADPAAS_CORPUS").expect("NOMADPAAS_CORPUS names the corpus");
    let entries = fs::read_dir(Path::new(&corpus).join("oam").join(folder)).unwrap();
    let paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty(), "oam/{folder} is empty");
    let wrong = paths.iter().filter_map(|path| {
        let text = fs::read_to_string(path).unwrap();
        let outcome = oam::parse(text.as_bytes());
        (!is_right(&text, &outcome)).then(|| format!("{}: {outcome:?}", path.display()))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

fn has_unknown_key(manifests: &[Manifest]) -> bool {
    let mut warnings = manifests.iter().flat_map(|manifest| &manifest.warnings);
    warnings.any(|warning| warning.detail.contains("is not a known key"))
}

#[test]
#[ignore = "needs NOMADPAAS_CORPUS"]
fn portable_files_are_read_with_every_key_known() {
    each_file("accept", |_, outcome| outcome.as_ref().is_ok_and(|all| !has_unknown_key(all)));
}

#[test]
#[ignore = "needs NOMADPAAS_CORPUS"]
fn conditional_files_are_read_or_told_what_to_write_instead() {
    each_file("conditional", |_, outcome| match outcome {
        Ok(manifests) => !has_unknown_key(manifests),
        Err(found) => found.errors.iter().all(|it| it.detail.contains("has no meaning on Nomad; ")),
    });
}

#[test]
#[ignore = "needs NOMADPAAS_CORPUS"]
fn harmless_unknown_keys_are_named_in_a_warning() {
    each_file("unknown-keys", |_, outcome| outcome.as_ref().is_ok_and(|all| has_unknown_key(all)));
}

#[test]
#[ignore = "needs NOMADPAAS_CORPUS"]
fn broken_and_kubernetes_only_files_are_refused_with_a_line() {
    each_file("reject", |text, outcome| {
        let Err(found) = outcome else { return false };
        let is_named = |kind| {
            !text.contains(&format!("type: {kind}"))
                || found.to_string().contains(&format!("\"{kind}\" is a Kubernetes-only"))
        };
        found.errors.iter().all(|error| error.location.line.is_some())
            && ["helm", "kustomize", "k8s-objects"].into_iter().all(is_named)
    });
}
