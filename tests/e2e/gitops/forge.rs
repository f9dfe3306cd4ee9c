//! Repositories, served by Git's own HTTP back end behind TLS, and by OpenSSH.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum_server::tls_rustls::RustlsConfig;
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use nomadpaas_lab::programs::{Finished, find};
use nomadpaas_lab::{Hub, Lab, eventually};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

pub const TOKEN: &str = "the-forges-access-token";

/// The lab's network is its own, so this is free.
const SSH: &str = "127.0.0.1:2222";

/// As the user `git` of namespaces of its own. As root, it would need a user and a folder on the machine.
const SSHD: &str = r#"mount --bind passwd /etc/passwd &&
    exec unshare --map-user=1000 --map-group=1000 "$0" -D -e -f "$PWD/sshd_config""#;

pub struct Forge {
    root: PathBuf,
    /// Without a slash at its end.
    pub https: String,
    pub ca_cert: String,
    is_down: Arc<AtomicBool>,
}

impl Forge {
    /// It asks for [`TOKEN`], except for a repository whose name starts with `public`.
    pub async fn start(lab: &Lab) -> Result<Self> {
        let root = lab.dir().join("state/forge");
        fs::create_dir(&root)?;
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
        let (ca_cert, key) = (own.cert.pem(), own.signing_key.serialize_pem());
        let tls = RustlsConfig::from_pem(ca_cert.clone().into(), key.into()).await?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let https = format!("https://{}", listener.local_addr()?);
        let forge = Self { root: root.clone(), https, ca_cert, is_down: Arc::default() };

        let is_down = Arc::clone(&forge.is_down);
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let expected = format!("Basic {}", BASE64.encode(format!("git:{TOKEN}")));
            let is_public = uri.path().starts_with("/public");
            if is_down.load(Ordering::SeqCst) {
                StatusCode::SERVICE_UNAVAILABLE.into_response()
            } else if let Some(rest) = uri.path().strip_prefix("/moved") {
                Redirect::temporary(&format!("{rest}?{}", uri.query().unwrap_or_default()))
                    .into_response()
            } else if !is_public
                && headers.get(AUTHORIZATION).is_none_or(|given| *given != expected)
            {
                (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Basic")]).into_response()
            } else {
                let answered = http_backend(&root, &method, &uri, &headers, &body).await;
                answered
                    .map_err(|error| (StatusCode::BAD_GATEWAY, error.to_string()))
                    .into_response()
            }
        };
        let routes = Router::new().fallback(answer).into_make_service();
        tokio::spawn(axum_server::from_tcp_rustls(listener, tls)?.serve(routes));
        Ok(forge)
    }

    /// Restarts the hub with this server, and no other, allowed.
    pub async fn allow(&self, hub: &Hub) -> Result<()> {
        let config = format!("gitops.allowedUrls = ['{}/', 'ssh://{SSH}/']", self.https);
        hub.write("hub.toml", &config)?;
        hub.stop().await?;
        hub.start().await
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Ordering::SeqCst);
    }

    pub async fn repository(&self, name: &str) -> Result<Repository> {
        let (bare, work) = (self.root.join(format!("{name}.git")), self.root.join(name));
        run(
            &self.root,
            "git",
            &["init", "--bare", "--initial-branch=master", &format!("{name}.git")],
        )
        .await?;
        run(&self.root, "git", &["init", name]).await?;
        let https = format!("{}/{name}.git", self.https);
        Ok(Repository { ssh: format!("ssh://git@{SSH}{}", bare.display()), https, bare, work })
    }

    /// The body that adds `repository` over HTTPS, as a source that prunes.
    pub fn source(&self, repository: &Repository, interval: &str) -> Value {
        json!({
            "name": "main", "url": repository.https, "interval": interval, "prune": true,
            "credential": {"password": TOKEN}, "caCert": self.ca_cert,
        })
    }

    /// Makes the key pair `name` and `name.pub`, and returns the path of the first.
    pub async fn key_pair(&self, name: &str) -> Result<String> {
        run(&self.root, "ssh-keygen", &["-q", "-t", "ed25519", "-N", "", "-f", name]).await?;
        Ok(self.root.join(name).display().to_string())
    }

    /// Serves SSH as the key pair `host`, to whoever has the pair `user`.
    pub async fn sshd(&self, host: &str, user: &str) -> Result<Child> {
        let path = find("git-upload-pack")?.parent().context("it is in a folder")?.to_owned();
        let config = format!(
            "ListenAddress {SSH}\nHostKey {host}\nAuthorizedKeysFile {user}.pub\nStrictModes no\n\
             PidFile none\nSetEnv PATH={}\n",
            path.display()
        );
        fs::write(self.root.join("sshd_config"), config)?;
        fs::write(self.root.join("passwd"), "git:*:1000:1000::/:/bin/sh\n")?;
        let mut command = command(&self.root, "unshare")?;
        let sshd = command.args(["--mount", "sh", "-c", SSHD]).arg(find("sshd")?).spawn()?;
        eventually("sshd listens", async || Ok(TcpStream::connect(SSH).await?)).await?;
        Ok(sshd)
    }
}

pub struct Repository {
    pub https: String,
    pub ssh: String,
    pub work: PathBuf,
    bare: PathBuf,
}

impl Repository {
    pub fn write(&self, file: &str, text: &str) -> Result<()> {
        let path = self.work.join(file);
        fs::create_dir_all(path.parent().context("it is in a folder")?)?;
        Ok(fs::write(path, text)?)
    }

    pub fn remove(&self, file: &str) -> Result<()> {
        Ok(fs::remove_file(self.work.join(file))?)
    }

    /// Commits all that has changed to `main`, and returns the commit.
    pub async fn push(&self) -> Result<String> {
        let git = async |arguments: &[&str]| run(&self.work, "git", arguments).await;
        git(&["add", "--all"]).await?;
        git(&["-c", "user.name=lab", "-c", "user.email=lab@lab.test", "commit", "-mChange"])
            .await?;
        git(&["push", &self.bare.to_string_lossy(), "HEAD:refs/heads/main"]).await?;
        Ok(git(&["rev-parse", "HEAD"]).await?.trim().to_owned())
    }
}

fn command(folder: &Path, program: &str) -> Result<Command> {
    let mut command = Command::new(find(program)?);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("GIT_CONFIG_NOSYSTEM", "1");
    command.current_dir(folder).kill_on_drop(true);
    Ok(command)
}

async fn run(folder: &Path, program: &str, arguments: &[&str]) -> Result<String> {
    Finished::run(command(folder, program)?.args(arguments)).await?.success()
}

async fn http_backend(
    root: &Path,
    method: &Method,
    uri: &Uri,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Response> {
    let header = |name| headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let mut command = command(root, "git")?;
    command.arg("http-backend").env("GIT_PROJECT_ROOT", root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", method.as_str()),
        ("PATH_INFO", uri.path()),
        ("QUERY_STRING", uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    child.stdin.take().context("it has a pipe")?.write_all(body).await?;
    let output = child.wait_with_output().await?.stdout;
    let end = output.windows(4).position(|it| it == b"\r\n\r\n").context("it gave no head")?;
    let head = String::from_utf8_lossy(&output[..end]);
    let kind = head.lines().find_map(|line| line.strip_prefix("Content-Type: "));
    let kind = kind.with_context(|| head.to_string())?;
    Ok(([(CONTENT_TYPE, kind)], output[end + 4..].to_vec()).into_response())
}
