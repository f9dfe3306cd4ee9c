//! Docker, with a few images made from a static busybox, since the lab reaches no registry.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Client;
use serde_json::json;
use tokio::net::UnixStream;

use super::images::{StandIn, add_program};
use crate::sandbox::Host;
use crate::{Daemon, Reply, api, programs};

/// Enough to import the largest image on two busy cores.
const TIMEOUT: Duration = Duration::from_mins(1);

/// A shell and every applet. It has no command of its own.
pub const BUSYBOX_IMAGE: &str = "lab/busybox:1";

/// Busybox running `serve [BODY]`: an HTTP server on `$PORT` (8080) with `/healthz`, which answers
/// `/` with its argument, else with `$BODY`, else with the image's name.
pub const WEB_IMAGES: [&str; 2] = ["lab/web:1", "lab/web:2"];

/// Holds an allocation's network namespace open.
pub const PAUSE_IMAGE: &str = "lab/pause:1";

/// Consul's program, for its built-in proxy. It is large, so a node has it only on request.
pub const CONSUL_IMAGE: &str = "lab/consul:1";

pub struct Docker {
    pub daemon: Daemon,
    containerd: Daemon,
    host: Host,
    client: Client,
}

impl Docker {
    pub fn new(host: &Host) -> Result<Self> {
        ensure!(host.is_isolated(), "Docker would change the machine's own network");
        let containerd_config = format!(
            "version = 2\nroot = '{}'\ndisabled_plugins = [{}]\n[grpc]\naddress = '{}'\n",
            host.dir.join("containerd").display(),
            "'io.containerd.grpc.v1.cri', 'io.containerd.internal.v1.opt'",
            host.dir.join("containerd.sock").display(),
        );
        let config = json!({
            "data-root": host.dir.join("docker"),
            "containerd": host.dir.join("containerd.sock"),
            "hosts": [
                "unix:///run/docker.sock",
                format!("unix://{}", host.dir.join("docker.sock").display()),
            ],
            // Works on any file system, and copying a 2 MB image costs nothing.
            "storage-driver": "vfs",
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            // Nomad's bridge mode brings its own network.
            "bridge": "none",
            "iptables": false,
            // A test may stand in for a registry, over plain HTTP.
            "insecure-registries": [format!("{}/32", crate::sandbox::network::TEST)],
        });
        Ok(Self {
            containerd: Daemon::new(host, "containerd", "containerd")
                .option("--config", host.write("containerd.toml", containerd_config)?),
            daemon: Daemon::new(host, "docker", "dockerd")
                .option("--config-file", host.write("docker.json", config.to_string())?),
            host: host.clone(),
            client: api::client()
                .unix_socket(host.dir.join("docker.sock"))
                .timeout(TIMEOUT)
                .build()?,
        })
    }

    /// Returns once every image is there.
    pub async fn start(&self) -> Result<()> {
        let socket = self.host.dir.join("containerd.sock");
        self.containerd.start()?;
        self.containerd.ready(async || Ok(UnixStream::connect(&socket).await?)).await?;

        self.daemon.start()?;
        let root = self.host.dir.join("image");
        lay_out_busybox(&root).await?;
        let archive = archive(&root).await?;
        let ping = async || Reply::to(self.client.get("http://docker/_ping")).await?.success();
        self.daemon.ready(ping).await?;

        for (image, instructions) in images() {
            self.import(image, &instructions, archive.clone()).await?;
        }
        Ok(())
    }

    pub async fn import_consul(&self) -> Result<()> {
        let root = self.host.dir.join("consul-image");
        add_program(&root, &programs::find("consul")?).await?;
        self.import(CONSUL_IMAGE, "ENV PATH=/bin", archive(&root).await?).await
    }

    pub async fn import_stand_in(&self, stand_in: StandIn) -> Result<()> {
        let root = self.host.dir.join("stand-in");
        lay_out_busybox(&root).await?;
        let instructions = stand_in.lay_out(&root).await?;
        let archive = archive(&root).await?;
        // The lab's folder is in memory, so free the space at once.
        fs::remove_dir_all(&root)?;
        fs::remove_file(root.with_extension("tar"))?;
        self.import(stand_in.image(), instructions, archive).await
    }

    pub async fn tag(&self, image: &str, name: &str) -> Result<()> {
        let (repo, tag) = name.rsplit_once(':').context("the name needs a tag")?;
        let request = self.client.post(format!("http://docker/images/{image}/tag"));
        Reply::to(request.query(&[("repo", repo), ("tag", tag)])).await?.success().map(drop)
    }

    /// Runs a shell script in a container, and returns what it printed.
    pub async fn exec(&self, container: &str, script: &str) -> Result<String> {
        let post = async |path: String, body| {
            Reply::to(self.client.post(format!("http://docker/{path}")).json(&body))
                .await?
                .success()
        };
        // With a terminal, the output comes as it is and not in frames.
        let command = json!({"Cmd": ["sh", "-c", script], "AttachStdout": true, "Tty": true});
        let exec = post(format!("containers/{container}/exec"), command).await?.json()?;
        let id = exec["Id"].as_str().context("an exec has an ID")?;
        Ok(post(format!("exec/{id}/start"), json!({"Tty": true})).await?.body.replace('\r', ""))
    }

    async fn import(&self, image: &str, instructions: &str, archive: Vec<u8>) -> Result<()> {
        let import = self.client.post("http://docker/images/create").body(archive);
        let import = import.query(&[("fromSrc", "-"), ("repo", image), ("changes", instructions)]);
        // A failure comes in the body, after the status has been sent.
        let progress = Reply::to(import).await?.success()?.body;
        ensure!(!progress.contains("errorDetail"), "import {image}: {progress}");
        Ok(())
    }
}

/// Each image's name, and the Dockerfile instructions that set it apart.
fn images() -> impl Iterator<Item = (&'static str, String)> {
    let pause = r#"CMD ["sh", "-c", "trap 'exit 0' TERM INT; sleep 2147483647 & wait"]"#;
    let web = WEB_IMAGES.map(|image| (image, format!("ENV BODY={image}\nCMD [\"serve\"]")));
    [(BUSYBOX_IMAGE, "ENV PATH=/bin".to_owned()), (PAUSE_IMAGE, pause.to_owned())]
        .into_iter()
        .chain(web)
}

/// Lays out the images' common file system in `root`.
async fn lay_out_busybox(root: &Path) -> Result<()> {
    if root.exists() {
        // The folder is left from before the node was restarted.
        fs::remove_dir_all(root)?;
    }
    let bin = root.join("bin");
    fs::create_dir_all(&bin)?;
    fs::create_dir(root.join("tmp"))?;
    fs::copy(programs::find("busybox-static")?, bin.join("busybox"))?;
    let applets = programs::run(programs::command(&bin.join("busybox")).arg("--list")).await?;
    for applet in applets.lines().filter(|applet| *applet != "busybox") {
        symlink("busybox", bin.join(applet))?;
    }
    fs::write(bin.join("serve"), include_str!("serve.sh"))?;
    Ok(fs::set_permissions(bin.join("serve"), fs::Permissions::from_mode(0o755))?)
}

async fn archive(root: &Path) -> Result<Vec<u8>> {
    let archive = root.with_extension("tar");
    let mut tar = programs::command(&programs::find("tar")?);
    programs::run(tar.arg("-cf").arg(&archive).arg("-C").arg(root).arg(".")).await?;
    Ok(fs::read(archive)?)
}
