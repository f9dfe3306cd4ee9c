//! Defining classes. A claim keeps the class that it was last submitted with.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use nomadpaas_shared::names::ClassName;
use nomadpaas_shared::oam::resource::Class;

use crate::model::{About, App, ClassRecord, Draft, EventKind, Refusal, Result, World};

/// The limit of classes. They are all in memory, and every tenant chooses among them.
const MAX_CLASSES: usize = 200;

/// The built-in classes. An admin's class of the same name replaces one.
static SHIPPED: LazyLock<BTreeMap<ClassName, Arc<ClassRecord>>> = LazyLock::new(|| {
    let files =
        [include_str!("../../classes/postgresql.yaml"), include_str!("../../classes/redis.yaml")];
    let classes =
        files.map(|file| Class::parse(file.as_bytes()).expect("a shipped class is valid"));
    classes.map(|class| (class.name.clone(), Arc::new(unstored(&class)))).into()
});

fn unstored(class: &Class) -> ClassRecord {
    ClassRecord { name: class.name.clone(), document: class.source().to_owned(), generation: None }
}

pub fn find(world: &World, name: &ClassName) -> Option<Arc<ClassRecord>> {
    world.classes.get(name).or_else(|| SHIPPED.get(name)).cloned()
}

pub fn get(world: &World, name: &str) -> Result<Arc<ClassRecord>> {
    let class = name.parse().ok().and_then(|name| find(world, &name));
    class.ok_or_else(|| Refusal::NotFound.because(format!("there is no class {name:?}")))
}

pub fn all(world: &World) -> BTreeMap<&ClassName, &Arc<ClassRecord>> {
    SHIPPED.iter().chain(&world.classes).collect()
}

/// Creates or replaces a class, and says whether it is new.
pub fn put(draft: &mut Draft, class: &Class) -> Result<(Arc<ClassRecord>, bool)> {
    let (name, old) = (&class.name, find(draft, &class.name));
    if let Some(same) = old.as_ref().filter(|old| old.document == class.source()) {
        return Ok((Arc::clone(same), false));
    }
    if let Some(claim) = claim_of(draft, name)
        && old.iter().flat_map(|old| old.read()).any(|old| old.kind != class.kind)
    {
        return Err(Refusal::Conflict.because(format!(
            "a class with claims, {} among them, cannot change between a job and a module; give \
             it another name",
            claim.id
        )));
    }
    if old.is_none() && draft.classes.len() >= MAX_CLASSES {
        let detail = format!("a hub has at most {MAX_CLASSES} classes; delete some");
        return Err(Refusal::Forbidden.because(detail));
    }
    draft.event(EventKind::ClassPut, About::Hub, format!("defined the class {name}"));
    let generation = Some(draft.generation());
    Ok((draft.put(ClassRecord { generation, ..unstored(class) }), old.is_none()))
}

pub fn delete(draft: &mut Draft, name: &str) -> Result<()> {
    let class = get(draft, name)?;
    let obstacle = match claim_of(draft, &class.name) {
        _ if class.generation.is_none() => "comes with the hub; it can only be replaced".to_owned(),
        Some(claim) => format!("has claims, {} among them; delete them first", claim.id),
        None => {
            draft.remove(&*class);
            draft.event(EventKind::ClassDelete, About::Hub, format!("deleted the class {name}"));
            return Ok(());
        }
    };
    Err(Refusal::Conflict.because(format!("the class {name} {obstacle}")))
}

fn claim_of<'a>(world: &'a World, class: &ClassName) -> Option<&'a Arc<App>> {
    world.apps.values().find(|app| app.spec.claim().is_some_and(|claim| claim.class == *class))
}
