//! Reads a crate's source, and lists what each of its top-level modules imports from the others.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs, mem};

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Expr, ExprLit, ItemMod, ItemUse, Lit, LitStr, Meta, UseTree};

pub struct Crate {
    /// The top-level modules.
    pub modules: BTreeSet<String>,
    pub imports: Vec<Import>,
}

/// A path that leads out of a top-level module, in a `use` or anywhere else.
pub struct Import {
    pub from: String,
    /// The top-level module that it leads to. `None` stands for the crate's root file.
    pub to: Option<String>,
    /// From the crate's root. It is empty for the root itself, as in `use crate::*`.
    pub path: Vec<String>,
    place: String,
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = if self.path.is_empty() { "*".into() } else { self.path.join("::") };
        write!(f, "{}: `crate::{path}`", self.place)
    }
}

impl Crate {
    /// Follows every `mod` from `lib.rs` and `main.rs` in the folder `src`, whatever its `cfg`.
    pub fn read(src: &Path) -> Self {
        let mut reader = Reader { folder: src.to_owned(), ..Reader::default() };
        for root in ["lib.rs", "main.rs"].map(|it| src.join(it)).iter().filter(|it| it.exists()) {
            reader.read(root);
        }
        assert!(!reader.modules.is_empty(), "{} has no modules", src.display());
        let Reader { modules, mut imports, reexports, .. } = reader;
        for import in &mut imports {
            let first = import.path.first();
            let candidates = [first, first.and_then(|name| reexports.get(name))];
            import.to = candidates.into_iter().flatten().find(|it| modules.contains(*it)).cloned();
        }
        imports.retain(|import| import.to.as_ref() != Some(&import.from));
        Self { modules, imports }
    }
}

#[derive(Default)]
struct Reader {
    file: PathBuf,
    /// The module being read, and the folder with the files of its submodules.
    module: Vec<String>,
    folder: PathBuf,
    modules: BTreeSet<String>,
    imports: Vec<Import>,
    /// Each name that the root file has a `use` for, and the first segment of that `use`.
    reexports: BTreeMap<String, String>,
}

impl Reader {
    fn read(&mut self, file: &Path) {
        let parse = || anyhow::Ok(syn::parse_file(&fs::read_to_string(file)?)?);
        let syntax = parse().unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        let outer = mem::replace(&mut self.file, file.to_owned());
        self.visit_file(&syntax);
        self.file = outer;
    }

    /// Records a path that starts with `crate`, `super` or `self`. Any other path starts with
    /// another crate, or with a name that a recorded `use` has brought in.
    fn record(&mut self, segments: &[Ident]) {
        let (Some(from), Some(first)) = (self.module.first(), segments.first()) else { return };
        if first != "crate" && first != "super" && first != "self" {
            return;
        }
        let mut path = self.module.clone();
        for segment in segments.iter().map(Ident::to_string) {
            match segment.as_str() {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" => {}
                _ => path.push(segment),
            }
        }
        let place = format!("{}:{}", self.file.display(), first.span().start().line);
        self.imports.push(Import { from: from.clone(), to: None, path, place });
    }

    fn use_tree(&mut self, prefix: &[Ident], tree: &UseTree) {
        let with = |last: &Ident| [prefix, std::slice::from_ref(last)].concat();
        let (path, name) = match tree {
            UseTree::Path(it) => return self.use_tree(&with(&it.ident), &it.tree),
            UseTree::Group(it) => return it.items.iter().for_each(|it| self.use_tree(prefix, it)),
            UseTree::Glob(_) => return self.record(prefix),
            UseTree::Name(it) => (with(&it.ident), &it.ident),
            UseTree::Rename(it) => (with(&it.ident), &it.rename),
        };
        if self.module.is_empty() {
            let first = path.iter().find(|it| *it != "crate" && *it != "self");
            self.reexports.extend(first.map(|first| (name.to_string(), first.to_string())));
        }
        self.record(&path);
    }

    /// Finds the paths in the arguments of a macro or an attribute, which `syn` leaves as tokens.
    /// An attribute may also quote one, as in `#[serde(with = "crate::model::time")]`.
    fn tokens(&mut self, tokens: TokenStream, in_attribute: bool) {
        let (mut path, mut colons) = (Vec::new(), 0);
        for token in tokens {
            let continues = colons == 2;
            match token {
                TokenTree::Punct(it) if it.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(it) if continues => path.push(it),
                TokenTree::Group(it) if continues && it.delimiter() == Delimiter::Brace => {
                    if let Ok(tree) = syn::parse2(TokenTree::Group(it).into()) {
                        self.use_tree(&path, &tree);
                    }
                    path.clear();
                }
                other => {
                    // Alone, `crate` and `super` are a visibility, as in `pub(crate)`.
                    if path.len() > 1 || continues {
                        self.record(&path);
                    }
                    path.clear();
                    match other {
                        TokenTree::Ident(it) => path.push(it),
                        TokenTree::Group(it) => self.tokens(it.stream(), in_attribute),
                        TokenTree::Literal(_) if in_attribute => {
                            let text = syn::parse2::<LitStr>(other.into());
                            if let Ok(quoted) = text.and_then(|text| text.parse()) {
                                self.visit_path(&quoted);
                            }
                        }
                        _ => {}
                    }
                }
            }
            colons = 0;
        }
        if path.len() > 1 {
            self.record(&path);
        }
    }
}

impl Visit<'_> for Reader {
    fn visit_item_mod(&mut self, item: &ItemMod) {
        let name = item.ident.to_string();
        if self.module.is_empty() {
            self.modules.insert(name.clone());
        }
        let (outer, own) = (self.folder.clone(), self.folder.join(&name));
        self.module.push(name);
        self.folder.clone_from(&own);
        if item.content.is_some() {
            visit::visit_item_mod(self, item);
        } else if let Some(path) = path_attribute(item) {
            let file = self.file.with_file_name(path);
            self.folder = file.with_file_name("");
            self.read(&file);
        } else {
            let file = Some(own.with_extension("rs")).filter(|file| file.exists());
            self.read(&file.unwrap_or_else(|| own.join("mod.rs")));
        }
        self.module.pop();
        self.folder = outer;
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.use_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.record(&path.segments.iter().map(|it| it.ident.clone()).collect::<Vec<_>>());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.tokens(call.tokens.clone(), false);
    }

    fn visit_meta_list(&mut self, attribute: &syn::MetaList) {
        self.tokens(attribute.tokens.clone(), true);
    }

    /// `pub(in crate::a)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn path_attribute(item: &ItemMod) -> Option<String> {
    let attribute = item.attrs.iter().find(|it| it.path().is_ident("path"))?;
    let Meta::NameValue(pair) = &attribute.meta else { return None };
    let Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) = &pair.value else { return None };
    Some(path.value())
}
