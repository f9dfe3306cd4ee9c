//! The `completions` and `man` subcommands of the hub and the agent.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

/// The man section for daemons. In section 1, `nomadpaas-agent` is the CLI's `nomadpaas agent`.
const SECTION: &str = "8";

#[derive(clap::Subcommand)]
pub enum Manual {
    /// Print the script that completes commands in a shell
    Completions {
        /// The shell to write it for
        shell: Shell,
    },
    /// Write a man page for each command
    Man {
        /// The folder to write them to, such as /usr/local/share/man/man8
        folder: PathBuf,
    },
}

impl Manual {
    /// Writes the completions or the man pages of the program whose arguments are `A`.
    pub fn write<A: CommandFactory>(self) -> anyhow::Result<()> {
        let mut program = A::command();
        match self {
            Self::Completions { shell } => {
                // The generator would panic at a closed pipe.
                let (name, mut script) = (program.get_name().to_owned(), Vec::new());
                clap_complete::generate(shell, &mut program, &name, &mut script);
                // For Bash the generator spells a hyphen in the program's name in two ways, which
                // breaks the completion of flags.
                let [wrong, right] = ["__subcmd__", "__"].map(|hyphen| name.replace('-', hyphen));
                let script = String::from_utf8(script)?.replace(&wrong, &right);
                Ok(io::stdout().write_all(script.as_bytes())?)
            }
            Self::Man { folder } => {
                let mut program = program.disable_help_subcommand(true);
                program.build();
                fs::create_dir_all(&folder)
                    .and_then(|()| write_pages(&program, &folder))
                    .with_context(|| format!("cannot write to {}", folder.display()))
            }
        }
    }
}

fn write_pages(command: &Command, folder: &Path) -> io::Result<()> {
    Man::new(command.clone()).section(SECTION).generate_to(folder)?;
    let mut shown = command.get_subcommands().filter(|it| !it.is_hide_set());
    shown.try_for_each(|it| write_pages(it, folder))
}
