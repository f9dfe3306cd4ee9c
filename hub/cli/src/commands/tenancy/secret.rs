//! `nomadpaas secret`. No message repeats a value.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nomadpaas_shared::api::{SecretPatch, SecretView};
use nomadpaas_shared::model::secret::SecretData;
use nomadpaas_shared::names::{SecretKey, SecretPath};
use nomadpaas_shared::text::decode;
use reqwest::{Method, StatusCode};
use serde_json::json;

use crate::args::{Confirm, EnvFlags};
use crate::commands::Cli;
use crate::hub::{ApiError, Call};
use crate::input;
use crate::terminal::{Report, Tone, cells, human, text};

#[derive(clap::Subcommand)]
pub enum Secret {
    /// List an environment's secrets, without their values
    #[command(visible_alias = "ls")]
    List(EnvFlags),
    /// Show a secret's keys and the apps that use it
    Show(Target),
    /// Create a secret, or set some of its keys
    ///
    /// Other keys are kept unless you give --replace. Components that read a changed key restart in
    /// a rolling update. Values cannot be read back.
    #[command(after_long_help = "\
Examples:
  nomadpaas secret set db user=shop --from-file password=password.txt
  nomadpaas secret set payments/stripe --env prod --from-file key=- <stripe.key")]
    Set {
        #[command(flatten)]
        target: Target,
        /// A key and its value. To keep a value out of your shell history, use --from-file
        #[arg(value_name = "KEY=VALUE", required_unless_present = "files")]
        values: Vec<String>,
        /// A value from a text file, line ends included; - for standard input. May be repeated
        #[arg(long = "from-file", value_name = "KEY=FILE")]
        files: Vec<String>,
        /// Remove every key that is not given
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        force: Force,
    },
    /// Remove some keys of a secret
    Unset {
        #[command(flatten)]
        target: Target,
        /// A key to remove
        #[arg(value_name = "KEY", required = true)]
        keys: Vec<String>,
        #[command(flatten)]
        force: Force,
    },
    /// Delete a secret from the hub and from every cluster
    Delete {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        confirm: Confirm,
        #[command(flatten)]
        force: Force,
    },
}

#[derive(clap::Args)]
pub struct Force {
    /// Make the change even if it removes a key that an app reads
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub struct Target {
    /// The secret's path, such as db or payments/stripe
    path: SecretPath,
    #[command(flatten)]
    flags: EnvFlags,
}

impl Target {
    fn call<'a>(&self, cli: &'a Cli, method: Method) -> Result<Call<'a>> {
        let scope = self.flags.resolve(&cli.context)?;
        Ok(scope.call(&cli.hub, method, format_args!("secrets/{}", self.path)))
    }
}

impl Secret {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let Cli { hub, context, out } = cli;
        match self {
            Self::List(flags) => {
                let scope = flags.resolve(context)?;
                let secrets = scope.call(hub, Method::GET, "secrets").list().await?;
                let header = ["SECRET", "KEYS", "USED BY", "PHASE", "MESSAGE"];
                out.list(&secrets, format!("{scope} has no secrets"), header, |it: &SecretView| {
                    let (keys, readers) = (human::list(&it.keys), human::list(&it.used_by));
                    let reason = human::reason(it.phase, &it.message);
                    cells![&it.path, keys, readers, human::phase(it.phase), reason]
                })
            }
            Self::Show(target) => {
                let view = target.call(cli, Method::GET)?.read().await?;
                out.show(&view, |report| draw(report, &view))
            }
            Self::Set { target, values, files, replace, force: Force { force } } => {
                let call = target.call(cli, if replace { Method::PUT } else { Method::PATCH })?;
                save(cli, &target, call.force(force).json(&read_values(&values, &files)?)).await
            }
            Self::Unset { target, keys, force: Force { force } } => {
                // Clap's own error would repeat a KEY=VALUE that was typed out of habit.
                let data = keys.iter().map(|key| Some((key.parse().ok()?, None)));
                let data = data.collect::<Option<_>>();
                let data = data.context("give only keys, made of letters, digits, -, . and _")?;
                let call = target.call(cli, Method::PATCH)?;
                save(cli, &target, call.force(force).json(&SecretPatch { data })).await
            }
            Self::Delete { target, confirm, force: Force { force } } => {
                let (scope, path) = (target.flags.resolve(context)?, &target.path);
                confirm.ask(format_args!("delete the secret {path} of {scope} permanently"))?;
                target.call(cli, Method::DELETE)?.force(force).send().await?;
                out.done(&json!({"deleted": path}), format_args!("deleted the secret {path}"))
            }
        }
    }
}

/// Sends a change, and says what it did.
async fn save(cli: &Cli, target: &Target, call: Call<'_>) -> Result<()> {
    let before = match target.call(cli, Method::GET)?.read().await {
        Ok(view) => Some(view),
        Err(error) if ApiError::is(&error, StatusCode::NOT_FOUND) => None,
        Err(error) => return Err(error),
    };
    let view: SecretView = call.read().await?;
    cli.out.done(&view, describe_change(before.as_ref(), &view))
}

