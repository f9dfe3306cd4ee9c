//! `check-config`, which reads the settings as a start does.

use std::fs;

use anyhow::Result;
use nomadpaas_lab::programs::{self, Finished};
use tokio::process::Command;

const HUB: &str = "nomadpaas-hub";
const AGENT: &str = "nomadpaas-agent";

async fn check(
    program: &str,
    file: &str,
    env: &[(&str, &str)],
    flags: &[&str],
) -> Result<Finished> {
    let dir = tempfile::tempdir()?;
    fs::write(dir.path().join("settings.toml"), file)?;
    let mut command = Command::new(programs::find(program)?);
    command.args(["check-config", "--config", "settings.toml"]).args(flags).current_dir(&dir);
    let finished = Finished::run(command.env_clear().envs(env.iter().copied())).await?;
    assert_eq!(fs::read_dir(&dir)?.count(), 1, "a check made a file");
    Ok(finished)
}

#[tokio::test]
async fn a_check_passes_a_good_file_and_names_what_is_wrong_with_a_bad_one() -> Result<()> {
    for program in [HUB, AGENT] {
        let said = check(program, "\u{feff}dataDir = 'data'\r\n", &[], &[]).await?.success()?;
        assert_eq!(said, "The settings are valid\n");
        assert!(check(program, "", &[], &[]).await?.success()?.contains("given a --data-dir"));
    }
    for (program, file, cause) in [
        (HUB, "\n\nstor = 'hunter2'", "settings.toml: line 3: unknown field `stor`"),
        (HUB, "webhooks = 'https://hooks.example/hunter2'", "line 1: invalid type"),
        (HUB, "tlsCert = 'a.pem'\ntlsKey = 'b.pem'", "cannot load a.pem and b.pem"),
        (AGENT, "[vault]\ntoken = 'hunter2'", "settings.toml: line 2: unknown field `token`"),
        (AGENT, "nomad = 'hunter2'", "line 1: invalid type"),
        (AGENT, "nomad.tokenFile = './absent'", "cannot read ./absent (nomad.tokenFile)"),
    ] {
        let Finished { code, stderr, .. } = check(program, file, &[], &[]).await?;
        assert_eq!(code, Some(1), "{file}");
        assert!(stderr.contains(cause) && !stderr.contains("hunter2"), "{stderr}");
    }
    Ok(())
}

/// Each source gives a value that is refused, so the refusal shows whose was taken.
#[tokio::test]
async fn a_flag_beats_the_environment_which_beats_the_file() -> Result<()> {
    for (program, (key, variable, flag), [first, second, third]) in [
        (HUB, ("listen", "NOMADPAAS_LISTEN", "--listen"), ["0.0.0.0:1", "0.0.0.0:2", "0.0.0.0:3"]),
        (AGENT, ("traefikFile", "NOMADPAAS_TRAEFIK_FILE", "--traefik-file"), ["a.x", "b.x", "c.x"]),
    ] {
        let (file, env) = (format!("{key} = '{third}'"), [(variable, second)]);
        for (env, flags, taken) in
            [(&env[..], &[flag, first][..], first), (&env, &[], second), (&[], &[], third)]
        {
            let said = check(program, &file, env, flags).await?.stderr;
            assert!(said.contains(taken), "{said}");
        }
    }
    Ok(())
}
