//! Reading the files that `-f` names, and pointing into them.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use nomadpaas_shared::model::app::Application;
use nomadpaas_shared::names::AppName;
use nomadpaas_shared::oam::resource::{self, Contents};
use nomadpaas_shared::oam::{self, Diagnostic};
use nomadpaas_shared::text::decode;

use super::AppRef;
use crate::input::{self, is_stdin};
use crate::terminal::{self, Text, Tone, human, text};

pub const DEFAULT_FILE: &str = "app.yaml";

#[derive(clap::Args)]
pub struct Source {
    /// A file of apps and claims, a folder of such files, or - for standard input. May be repeated
    /// [default: app.yaml]
    #[arg(short, long = "file", value_name = "PATH")]
    files: Vec<PathBuf>,
}

/// One app or claim, and the file that it is in.
pub struct Document {
    pub name: AppName,
    /// `None` for a claim, which becomes an app only when the hub fills in its class.
    pub app: Option<Application>,
    pub source: String,
    pub warnings: Vec<Diagnostic>,
    pub file: Rc<Input>,
}

impl Document {
    fn all(Contents { claims, apps }: Contents, file: &Rc<Input>) -> impl Iterator<Item = Self> {
        let claims = claims.into_iter().map(|it| (it.source().into(), it.name, None, it.warnings));
        let apps = apps.into_iter();
        let apps =
            apps.map(|it| (it.source().into(), it.app.name.clone(), Some(it.app), it.warnings));
        claims.chain(apps).map(|(source, name, app, warnings)| Self {
            name,
            app,
            source,
            warnings,
            file: Rc::clone(file),
        })
    }
}

impl Source {
    /// Reads every file, and prints its warnings and errors. Claims are returned before apps.
    pub fn read(&self) -> Result<Vec<Document>> {
        let (mut documents, mut refusals) = (Vec::<Document>::new(), Vec::new());
        for path in self.paths()? {
            let file = Rc::new(Input::read(&path)?);
            let contents = resource::parse(&file.bytes).unwrap_or_else(|diagnostics| {
                file.warn(&diagnostics.warnings);
                refusals.push(file.refuse(&diagnostics.errors));
                Contents::default()
            });
            for document in Document::all(contents, &file) {
                file.warn(&document.warnings);
                let name = &document.name;
                if let Some(duplicate) = documents.iter().find(|it| it.name == *name) {
                    let noun = if duplicate.app.is_some() { "app" } else { "resource" };
                    bail!("{} and {} both have the {noun} {name}", duplicate.file.name, file.name);
                }
                documents.push(document);
            }
        }
        ensure!(refusals.is_empty(), human::list(refusals));
        documents.sort_by_key(|it| it.app.is_some());
        Ok(documents)
    }

    fn paths(&self) -> Result<Vec<PathBuf>> {
        if self.files.is_empty() {
            let exists = Path::new(DEFAULT_FILE).exists();
            ensure!(
                exists,
                "there is no {DEFAULT_FILE} here; name a file with -f, or create one with \
                 `nomadpaas init`"
            );
            return Ok(vec![DEFAULT_FILE.into()]);
        }
        let mut paths = Vec::new();
        for path in &self.files {
            if path.is_dir() && !is_stdin(path) {
                let name = path.display();
                let inside = files_in(path).with_context(|| format!("cannot read {name}"))?;
                ensure!(!inside.is_empty(), "{name} has no .yaml, .yml or .json file");
                paths.extend(inside);
            } else {
                paths.push(path.clone());
            }
        }
        Ok(paths)
    }
}

