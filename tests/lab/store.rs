//! The servers that a hub can keep its state in, each behind TLS and a password.

use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, ensure};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::{Certificate, Identity};
use serde_json::{Value, json};

use crate::sandbox::Host;
use crate::{Daemon, Lab, Reply, api, programs};

/// The password of the user `hub`. It has characters that a URL must escape.
pub const PASSWORD: &str = "p@ss/w+rd&";

const ESCAPED_PASSWORD: &str = "p%40ss%2Fw+rd&";

/// Arguments that run PostgreSQL as another user, since it refuses to run as root. They also make a
/// kill remove its children and its shared memory.
const AS_A_USER: [&str; 7] =
    ["--user", "--map-user=1000", "--map-group=1000", "--ipc", "--pid", "--fork", "--kill-child"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Engine {
    Postgres,
    Etcd,
}

pub struct StoreServer {
    daemon: Daemon,
    engine: Engine,
    pub address: SocketAddr,
    host: Host,
}

impl Lab {
    /// An empty store on the lab's loopback.
    pub async fn store(&self, engine: Engine) -> Result<StoreServer> {
        let name = format!("{engine:?}").to_lowercase();
        let host = Host::shared(self.dir(), &name, Ipv4Addr::LOCALHOST)?;
        write_certificates(&host)?;
        let [address, peers] = host.ports([2379, 2380])?;
        let daemon = match engine {
            Engine::Postgres => postgres(&host, address).await?,
            Engine::Etcd => etcd(&host, address, peers),
        };
        let server = StoreServer { daemon, engine, address, host };
        server.start().await?;
        if engine == Engine::Etcd {
            server.require_passwords().await?;
        }
        Ok(server)
    }
}

impl StoreServer {
    /// For `--store`. Beside the `ca.pem` that it names is an unrelated `other-ca.pem`.
    pub fn url(&self) -> String {
        let (server, dir) = (self.address, self.host.dir.display());
        match self.engine {
            Engine::Postgres => format!(
                "postgres://hub:{ESCAPED_PASSWORD}@{server}/postgres\
                 ?sslmode=verify-full&sslrootcert={dir}/ca.pem"
            ),
            Engine::Etcd => format!(
                "etcd://hub:{ESCAPED_PASSWORD}@{server}/paas\
                 ?ca={dir}/ca.pem&cert={dir}/cert.pem&key={dir}/key.pem"
            ),
        }
    }

    /// Starts the stopped server, and returns once it is ready.
    pub async fn start(&self) -> Result<()> {
        const READY: &str = "ready to accept connections";

        let starts = || anyhow::Ok(self.daemon.log()?.matches(READY).count());
        let before = starts().unwrap_or(0);
        self.daemon.start()?;
        let probe = async || {
            match self.engine {
                Engine::Postgres => ensure!(starts()? > before, "it has not said that it is ready"),
                Engine::Etcd => drop(self.etcd("kv/range", &json!({"key": "AA=="})).await?),
            }
            Ok(())
        };
        self.daemon.ready(probe).await
    }

    pub async fn kill(&self) -> Result<()> {
        self.daemon.kill_with_descendants().await
    }

    /// Freezes an etcd, which then takes calls and answers none.
    pub fn pause(&self) -> Result<()> {
        ensure!(self.engine == Engine::Etcd, "PostgreSQL is many processes");
        self.daemon.pause()
    }

    /// Calls etcd's gateway with every right.
    pub async fn etcd(&self, path: &str, body: &Value) -> Result<Value> {
        let read = |name| fs::read(self.host.dir.join(name));
        let client = api::client()
            .tls_certs_only([Certificate::from_pem(&read("ca.pem")?)?])
            .identity(Identity::from_pem(&[read("cert.pem")?, read("key.pem")?].concat())?)
            .build()?;
        let post = |path: &str| client.post(format!("https://{}/v3/{path}", self.address));
        let login = json!({"name": "root", "password": PASSWORD});
        let login = Reply::to(post("auth/authenticate").json(&login)).await?.json()?;
        let mut request = post(path).json(body);
        // A login returns no token until authentication is turned on.
        if let Some(token) = login["token"].as_str() {
            request = request.header("authorization", token);
        }
        Reply::to(request).await?.success()?.json()
    }

    /// The hub's user may touch its own prefix and nothing else.
    async fn require_passwords(&self) -> Result<()> {
        // `/paas/` and `/paas0`, in base64.
        let prefix = json!({"permType": "READWRITE", "key": "L3BhYXMv", "range_end": "L3BhYXMw"});
        for name in ["root", "hub"] {
            self.etcd("auth/user/add", &json!({"name": name, "password": PASSWORD})).await?;
            self.etcd("auth/role/add", &json!({"name": name})).await?;
            self.etcd("auth/user/grant", &json!({"user": name, "role": name})).await?;
        }
        self.etcd("auth/role/grant", &json!({"name": "hub", "perm": prefix})).await?;
        self.etcd("auth/enable", &json!({})).await.map(drop)
    }
}

async fn postgres(host: &Host, address: SocketAddr) -> Result<Daemon> {
    let data = host.dir.join("data");
    let mut initdb = host.command("unshare")?;
    initdb.args(AS_A_USER).arg(programs::find("initdb")?).arg(&data);
    initdb.args(["--username=hub", "--encoding=UTF8", "--locale=C", "--no-sync", "--pwfile"]);
    programs::run(initdb.arg(host.write("password", PASSWORD)?)).await?;

    fs::write(data.join("pg_hba.conf"), "hostssl all all 127.0.0.0/8 scram-sha-256\n")?;
    let settings = format!(
        "listen_addresses = '{}'\nport = {}\nunix_socket_directories = ''\n\
         ssl = on\nssl_cert_file = '../cert.pem'\nssl_key_file = '../key.pem'\n\
         shared_buffers = 16MB\ndynamic_shared_memory_type = mmap\n\
         synchronous_commit = off # The hub has to undo this, or a kill would lose its commits.\n",
        address.ip(),
        address.port(),
    );
    fs::write(data.join("postgresql.conf"), settings)?;
    let daemon = AS_A_USER.into_iter().fold(Daemon::new(host, "server", "unshare"), Daemon::arg);
    Ok(daemon.arg(programs::find("postgres")?).option("-D", data))
}

fn etcd(host: &Host, address: SocketAddr, peers: SocketAddr) -> Daemon {
    Daemon::new(host, "server", "etcd")
        .option("--data-dir", host.dir.join("data"))
        .option("--listen-client-urls", format!("https://{address}"))
        .option("--advertise-client-urls", format!("https://{address}"))
        .option("--listen-peer-urls", format!("http://{peers}"))
        .option("--cert-file", host.dir.join("cert.pem"))
        .option("--key-file", host.dir.join("key.pem"))
        .option("--trusted-ca-file", host.dir.join("ca.pem"))
        .arg("--client-cert-auth")
        .option("--bcrypt-cost", "4")
}

/// One certificate does for the server and its clients. etcd's gateway wants no common name in it.
fn write_certificates(host: &Host) -> Result<()> {
    let authority = |name: &str| {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        host.write(name, ca.pem()).map(|_| ca)
    };
    authority("other-ca.pem")?;
    let (ca, key) = (authority("ca.pem")?, KeyPair::generate()?);
    let mut params = CertificateParams::new([host.address.to_string()])?;
    params.distinguished_name.remove(DnType::CommonName);
    params.distinguished_name.push(DnType::OrganizationName, "Lab");
    host.write("cert.pem", params.signed_by(&key, &ca)?.pem())?;
    let key = host.write("key.pem", key.serialize_pem())?;
    fs::set_permissions(key, Permissions::from_mode(0o600)).context("hide the key")
}
