//! One Application of a file, and what becomes of it in each environment.

use std::collections::BTreeMap;
use std::sync::Arc;

use secrecy::ExposeSecret;

use super::application::{self, Parsed};
use super::diagnostic::{Age, Report};
use super::field::Field;
use super::yaml::Node;
use super::{Diagnostic, Diagnostics, InlineSecrets, SourceMap};
use crate::model::app::Application;
use crate::names::{EnvName, SecretKey, SecretPath};

/// One parsed Application, without the per-environment policies that [`Self::in_env`] applies.
#[derive(derive_more::Debug, Clone)]
pub struct Manifest {
    pub app: Application,
    pub warnings: Vec<Diagnostic>,
    #[debug(skip)]
    pub origins: SourceMap,
    #[debug(skip)]
    pub secrets: InlineSecrets,
    #[debug(skip)]
    source: Arc<str>,
    #[debug(skip)]
    by_env: BTreeMap<EnvName, Manifest>,
}

impl Manifest {
    pub(super) fn new(parsed: Parsed, warnings: Vec<Diagnostic>, source: Arc<str>) -> Self {
        let Parsed { app, origins, secrets, .. } = parsed;
        Self { app, warnings, origins, secrets, source, by_env: BTreeMap::new() }
    }

    /// Reads the document again with the policies for `env`, and returns what is wrong with that.
    pub(super) fn read_in(&mut self, env: EnvName, root: &Node, age: Age) -> Vec<Diagnostic> {
        let report = Report::default();
        let parsed = application::read(Field::new(root, &report), Some(&env));
        let Diagnostics { mut errors, warnings } = report.finish_for(age);
        for error in &mut errors {
            error.detail = format!("in the environment {env}, {}", error.detail);
        }
        self.by_env
            .extend(parsed.map(|it| (env, Self::new(it, warnings, Arc::clone(&self.source)))));
        errors
    }

    pub fn in_env(&self, env: &EnvName) -> &Self {
        self.by_env.get(env).unwrap_or(self)
    }

    /// This document alone, in UTF-8, with each line at its number in the file. It still holds
    /// the inline secrets.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Whether both give the same app and secrets in every environment, however they are written.
    pub fn means(&self, other: &Self) -> bool {
        let is_same = |a: &Self, b: &Self| a.app == b.app && a.values().eq(b.values());
        let mut named = self.by_env.keys().chain(other.by_env.keys());
        is_same(self, other) && named.all(|env| is_same(self.in_env(env), other.in_env(env)))
    }

    /// Replaces every inline secret's value with `value`, which must be one line. The source gains
    /// `value` as a comment, so that it differs from every stored revision.
    #[must_use]
    pub fn with_inline_values(mut self, value: &str) -> Self {
        for old in self.secrets.values_mut().flat_map(|values| values.values_mut()) {
            *old = value.into();
        }
        self.source = format!("{}\n# {value}\n", self.source).into();
        let by_env = self.by_env.into_iter().map(|(env, it)| (env, it.with_inline_values(value)));
        self.by_env = by_env.collect();
        self
    }

    fn values(&self) -> impl Iterator<Item = (&SecretPath, &SecretKey, &str)> {
        self.secrets.iter().flat_map(|(path, values)| {
            values.iter().map(move |(key, value)| (path, key, value.expose_secret()))
        })
    }
}
