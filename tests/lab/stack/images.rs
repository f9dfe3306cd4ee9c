//! Images made from the machine's own programs. They are large, so a node has one only on request.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::programs::{self, Finished};

/// A locally built substitute for a public image that a resource class uses. It gets that image's
/// name.
#[derive(Debug, Clone, Copy)]
pub enum StandIn {
    /// With `psql`. It takes the public image's `POSTGRES_` variables and `PGDATA`.
    Postgresql,
    Redis,
    Opentofu,
}

impl StandIn {
    pub fn image(self) -> &'static str {
        match self {
            Self::Postgresql => "postgres:18",
            Self::Redis => "redis:8",
            Self::Opentofu => "ghcr.io/opentofu/opentofu:1.11.5",
        }
    }

    /// Adds its files to busybox's in `root`, and returns its Dockerfile instructions.
    pub(super) async fn lay_out(self, root: &Path) -> Result<&'static str> {
        add_program(root, &programs::find("flock")?).await?;
        match self {
            Self::Postgresql => return postgresql(root).await,
            Self::Redis => add_program(root, &programs::find("redis-server")?).await?,
            Self::Opentofu => add_program(root, &programs::find("tofu")?).await?,
        }
        Ok("ENV PATH=/bin")
    }
}

async fn postgresql(root: &Path) -> Result<&'static str> {
    let bin = programs::tools_dir().join("postgresql/bin");
    let folder = async |option: &str| -> Result<PathBuf> {
        Ok(programs::run(programs::command(&bin.join("pg_config")).arg(option))
            .await?
            .trim()
            .into())
    };
    for program in ["postgres", "initdb", "psql"] {
        add_program(root, &bin.join(program)).await?;
    }
    let modules = folder("--pkglibdir").await?;
    for module in ["plpgsql.so", "dict_snowball.so"] {
        add_file(root, &modules.join(module))?;
    }
    let mut copy = programs::command(&programs::find("cp")?);
    programs::run(copy.args(["-RL", "--parents"]).arg(folder("--sharedir").await?).arg(root))
        .await?;
    // The folders on the way there were copied with their modes.
    programs::run(programs::command(&programs::find("chmod")?).args(["-R", "a+rX"]).arg(root))
        .await?;

    fs::create_dir_all(root.join("etc"))?;
    fs::write(root.join("etc/passwd"), "postgres:x:999:999::/:/bin/sh\n")?;
    let start = root.join("bin/docker-entrypoint.sh");
    fs::write(&start, include_str!("start-postgres.sh"))?;
    fs::set_permissions(start, fs::Permissions::from_mode(0o755))?;
    Ok("ENV PATH=/bin\nUSER 999")
}

/// Copies a program and its libraries into `root`. A program finds its files relative to its own
/// path, so it keeps that path and gets a link in `/bin`.
pub(super) async fn add_program(root: &Path, program: &Path) -> Result<()> {
    let path = program.canonicalize()?;
    // A program with no libraries may still need the dynamic loader. `ldd` omits it for such a
    // program, so `/bin/sh` is listed too.
    let mut ldd = programs::command(&programs::find("ldd")?);
    let listing = Finished::run(ldd.arg(&path).arg("/bin/sh")).await?.stdout;
    let words = listing.split_whitespace().map(Path::new);
    let libraries = words.filter(|word| word.is_absolute() && word.is_file());
    for file in libraries.chain([path.as_path()]) {
        add_file(root, file)?;
    }
    fs::create_dir_all(root.join("bin"))?;
    let link = root.join("bin").join(program.file_name().context("a program has a name")?);
    // Some builds of busybox have an applet of that name.
    if link.is_symlink() {
        fs::remove_file(&link)?;
    }
    Ok(symlink(path, link)?)
}

fn add_file(root: &Path, file: &Path) -> Result<()> {
    let to = root.join(file.strip_prefix("/")?);
    fs::create_dir_all(to.parent().context("it is under the root")?)?;
    fs::copy(file, to).map(drop).with_context(|| format!("copy {}", file.display()))
}
