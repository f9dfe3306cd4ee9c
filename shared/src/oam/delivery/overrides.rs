//! KubeVela's `override` policy, applied to the components' YAML tree.

use crate::oam::MAX_DOCUMENT_BYTES;
use crate::oam::component::MAX_COMPONENTS;
use crate::oam::field::{Field, listing, quoted};
use crate::oam::object::Object;
use crate::oam::traits::{MAX_TRAITS, deny_misplaced_properties};
use crate::oam::yaml::{Node, Value};

pub(super) struct Override<'a> {
    patches: Vec<Patch<'a>>,
    /// The components to keep, or `None` for all.
    selector: Option<Vec<Field<'a>>>,
}

struct Patch<'a> {
    field: Field<'a>,
    /// A whole name, in which `*` stands for any text.
    name: Option<&'a str>,
    kind: Option<&'a str>,
    traits: Vec<TraitPatch<'a>>,
}

struct TraitPatch<'a> {
    node: &'a Node,
    kind: &'a str,
    disable: bool,
}

/// How many more bytes overrides may produce. Without a limit, patches times components explode.
pub(super) struct Budget(usize);

impl<'a> Override<'a> {
    pub fn read(properties: &mut Object<'a>) -> Self {
        let patches = properties.at_most("components", MAX_COMPONENTS).into_iter();
        let selector = properties.get("selector").map(|field| {
            if field.node.is_empty() {
                field.error("this would keep no component; name some, or remove it to keep all");
            }
            field.at_most(MAX_COMPONENTS)
        });
        Self {
            patches: patches.filter_map(|it| it.object(|it| Some(Patch::read(it)))).collect(),
            selector,
        }
    }

    pub fn apply(
        &self,
        mut components: Vec<Node>,
        policy: Field<'_>,
        budget: &mut Budget,
    ) -> Option<Vec<Node>> {
        budget.spend(&components, policy)?;
        for patch in &self.patches {
            patch.apply(&mut components, budget)?;
        }
        if components.len() > MAX_COMPONENTS {
            return policy.refuse(format_args!("an app has at most {MAX_COMPONENTS} components"));
        }
        let Some(selector) = &self.selector else { return Some(components) };
        let names = || components.iter().filter_map(|component| text(component, "name"));
        for field in selector.iter().filter(|it| !names().any(|name| Some(name) == it.node.text()))
        {
            field.expected::<()>(format_args!("one of the components {}", listing(names())));
        }
        components.retain(|it| selector.iter().any(|name| name.node.text() == text(it, "name")));
        Some(components)
    }
}

impl<'a> Patch<'a> {
    fn read(patch: &mut Object<'a>) -> Self {
        // With its `name` misspelled, a patch would apply to every component.
        patch.deny_unknown_keys();
        let mut word = |key| patch.non_empty(key).and_then(Field::text);
        let (name, kind) = (word("name"), word("type"));
        patch.skip(&["properties"]);
        let traits = patch.at_most("traits", MAX_TRAITS).into_iter().filter_map(|field| {
            field.object(|patch| {
                patch.skip(&["properties"]);
                let disable = patch.or_default("disable");
                let kind = patch.require("type")?.text()?;
                deny_misplaced_properties(patch, kind);
                Some(TraitPatch { node: field.node, kind, disable })
            })
        });
        Self { field: patch.field, name, kind, traits: traits.collect() }
    }

    fn apply(&self, components: &mut Vec<Node>, budget: &mut Budget) -> Option<()> {
        let mut has_matched = false;
        for component in components.iter_mut().filter(|component| self.selects(component)) {
            has_matched = true;
            let is_replaced = self.kind.is_some_and(|kind| Some(kind) != text(component, "type"));
            *component = self.patched(&if is_replaced {
                let identity = component.only(&["name", "targetClusters", "dependsOn"]);
                identity.merged(&self.field.node.only(&["type"]))
            } else {
                component.clone()
            });
            budget.spend(std::slice::from_ref(component), self.field)?;
        }
        match (self.name.filter(|name| !name.contains('*')), self.kind) {
            _ if has_matched => {}
            (Some(_), Some(_)) => {
                components.push(self.patched(&self.field.node.only(&["name", "type"])));
            }
            (Some(name), None) => self.field.at("name").error(format_args!(
                "no component is named {}; use a whole name or `*`, or give a `type` to add one",
                quoted(name)
            )),
            (None, _) => self.field.warn("this has no effect: it matches no component"),
        }
        Some(())
    }

    fn selects(&self, component: &Node) -> bool {
        match self.name {
            Some(pattern) => text(component, "name").is_some_and(|name| matches(pattern, name)),
            None => self.kind.is_none_or(|kind| Some(kind) == text(component, "type")),
        }
    }

    fn patched(&self, component: &Node) -> Node {
        let mut traits = match component.get("traits").map(|traits| &traits.value) {
            Some(Value::List(traits)) => traits.clone(),
            _ => Vec::new(),
        };
        for TraitPatch { node, kind, disable } in &self.traits {
            let is_same = |own: &Node| text(own, "type") == Some(kind);
            if *disable {
                traits.retain(|own| !is_same(own));
            } else if let Some(own) = traits.iter_mut().rfind(|own| is_same(own)) {
                *own = with_properties(own, node);
            } else {
                traits.push(node.only(&["type", "properties"]));
            }
        }
        let traits = self.field.at("traits").node.with_value(Value::List(traits));
        with_properties(component, self.field.node).with("traits", traits)
    }
}

fn with_properties(base: &Node, patch: &Node) -> Node {
    match patch.get("properties") {
        Some(_) => base.merged(&patch.only(&["properties"])),
        None => base.clone(),
    }
}

fn text<'n>(node: &'n Node, key: &str) -> Option<&'n str> {
    node.get(key)?.text()
}

/// Matches `name` against a pattern with `*`. Unlike in KubeVela, the whole name must match.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    })
}

impl Budget {
    fn spend(&mut self, nodes: &[Node], cause: Field<'_>) -> Option<()> {
        let left = self.0.checked_sub(nodes.iter().map(Node::size).sum());
        self.0 = left.unwrap_or(0);
        left.map(drop)
            .or_else(|| cause.refuse("the overrides expand to too much text; split the app"))
    }
}

/// Every step of a merge counts, so this is several times what its result may be.
impl Default for Budget {
    fn default() -> Self {
        Self(16 * MAX_DOCUMENT_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_pattern_matches_whole_names_only() {
        assert!(matches("api", "api") && !matches("api", "api-gateway"));
        assert!(
            matches("api*", "api-gateway")
                && matches("*", "api")
                && matches("a*-*y", "api-gateway")
        );
        assert!(
            !matches("*api", "api-gateway")
                && !matches("a*a", "a")
                && !matches("a*x*y", "api-gateway")
        );
    }
}
