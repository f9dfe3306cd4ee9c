//! The commands that set up the command line itself.

mod context;
mod login;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap_complete::Shell;
use serde_json::json;

use super::{Options, tree};

#[derive(clap::Subcommand)]
pub enum Setup {
    /// Sign in to a hub with an API key or an OIDC token
    ///
    /// The command asks for the key, or reads it from standard input. It saves the hub's address
    /// and the key as a context, which later commands use. A new hub's first key is in admin.key,
    /// in its data directory.
    #[command(after_help = login::EXAMPLES)]
    Login(login::Login),
    /// Sign out, by removing the saved key or token
    Logout,
    /// Show your name and roles on the hub
    Whoami,
    /// Switch between hubs, and choose a tenant to work in
    ///
    /// A context is a saved hub address with its key, and a default tenant and environment.
    #[command(subcommand, alias = "contexts")]
    Context(context::Command),
    /// Print a shell completion script
    Completions {
        /// The shell to write it for
        shell: Shell,
    },
    /// Write a man page for each command
    Man {
        /// The folder to write them to, such as ~/.local/share/man/man1
        folder: PathBuf,
    },
}

impl Setup {
    pub async fn run(self, options: &Options) -> Result<()> {
        match self {
            Self::Login(command) => command.run(options).await,
            Self::Logout => context::logout(options),
            Self::Whoami => login::whoami(&options.connect()?).await,
            Self::Context(command) => command.run(options),
            Self::Completions { shell } => {
                // The generator would panic at a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut tree(), "nomadpaas", &mut script);
                Ok(io::stdout().write_all(&script)?)
            }
            Self::Man { folder } => {
                let name = folder.display().to_string();
                write_man_pages(&folder).with_context(|| format!("cannot write to {name}"))?;
                let message = format!("wrote the man pages to {name}");
                options.format.done(&json!({"folder": name}), message)
            }
        }
    }
}

fn write_man_pages(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    clap_mangen::generate_to(tree(), folder)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_nested_command_has_a_man_page_with_its_flags() {
        let folder = tempfile::tempdir().unwrap();
        super::write_man_pages(folder.path()).unwrap();
        let page = std::fs::read_to_string(folder.path().join("nomadpaas-cluster-drain.1"));
        assert!(page.unwrap().contains(r"\-\-wait"));
    }
}