/// The YAML and JSON files in `folder`, by name. Hidden files are skipped.
fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().to_lowercase());
        let is_document = matches!(name.rsplit_once('.'), Some((_, "yaml" | "yml" | "json")));
        if is_document && !name.starts_with('.') && !path.is_dir() {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

/// The app in `./app.yaml`.
pub fn local_app() -> Result<AppRef> {
    let path = Path::new(DEFAULT_FILE);
    ensure!(
        path.exists(),
        "there is no {DEFAULT_FILE} in this folder, so name an app; `nomadpaas apps` lists them"
    );
    match oam::parse(&Input::read(path)?.bytes).as_deref() {
        Ok([only]) => Ok(AppRef::Name(only.app.name.clone())),
        Ok(several) => {
            let names = human::list(several.iter().map(|it| &it.app.name));
            bail!("name one of the apps in {DEFAULT_FILE}: {names}")
        }
        Err(_) => bail!(
            "cannot read the app's name from {DEFAULT_FILE}, which has errors; name an app, \
             or run `nomadpaas plan` to see them"
        ),
    }
}

pub struct Input {
    name: String,
    pub bytes: Vec<u8>,
}

impl Input {
    pub fn read(path: &Path) -> Result<Self> {
        let name = if is_stdin(path) { "<stdin>".to_owned() } else { path.display().to_string() };
        let read = || {
            let mut bytes = Vec::new();
            // One byte past the limit is enough for the parser to refuse the file.
            let mut file = input::open(path)?.take(oam::MAX_DOCUMENT_BYTES as u64 + 1);
            file.read_to_end(&mut bytes).map(|_| bytes)
        };
        let bytes = read().with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, bytes })
    }

    pub fn warn(&self, warnings: &[Diagnostic]) {
        self.report(&Tone::Warning.on("warning:"), warnings);
    }

    /// Prints `errors`, and returns an error that counts them.
    pub fn refuse(&self, errors: &[Diagnostic]) -> anyhow::Error {
        self.report(&Tone::Error.on("error:"), errors);
        anyhow!("{} has {}", self.name, human::count(errors.len(), "error"))
    }

    fn report(&self, severity: &Text, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            let line = diagnostic.location.line;
            let place = line.map(|line| format!(":{line}")).unwrap_or_default();
            let place = Tone::Bold.on(format_args!("{}{place}:", self.name));
            terminal::explain(text![place, " ", severity.clone(), " "], diagnostic);
            // The line may hold a secret, so keep it out of CI logs.
            if let Some(excerpt) =
                line.filter(|_| terminal::is_interactive()).and_then(|it| self.quote(it))
            {
                terminal::note(excerpt);
            }
        }
    }

    fn quote(&self, number: u32) -> Option<Text> {
        /// A file of JSON may be one line.
        const MAX_LINE_BYTES: usize = 200;

        let content = decode(&self.bytes).ok()?;
        let line = content.lines().nth(number.checked_sub(1)? as usize)?;
        let margin = Tone::Dim.on(format_args!("{number:>5} │ "));
        (line.len() <= MAX_LINE_BYTES).then(|| text![margin, line])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_in(files: &[(&str, &str)]) -> Result<String> {
        let folder = tempfile::tempdir()?;
        fs::create_dir(folder.path().join("old.yaml"))?;
        for (file, app) in files {
            let example = include_str!("../../../../examples/worker.yaml");
            fs::write(folder.path().join(file), example.replace("queue", app))?;
        }
        let documents = Source { files: vec![folder.path().into()] }.read()?;
        Ok(human::list(documents.iter().map(|it| &it.name)))
    }

    #[test]
    fn a_folder_gives_its_documents_in_order_and_nothing_else() {
        let files = [("2.YML", "b"), ("1.yaml", "c"), ("._1.yaml", "x"), ("1.yaml~", "y")];
        assert_eq!(names_in(&files).unwrap(), "c, b");
    }

    #[test]
    fn a_folder_that_is_empty_doubled_or_partly_wrong_gives_nothing() {
        for (files, cause) in [
            (&[][..], "has no .yaml"),
            (&[("1.yaml", "a"), ("2.yaml", "a")], "2.yaml both have the app a"),
            (&[("1.yaml", "a"), ("2.yaml", "Not A Name")], "2.yaml has 1 error"),
        ] {
            let said = names_in(files).unwrap_err().to_string();
            assert!(said.contains(cause), "{said}");
        }
    }
}
