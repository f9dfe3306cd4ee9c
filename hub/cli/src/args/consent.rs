//! Asking before something is destroyed.

use std::fmt::Display;

use anyhow::{Result, ensure};
use clap::builder::FalseyValueParser;

use crate::terminal::{self, Text, Tone, text};

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask first
    #[arg(short, long, env = "NOMADPAAS_YES", hide_env = true, value_parser = FalseyValueParser::new())]
    yes: bool,
}

impl Consent {
    pub fn is_given(&self) -> bool {
        self.yes
    }

    /// `deed` completes "This will ...".
    pub fn to(&self, deed: impl Display) -> Result<()> {
        let question = text!["Go ahead? ", Tone::Faint.on("[y/N]")];
        self.ask(deed, &question, |answer| ["y", "yes"].contains(&answer.to_lowercase().as_str()))
    }

    /// For the loss of data, which a `y` typed out of habit must not cause.
    pub fn by_name(&self, name: &str, deed: impl Display) -> Result<()> {
        let question = text!["Type ", Tone::Strong.on(name), " to go ahead:"];
        self.ask(deed, &question, |answer| answer == name)
    }

    fn ask(
        &self,
        deed: impl Display,
        question: &Text,
        agrees: impl Fn(&str) -> bool,
    ) -> Result<()> {
        if !self.yes {
            ensure!(terminal::is_attended(), "this would {deed}; give --yes to go ahead");
            terminal::note(Tone::Doubtful.on(format_args!("This will {deed}.")));
            ensure!(agrees(&terminal::ask(question)?), "not confirmed, so nothing was changed");
        }
        Ok(())
    }
}
