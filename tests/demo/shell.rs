//! The folder that the tutorials are followed in, and the script that sets up a shell for them.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nomadpaas_lab::{Lab, programs};

/// The user's own settings that would send a command somewhere other than the demo.
const UNSET: &str = "NOMADPAAS_CONTEXT NOMADPAAS_ENV NOMADPAAS_CACERT NOMAD_REGION";

pub struct Shell {
    folder: PathBuf,
}

impl Shell {
    /// Makes the folder, with the example as `app.yaml`. Only this user may open it, since it holds
    /// the admin's key.
    pub fn create(lab: &Lab, example: &str) -> Result<Self> {
        let folder = lab.dir().join("demo");
        DirBuilder::new().mode(0o700).create(&folder)?;
        fs::write(folder.join("app.yaml"), example)?;
        fs::create_dir(folder.join(".bin"))?;
        for program in ["nomadpaas", "nomad"] {
            symlink(programs::find(program)?, folder.join(".bin").join(program))?;
        }
        Ok(Self { folder })
    }

    /// Where the `demo` command sends its arguments.
    pub fn socket(&self) -> PathBuf {
        self.folder.join(".control")
    }

    /// Writes the script, which exports `variables`. Returns the command that loads it.
    pub fn write_script(&self, variables: &[(String, String)]) -> Result<String> {
        let (folder, socket) = (quoted(&self.folder)?, quoted(&self.socket())?);
        let mut lines = vec![
            format!("unset {UNSET}"),
            format!("export PATH={folder}/.bin:\"$PATH\""),
            format!(
                "demo() {{ printf '%s\\0' \"$@\" | \
                 curl -s --fail-with-body --unix-socket {socket} --data-binary @- http://localhost/; }}"
            ),
            format!("cd {folder}"),
        ];
        for (name, value) in variables {
            lines.push(format!("export {name}={}", shlex::try_quote(value)?));
        }
        let script = self.folder.join("env");
        fs::write(&script, lines.join("\n") + "\n")?;
        Ok(format!(". {}", quoted(&script)?))
    }
}

fn quoted(path: &Path) -> Result<String> {
    let text = path.to_str().with_context(|| format!("{} is not UTF-8", path.display()))?;
    Ok(shlex::try_quote(text)?.into_owned())
}
