//! The commands, in the groups in which the help lists them.
//!
//! Each group is a clap enum in a folder of its own, and each command has a `run` method. Start at
//! `app/deploy.rs`. This module may use every other. After adding one, run `make reference`.

mod app;
mod events;
mod fleet;
mod git;
mod setup;
mod tenancy;

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use clap::builder::Styles;
use clap::{CommandFactory, Subcommand};

use crate::contexts::Context;
use crate::hub::Hub;
use crate::terminal::Format;

const HEADING: Style = Style::new().bold();
const LITERAL: Style = AnsiColor::Cyan.on_default();

/// Deploy OAM apps to a fleet of Nomad clusters
#[derive(clap::Parser)]
#[command(
    name = "nomadpaas",
    version,
    max_term_width = 100,
    styles = Styles::styled().header(HEADING).usage(HEADING).literal(LITERAL),
    after_help = "New here? Run `nomadpaas login ADDRESS`, `nomadpaas init` and `nomadpaas deploy`.\n\
                  Scripts can set NOMADPAAS_ADDR and NOMADPAAS_TOKEN instead of logging in."
)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options", next_display_order = 900)]
pub struct Options {
    /// The saved context to use [default: the current one]
    #[arg(long, global = true, value_name = "NAME", env = "NOMADPAAS_CONTEXT", hide_env = true)]
    context: Option<String>,
    /// The output format
    #[arg(
        short = 'o',
        long = "output",
        global = true,
        value_name = "FORMAT",
        default_value = "text"
    )]
    format: Format,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Ship(app::Ship),
    #[command(flatten)]
    Inspect(app::Inspect),
    #[command(flatten)]
    Operate(app::Operate),
    #[command(flatten)]
    Git(git::Git),
    #[command(flatten)]
    Tenancy(tenancy::Tenancy),
    #[command(flatten)]
    Fleet(fleet::Fleet),
    #[command(flatten)]
    Setup(setup::Setup),
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        let Self { command, options } = self;
        match command {
            Command::Ship(command) => command.run(&options).await,
            Command::Inspect(command) => command.run(&options.connect()?).await,
            Command::Operate(command) => command.run(&options.connect()?).await,
            Command::Git(command) => command.run(&options).await,
            Command::Tenancy(command) => command.run(&options.connect()?).await,
            Command::Fleet(command) => command.run(&options.connect()?).await,
            Command::Setup(command) => command.run(&options).await,
        }
    }
}

/// What a command that talks to the hub works with.
pub struct Cli {
    hub: Hub,
    context: Context,
    out: Format,
}

impl Options {
    fn context_name(&self) -> Option<&str> {
        self.context.as_deref().filter(|name| !name.is_empty())
    }

    fn context(&self) -> Result<Context> {
        Context::choose(self.context_name())
    }

    fn connect(&self) -> Result<Cli> {
        let context = self.context()?;
        Ok(Cli { hub: context.connect()?, context, out: self.format })
    }
}

/// The command line, with a help text that groups the commands. clap would list them all as one.
pub fn tree() -> clap::Command {
    let groups = [
        group::<app::Ship>("Deploy"),
        group::<app::Inspect>("Inspect"),
        group::<app::Operate>("Operate"),
        group::<git::Git>("From Git"),
        group::<tenancy::Tenancy>("Tenants"),
        group::<fleet::Fleet>("Fleet"),
        group::<setup::Setup>("Set up"),
    ];
    let options = format!("{HEADING}Options:{HEADING:#}\n{{options}}{{after-help}}");
    let groups = groups.concat();
    Arguments::command()
        .help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}{options}"))
}

fn group<Commands: Subcommand>(heading: &str) -> String {
    let mut list = format!("{HEADING}{heading}:{HEADING:#}\n");
    for command in Commands::augment_subcommands(clap::Command::new("")).get_subcommands() {
        let (name, about) = (command.get_name(), command.get_about().cloned().unwrap_or_default());
        let _ = writeln!(list, "  {LITERAL}{name:<14}{LITERAL:#}{about}");
    }
    list + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn walk(command: &clap::Command, path: &str, visit: &mut impl FnMut(&clap::Command, &str)) {
        for inner in command.get_subcommands().filter(|it| it.get_name() != "help") {
            let path = format!("{path} {}", inner.get_name());
            visit(inner, &path);
            walk(inner, &path, visit);
        }
    }

    #[test]
    fn every_command_and_argument_is_sound_and_explained() {
        tree().debug_assert();
        walk(&tree(), "nomadpaas", &mut |command, path| {
            assert!(command.get_about().is_some(), "{path}");
            for argument in command.get_arguments() {
                assert!(argument.get_help().is_some(), "{path} {}", argument.get_id());
            }
        });
    }

    #[test]
    fn the_first_help_lists_every_command_within_80_columns() {
        let help = tree().term_width(80).render_help().to_string();
        for command in tree().get_subcommands() {
            assert!(help.contains(&format!("\n  {} ", command.get_name())), "{help}");
        }
        assert!(help.lines().all(|line| line.len() <= 80), "{help}");
    }
}
