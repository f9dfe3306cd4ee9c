//! A store that has lost commits is refused, and a server is checked as libpq would check it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Engine, Hub, Lab};
use serde_json::json;

use super::refused;
use crate::acme::{self, items};

const TENANTS: usize = 101;

#[test]
fn a_database_that_is_cut_to_nothing_or_gone_is_refused_and_its_log_is_kept() {
    lab::run(async |lab| {
        let hub = killed_hub(lab).await?;
        let database = hub.data_dir.join("hub.db");
        cut(&database, 0)?;
        is_refused_and_left_alone(&hub, "hub.db is empty").await?;
        fs::remove_file(&database)?;
        is_refused_and_left_alone(&hub, "hub.db is missing").await
    });
}

#[test]
fn a_log_that_is_cut_in_half_or_gone_is_refused_and_left_alone() {
    lab::run(async |lab| {
        let hub = killed_hub(lab).await?;
        let log = hub.data_dir.join("hub.db-wal");
        cut(&log, log.metadata()?.len() / 2)?;
        is_refused_and_left_alone(&hub, "the store went backwards").await?;
        fs::remove_file(&log)?;
        is_refused_and_left_alone(&hub, "the store went backwards").await?;

        hub.lose_all_but(&["hub.key", "admin.key"])?;
        hub.command(["restore", &backup(&hub).to_string_lossy()]).await?.success()?;
        hub.start().await?;
        assert_eq!(items(&hub.api.get("/tenants?limit=1000").await?["items"]).count(), TENANTS);
        Ok(())
    });
}

#[test]
fn the_backup_of_a_blank_postgres_does_not_replace_a_good_one() {
    lab::run(async |lab| {
        let (hub, postgres) = (lab.hub().await?, lab.store(Engine::Postgres).await?);
        acme::create(&hub).await?;
        let file = backup(&hub).display().to_string();
        hub.command(["backup", &file]).await?.success()?;
        let good = fs::read(&file)?;

        let blank = lab.twin_of(&hub, "blank", &postgres.url())?;
        blank.start().await?;
        refused(&blank.command(["backup", &file]).await?, "another store")?;
        ensure!(fs::read(&file)? == good, "the backup was replaced");
        Ok(())
    });
}

#[test]
fn postgres_is_trusted_only_under_the_given_roots() {
    lab::run(async |lab| {
        let postgres = lab.store(Engine::Postgres).await?;
        let url = postgres.url();
        let (server, ca) = url.split_once("?sslmode=verify-full&sslrootcert=").context("no CA")?;
        let other = ca.replace("ca.pem", "other-ca.pem");
        // The server's certificate names only its address.
        let misnamed = server.replace("127.0.0.1", "localhost");
        let cases = [
            (server, format!("require&sslrootcert={other}"), Some("certificate")),
            (server, format!("verify-ca&sslrootcert={other}"), Some("certificate")),
            (server, format!("verify-full&sslrootcert={other}"), Some("certificate")),
            (server, format!("require&sslrootcert={ca}.gone"), Some("cannot use sslrootcert")),
            (server, "verify-ca".to_owned(), Some("needs sslrootcert")),
            (server, "require&sslrootcert=system".to_owned(), Some("needs sslmode=verify-full")),
            (&misnamed, format!("verify-full&sslrootcert={ca}"), Some("not valid for name")),
            (&misnamed, format!("require&sslrootcert={ca}"), None),
            (server, "require".to_owned(), None),
            (server, "allow".to_owned(), None),
            (server, "verify-full&sslrootcert=system".to_owned(), None),
        ];
        let first = lab.hub_on(&url).await?;
        first.stop().await?;
        for (n, (server, tls, refusal)) in cases.into_iter().enumerate() {
            let hub =
                lab.twin_of(&first, &format!("hub{n}"), &format!("{server}?sslmode={tls}"))?;
            // The system trusts the server's CA, which must count only when it is asked to.
            let hub = hub.with_env("SSL_CERT_FILE", ca.to_owned());
            let started = hub.start().await;
            if let Some(cause) = refusal {
                ensure!(started.is_err(), "the hub connected with sslmode={tls}");
                ensure!(hub.log()?.contains(cause), "{tls}: {}", hub.log()?);
            } else {
                started.with_context(|| tls.clone())?;
                hub.stop().await?;
            }
        }
        Ok(())
    });
}

/// A hub that was killed with commits in its log, just after a backup.
async fn killed_hub(lab: &Lab) -> Result<Hub> {
    let hub = lab.hub().await?;
    for n in 0..TENANTS {
        let tenant = json!({"name": format!("t{n}"), "domain": format!("t{n}.example")});
        hub.api.post("/tenants", &tenant).await?;
    }
    hub.command(["backup", &backup(&hub).to_string_lossy()]).await?.success()?;
    hub.kill().await?;
    Ok(hub)
}

fn backup(hub: &Hub) -> PathBuf {
    hub.data_dir.with_file_name("hub.backup")
}

fn cut(file: &Path, length: u64) -> Result<()> {
    Ok(File::options().write(true).open(file)?.set_len(length)?)
}

async fn is_refused_and_left_alone(hub: &Hub, cause: &str) -> Result<()> {
    let files = || -> Result<BTreeMap<PathBuf, Vec<u8>>> {
        let paths = fs::read_dir(&hub.data_dir)?.map(|entry| Ok(entry?.path()));
        let paths = paths.chain([anyhow::Ok(backup(hub))]);
        paths.map(|path| path.and_then(|path| Ok((path.clone(), fs::read(path)?)))).collect()
    };
    let (before, file) = (files()?, backup(hub).display().to_string());
    // `serve` comes last, since it would never end if it took the store.
    for command in [&["backup", &*file][..], &["restore", "--replace", &file], &["serve"]] {
        refused(&hub.command(command.iter().copied()).await?, cause)?;
        ensure!(files()? == before, "{command:?} changed a file");
    }
    Ok(())
}
