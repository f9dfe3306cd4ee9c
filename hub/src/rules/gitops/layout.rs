//! Reads the files of a commit: which of them count, and which object each document declares.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::api::source::FileNote;
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::names::{EnvId, EnvName, TenantName};
use nomadpaas_shared::oam::{self, Declaration, Declared};

use crate::model::git::Object;
use crate::model::{Refusal, remark};

/// The limit for one source. Each object takes a transaction of its own in the store.
const MAX_OBJECTS: usize = 1000;

/// Where a file is, under the source's path.
pub enum Place {
    /// Directly in it, where other tools keep files too.
    Top,
    /// Under `apps/` or `resources/`, with the subfolder that names its environment, if any.
    Workloads(Option<String>),
    /// Under `tenants/` or `clusters/`, which only an admin's source has.
    Fleet,
}

/// `None` for a file that is ignored. A symbolic link may stand for a whole folder.
pub fn place(path: &str, is_link: bool) -> Option<Place> {
    let parts: Vec<_> = path.split('/').collect();
    let ending = path.rsplit_once('.').map(|(_, ending)| ending.to_ascii_lowercase());
    let is_document = matches!(ending.as_deref(), Some("yaml" | "yml" | "json"));
    if !(is_document || is_link) || parts.iter().any(|part| part.starts_with('.')) {
        return None;
    }
    match parts[..] {
        ["apps" | "resources", env, _, ..] => Some(Place::Workloads(Some(env.to_owned()))),
        ["apps" | "resources", ..] => Some(Place::Workloads(None)),
        ["tenants" | "clusters", ..] => Some(Place::Fleet),
        [_] if is_document => Some(Place::Top),
        _ => None,
    }
}

pub struct File {
    pub path: String,
    pub place: Place,
    /// Its bytes, or why it was not read.
    pub content: Result<Vec<u8>, String>,
}

/// One commit, as far as it concerns a source.
#[derive(Default)]
pub struct Tree {
    pub commit: String,
    pub wanted: BTreeMap<Object, Wanted>,
    pub problems: Vec<FileNote>,
    pub warnings: Vec<FileNote>,
    /// The files at the top that hold nothing for the hub.
    pub foreign: BTreeSet<String>,
}

pub struct Wanted {
    pub file: String,
    pub digest: Hash,
    /// Only the document's text is kept, since YAML aliases can make the parsed form far larger.
    text: String,
    lines_before: usize,
}

impl Wanted {
    pub fn read(&self) -> crate::model::Result<Declared> {
        let document = "\n".repeat(self.lines_before) + &self.text;
        let read = oam::declarations(document.as_bytes()).ok().and_then(|mut all| all.pop());
        let unreadable = || Refusal::Invalid.because("the document cannot be read on its own");
        read.map(|it| it.declared).ok_or_else(unreadable)
    }
}

pub const NO_DOCUMENT: &str = "the file holds no document for the hub; fill it, or delete it";

impl Tree {
    /// `tenant` is the source's. A digest is made with `salt`, so that a weak secret in a document
    /// cannot be guessed from it.
    pub fn read(
        commit: String,
        files: Vec<File>,
        tenant: Option<&TenantName>,
        salt: &[u8],
    ) -> Self {
        let mut tree = Self { commit, ..Self::default() };
        let mut doubled = BTreeSet::new();
        for file in files {
            let found = objects(&file, tenant).unwrap_or_else(|notes| {
                tree.blame(&file.path, notes);
                Vec::new()
            });
            if found.is_empty() && tree.problems.last().is_none_or(|it| it.file != file.path) {
                tree.foreign.insert(file.path.clone());
            }
            for (object, Declaration { declared, text, lines_before }) in found {
                let warnings = declared.warnings().iter().cloned().map(FieldNote::from);
                tree.warnings.extend(about(&file.path, warnings.collect()));
                let is_full = tree.wanted.len() >= MAX_OBJECTS;
                match tree.wanted.entry(object) {
                    Entry::Occupied(first) => {
                        let (object, other) = (first.key().clone(), first.get().file.clone());
                        tree.blame(&file.path, whole(format!("the {object} is in {other} too")));
                        doubled.insert(object);
                    }
                    Entry::Vacant(_) if is_full => {
                        let detail = format!("a source has at most {MAX_OBJECTS} objects");
                        tree.blame(&file.path, whole(detail));
                        break;
                    }
                    Entry::Vacant(entry) => {
                        let digest = Hash::of(&(salt, text.trim_end()));
                        let file = file.path.clone();
                        entry.insert(Wanted { file, digest, text, lines_before });
                    }
                }
            }
        }
        // There is no telling which of the two is the mistake, so neither is applied.
        for object in doubled {
            if let Some(first) = tree.wanted.remove(&object) {
                tree.blame(&first.file, whole(format!("the {object} is declared twice")));
            }
        }
        tree
    }

    fn blame(&mut self, file: &str, notes: Vec<FieldNote>) {
        self.problems.extend(about(file, notes));
    }
}

/// The first few `notes` about a file, so that one file does not crowd out the others.
pub fn about(file: &str, notes: Vec<FieldNote>) -> impl Iterator<Item = FileNote> {
    notes.into_iter().take(10).map(move |note| FileNote { file: file.to_owned(), note })
}

/// A note about a file as a whole.
pub fn whole(detail: impl Into<String>) -> Vec<FieldNote> {
    vec![remark(detail)]
}

/// The objects that a file declares. The tenant comes from the source and the environment from the
/// folder, and a document can override neither.
fn objects(
    File { place, content, .. }: &File,
    tenant: Option<&TenantName>,
) -> Result<Vec<(Object, Declaration)>, Vec<FieldNote>> {
    let declarations = oam::declarations(content.as_ref().map_err(whole)?)
        .map_err(|found| found.errors.into_iter().map(FieldNote::from).collect::<Vec<_>>())?;
    let env = match place {
        Place::Workloads(Some(folder)) => folder.parse().map_err(|it| whole(format!("{it}")))?,
        Place::Top | Place::Workloads(None) | Place::Fleet => EnvName::default(),
    };
    if declarations.is_empty() && !matches!(place, Place::Top) {
        return Err(whole(NO_DOCUMENT));
    }
    let scope = EnvId { tenant: tenant.cloned().unwrap_or_else(TenantName::platform), env };
    let objects = declarations.into_iter().map(|declaration| {
        let object = match &declaration.declared {
            Declared::App(_) | Declared::Resource(_) if matches!(place, Place::Fleet) => {
                return Err(whole("an app goes under apps/, and a claim under resources/"));
            }
            Declared::App(file) => Object::App(scope.app(file.app.name.clone())),
            Declared::Resource(file) => Object::Resource(scope.app(file.name.clone())),
            Declared::Tenant(_) | Declared::Cluster(_) if tenant.is_some() => {
                return Err(whole("only an admin's source may declare a tenant or a cluster"));
            }
            Declared::Tenant(new) => Object::Tenant(new.name.clone()),
            Declared::Cluster(new) => Object::Cluster(new.name.clone()),
        };
        Ok((object, declaration))
    });
    objects.collect()
}
