//! Asking before something is destroyed.

use std::fmt::Display;

use anyhow::{Result, ensure};
use clap::builder::FalseyValueParser;

use crate::terminal::{self, Text, Tone, text};

#[derive(clap::Args)]
pub struct Confirm {
    /// Do not ask for confirmation
    #[arg(short, long, env = "NOMADPAAS_YES", hide_env = true, value_parser = FalseyValueParser::new())]
    pub yes: bool,
}

impl Confirm {
    /// Asks yes or no, unless `--yes` was given. `action` completes "This will ...".
    pub fn ask(&self, action: impl Display) -> Result<()> {
        let question = text!["Go ahead? ", Tone::Dim.on("[y/N]")];
        self.prompt(action, &question, |answer| {
            ["y", "yes"].contains(&answer.to_lowercase().as_str())
        })
    }

    /// Has the user type `name`, so that a habitual `y` cannot destroy data.
    pub fn ask_name(&self, name: &str, action: impl Display) -> Result<()> {
        let question = text!["Type ", Tone::Bold.on(name), " to go ahead:"];
        self.prompt(action, &question, |answer| answer == name)
    }

    fn prompt(
        &self,
        action: impl Display,
        question: &Text,
        agrees: impl Fn(&str) -> bool,
    ) -> Result<()> {
        if !self.yes {
            ensure!(terminal::is_interactive(), "this would {action}; give --yes to go ahead");
            terminal::note(Tone::Warning.on(format_args!("This will {action}.")));
            ensure!(agrees(&terminal::ask(question)?), "not confirmed, so nothing was changed");
        }
        Ok(())
    }
}
