//! The examples in the manual use commands, flags, keys and messages that exist.

use std::fs;

use anyhow::{Context, Result};
use nomadpaas_lab::programs::{self, Finished};
use tempfile::TempDir;

use crate::manual::{self, Example};

const PROGRAMS: [&str; 3] = ["nomadpaas", "nomadpaas-hub", "nomadpaas-agent"];

/// An example of only some traits or policies is tried as part of this app.
const APP: &str = "\
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: web
      type: webservice
      properties: {image: example/shop:1, port: 8080, readinessProbe: {httpGet: {port: 8080}}}
";

fn examples_in(languages: &[&str]) -> Result<Vec<Example>> {
    let mut all = Vec::new();
    for page in manual::files("docs", "md")?.into_iter().chain(["README.md".into()]) {
        all.extend(manual::examples(page)?);
    }
    all.retain(|example| languages.contains(&example.language.as_str()));
    Ok(all)
}

/// The calls of the product's programs in a shell example, each without its redirections.
fn calls(example: &Example) -> Vec<Vec<String>> {
    let text = example.text.replace("\\\n", " ");
    let prompt = if example.language == "console" { "$ " } else { "" };
    let lines = text.lines().filter_map(|line| line.strip_prefix(prompt));
    let words = lines.filter_map(shlex::split);
    let call = |words: Vec<String>| {
        // The programs' names are also those of users, groups and units.
        let starts_it =
            |word: &str| ["|", "&&", "--", "sudo"].contains(&word) || word.contains('=');
        let start = (0..words.len()).find(|&at| {
            PROGRAMS.contains(&words[at].as_str()) && (at == 0 || starts_it(&words[at - 1]))
        })?;
        let words = words.into_iter().skip(start);
        let ends_it = |word: &String| word == "--" || word.starts_with(['|', '&', '<', '>']);
        Some(words.take_while(|word| !ends_it(word)).collect::<Vec<_>>())
    };
    words.filter_map(call).filter(|call| call.len() > 1).collect()
}

#[tokio::test]
async fn every_command_and_flag_in_an_example_exists() -> Result<()> {
    let (mut tried, mut refused) = (0, Vec::new());
    for example in examples_in(&["sh", "console"])? {
        for call in calls(&example) {
            // The programs refuse an unknown word before they get to `--help`, and then run nothing.
            let mut command = programs::command(&programs::find(&call[0])?);
            let ended = Finished::run(command.args(&call[1..]).arg("--help")).await?;
            refused.extend(ended.success().err().map(|it| format!("{}: {it}", example.place)));
            tried += 1;
        }
    }
    assert!(refused.is_empty(), "{}", refused.join("\n"));
    assert!(tried > 100, "found only {tried} commands");
    Ok(())
}

/// The whole app file that a YAML example stands for, if it is about an app.
fn app_file(yaml: &str) -> Option<String> {
    let within = |indent: &str| {
        let lines = yaml.lines().map(|line| [indent, line, "\n"].concat());
        Some(APP.to_owned() + &lines.collect::<String>())
    };
    match yaml.lines().next()? {
        "traits:" => within("      "),
        "policies:" => within("  "),
        _ => yaml.contains("kind: Application").then(|| yaml.to_owned()),
    }
}

#[tokio::test]
async fn every_app_in_an_example_renders() -> Result<()> {
    let (folder, mut tried, mut refused) = (TempDir::new()?, 0, Vec::new());
    for example in examples_in(&["yaml"])? {
        let Some(file) = app_file(&example.text) else { continue };
        fs::write(folder.path().join("app.yaml"), file).context("write the example")?;
        let mut render = programs::command(&programs::find("nomadpaas")?);
        render.args(["render", "--tenant", "acme"]).current_dir(&folder).env("HOME", folder.path());
        let ended = Finished::run(&mut render).await?;
        // A misspelled key is only a warning.
        if ended.code != Some(0) || ended.stderr.contains("warning") {
            refused.push(format!("{}: {}", example.place, ended.stderr));
        }
        tried += 1;
    }
    assert!(refused.is_empty(), "{}", refused.join("\n"));
    assert!(tried > 10, "found only {tried} apps");
    Ok(())
}

#[test]
fn every_message_on_the_troubleshooting_page_is_in_the_source() -> Result<()> {
    let mut source = String::new();
    for folder in ["agent/src", "hub/src", "hub/cli/src", "shared/src"] {
        for file in manual::files(folder, "rs")? {
            if file.to_string_lossy().contains("tests") {
                continue;
            }
            let text = manual::read(file)?;
            let code = text.lines().take_while(|line| *line != "mod tests {").map(str::trim);
            // A backslash continues a string on the next line.
            let code = code.filter(|line| !line.starts_with("//"));
            source.extend(code.map(|line| line.trim_end_matches('\\')));
        }
    }
    let page = manual::read("docs/troubleshooting.md")?;
    let messages = page.split("**`").skip(1).filter_map(|rest| Some(rest.split_once("`**")?.0));
    let (found, missing): (Vec<_>, Vec<_>) = messages.partition(|it| source.contains(it));
    assert!(missing.is_empty() && found.len() > 20, "no program says {missing:?}");
    Ok(())
}

#[test]
fn the_first_tutorial_shows_the_file_that_the_demo_deploys() -> Result<()> {
    let examples = manual::examples("docs/tutorials/first-app.md")?;
    let shown = examples.iter().find(|it| it.language == "yaml").context("it shows no file")?;
    assert!(manual::read("examples/hello.yaml")?.ends_with(&shown.text));
    Ok(())
}