fn describe_change(before: Option<&SecretView>, after: &SecretView) -> String {
    let SecretView { path, tenant, env, keys, used_by, updated_at, .. } = after;
    let secret = format!("the secret {path} in {tenant}/{env}");
    let (keys, readers) = (human::list(keys), human::short_list(used_by));
    match before {
        None => format!("created {secret} (keys: {keys})"),
        Some(old) if old.updated_at == *updated_at => {
            format!("{secret} is unchanged (keys: {keys})")
        }
        Some(_) if readers.is_empty() => format!("updated {secret} (keys: {keys})"),
        Some(_) => format!(
            "updated {secret} (keys: {keys}); components that read a changed key will restart \
             (used by: {readers})"
        ),
    }
}

fn draw(report: &mut Report, view: &SecretView) {
    let place = format!(" in {}/{} is ", view.tenant, view.env);
    report.line(text![Tone::Bold.on(&view.path), place, human::phase(view.phase)]);
    report.fields([
        ("Reason", human::reason(view.phase, &view.message)),
        ("Keys", human::list(&view.keys).into()),
        ("Used by", human::list(&view.used_by).into()),
        ("Inline in", human::or_empty(view.inline_in.as_ref())),
        ("Updated", human::age(view.updated_at).into()),
    ]);
}

fn read_values(values: &[String], files: &[String]) -> Result<SecretData> {
    let from_stdin = files.iter().filter(|it| matches!(it.split_once('='), Some((_, "-"))));
    ensure!(from_stdin.count() <= 1, "only one value can come from standard input");
    let typed = values.iter().map(|text| pair(text).map(|(key, value)| (key, value.to_owned())));
    let loaded = files.iter().map(|text| {
        let (key, file) = pair(text)?;
        let value =
            read(file.as_ref()).with_context(|| format!("cannot read {key} from {file}"))?;
        Ok((key, value))
    });
    let mut secret = SecretData::default();
    for entry in typed.chain(loaded) {
        let (key, value) = entry?;
        ensure!(!secret.data.contains_key(&key), "the key {key} is given twice");
        secret.data.insert(key, value);
    }
    Ok(secret)
}

fn pair(text: &str) -> Result<(SecretKey, &str)> {
    let pair = text.split_once('=').and_then(|(key, rest)| Some((key.parse().ok()?, rest)));
    pair.context("write KEY=VALUE or --from-file KEY=FILE, with letters, digits, -, . and _ in KEY")
}

fn read(file: &Path) -> Result<String> {
    const LIMIT: usize = SecretData::MAX_BYTES;
    /// UTF-16 takes up to twice the bytes of UTF-8, and two more for its byte order mark.
    const FILE_LIMIT: usize = 2 * LIMIT + 2;

    let mut bytes = Vec::new();
    input::open(file)?.take(FILE_LIMIT as u64 + 1).read_to_end(&mut bytes)?;
    let value = decode(&bytes).ok().filter(|value| !value.contains('\0'));
    let fits = value.as_ref().map_or(bytes.len() <= FILE_LIMIT, |value| value.len() <= LIMIT);
    ensure!(fits, "it is over {} KiB", LIMIT / 1024);
    let remedy = "it is not UTF-8 text; encode it first, with base64 for instance";
    Ok(value.context(remedy)?.into_owned())
}

#[test]
fn a_value_is_the_same_in_each_encoding_up_to_the_limit() {
    for value in ["pässword\r\n".to_owned(), "a".repeat(SecretData::MAX_BYTES)] {
        for file in input::in_each_encoding(&value) {
            assert_eq!(read(file.path()).unwrap(), value);
        }
    }
    for file in input::in_each_encoding(&"a".repeat(SecretData::MAX_BYTES + 1)) {
        assert_eq!(read(file.path()).unwrap_err().to_string(), "it is over 60 KiB");
    }
}

#[test]
fn a_change_says_whether_it_created_or_updated_and_who_restarts() {
    let view = |year: u32, readers: &[&str]| -> SecretView {
        let view = json!({
            "path": "db", "tenant": "acme", "env": "prod", "keys": ["user"], "usedBy": readers,
            "phase": "healthy", "message": "", "updatedAt": format!("{year}-01-01T00:00:00Z"),
        });
        serde_json::from_value(view).unwrap()
    };
    let old = view(2030, &[]);
    assert_eq!(describe_change(None, &old), "created the secret db in acme/prod (keys: user)");
    assert!(
        describe_change(Some(&old), &view(2030, &["shop"])).ends_with("unchanged (keys: user)")
    );
    assert!(!describe_change(Some(&old), &view(2031, &[])).contains("restart"));
    assert!(
        describe_change(Some(&old), &view(2031, &["shop"]))
            .ends_with("will restart (used by: shop)")
    );
}
