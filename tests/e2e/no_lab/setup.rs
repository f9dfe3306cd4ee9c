//! `tests/setup/install` on a machine with neither micromamba nor apt, against a local mirror.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;
use axum::Router;
use axum::http::{StatusCode, Uri};
use nomadpaas_lab::programs::{self, Finished};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::process::Command;

/// All that the installer may assume.
const BASE_SYSTEM: &str =
    "bash curl dirname flock gzip ldd ln mkdir mktemp rm sha256sum tar uname unzip";

const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// Where a maker publishes a tool.
struct Release {
    tool: &'static str,
    folder: &'static str,
    archive: String,
    checksums: &'static str,
}

fn nomad() -> Release {
    Release {
        tool: "nomad",
        folder: "releases.hashicorp.com/nomad/1.11.3",
        archive: format!("nomad_1.11.3_linux_{ARCH}.zip"),
        checksums: "nomad_1.11.3_SHA256SUMS",
    }
}

fn traefik() -> Release {
    Release {
        tool: "traefik",
        folder: "github.com/traefik/traefik/releases/download/v3.7.1",
        archive: format!("traefik_v3.7.1_linux_{ARCH}.tar.gz"),
        checksums: "traefik_v3.7.1_checksums.txt",
    }
}

struct Machine {
    root: TempDir,
    mirror: String,
}

impl Machine {
    async fn new() -> Result<Self> {
        let root = TempDir::new()?;
        fs::create_dir(root.path().join("bin"))?;
        for program in BASE_SYSTEM.split(' ') {
            symlink(programs::find(program)?, root.path().join("bin").join(program))?;
        }
        let files = root.path().join("mirror");
        let serve_file = async move |uri: Uri| {
            fs::read(files.join(&uri.path()[1..])).map_err(|_| StatusCode::NOT_FOUND)
        };
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let mirror = format!("http://{}", listener.local_addr()?);
        tokio::spawn(axum::serve(listener, Router::new().fallback(serve_file)).into_future());
        Ok(Self { root, mirror })
    }

    /// Publishes a program that prints its name, and returns the folder that it is in.
    async fn publish(&self, release: &Release) -> Result<PathBuf> {
        let Release { tool, archive, checksums, .. } = release;
        let folder = self.root.path().join("mirror").join(release.folder);
        fs::create_dir_all(&folder)?;
        write_program(&folder, tool)?;
        let is_zip = Path::new(archive).extension().is_some_and(|extension| extension == "zip");
        let (packer, flags) = if is_zip { ("zip", "-q") } else { ("tar", "-czf") };
        let run_there = async |program, args: &[&str]| {
            let mut command = Command::new(programs::find(program)?);
            Finished::run(command.args(args).current_dir(&folder)).await?.success()
        };
        run_there(packer, &[flags, archive, tool]).await?;
        fs::write(folder.join(checksums), run_there("sha256sum", &[tool, archive]).await?)?;
        Ok(folder)
    }

    async fn install(&self, tool: &str) -> Result<Finished> {
        let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("setup/install"));
        command
            .arg(tool)
            .env_clear()
            .env("PATH", self.root.path().join("bin"))
            .env("HOME", self.root.path())
            .env("NOMADPAAS_RELEASE_MIRROR", &self.mirror);
        Finished::run(&mut command).await
    }

    fn installed(&self, tool: &str) -> PathBuf {
        self.root.path().join(".cache/nomadpaas/tools/bin").join(tool)
    }
}

fn write_program(folder: &Path, name: &str) -> Result<()> {
    fs::write(folder.join(name), format!("#!/bin/sh\necho {name}\n"))?;
    Ok(fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755))?)
}

#[tokio::test]
async fn a_release_archive_with_its_published_checksum_is_installed_once() -> Result<()> {
    let machine = Machine::new().await?;
    for release in [nomad(), traefik()] {
        let published = machine.publish(&release).await?;
        machine.install(release.tool).await?.success()?;
        let ran = Finished::run(&mut Command::new(machine.installed(release.tool))).await?;
        assert_eq!(ran.success()?.trim(), release.tool);

        fs::remove_dir_all(published)?;
        let again = machine.install(release.tool).await?;
        assert_eq!((again.code, again.stderr.as_str()), (Some(0), ""));
    }
    Ok(())
}

#[tokio::test]
async fn a_release_archive_with_a_wrong_or_unlisted_checksum_is_refused() -> Result<()> {
    let (machine, release) = (Machine::new().await?, traefik());
    let checksums = machine.publish(&release).await?.join(release.checksums);
    for listing in [format!("{}  {}\n", "0".repeat(64), release.archive), String::new()] {
        fs::write(&checksums, listing)?;
        let refused = machine.install(release.tool).await?;
        assert_eq!(refused.code, Some(1));
        assert!(refused.stderr.contains(&format!("refusing {}", release.archive)), "{refused:?}");
        assert!(!machine.installed(release.tool).exists());
    }
    Ok(())
}

#[tokio::test]
async fn a_tool_on_the_path_is_not_installed_again() -> Result<()> {
    let machine = Machine::new().await?;
    machine.publish(&traefik()).await?;
    write_program(&machine.root.path().join("bin"), "traefik")?;
    machine.install("traefik").await?.success()?;
    assert!(!machine.installed("traefik").exists());
    Ok(())
}

#[tokio::test]
async fn a_tool_that_no_source_has_is_named() -> Result<()> {
    let failed = Machine::new().await?.install("nomad").await?;
    assert_eq!(failed.code, Some(1));
    assert!(failed.stderr.contains("cannot install nomad"), "{failed:?}");
    Ok(())
}
