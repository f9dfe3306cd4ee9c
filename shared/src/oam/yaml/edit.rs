//! New trees made from old ones. Every node keeps its place in the file.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Node, Value};

impl Node {
    /// Maps merge key by key. Anything else, a list included, is replaced by the patch.
    pub fn merged(&self, patch: &Self) -> Self {
        let (Value::Map(base), Value::Map(changes)) = (&self.value, &patch.value) else {
            return patch.clone();
        };
        let mut entries: BTreeMap<_, _> = base.iter().cloned().collect();
        for (key, change) in changes {
            let node = entries.get(key).map_or_else(|| change.clone(), |old| old.merged(change));
            entries.insert(Rc::clone(key), node);
        }
        self.with_value(Value::Map(entries.into_iter().collect()))
    }

    /// This map with `key` set to `node`.
    pub fn with(&self, key: &str, node: Self) -> Self {
        let others = self.entries().iter().filter(|(name, _)| &**name != key).cloned();
        self.with_value(Value::Map(others.chain([(key.into(), node)]).collect()))
    }

    /// This map with no keys but `keys`.
    pub fn only(&self, keys: &[&str]) -> Self {
        let kept = self.entries().iter().filter(|(name, _)| keys.contains(&&**name));
        self.with_value(Value::Map(kept.cloned().collect()))
    }

    /// Another value in this node's place.
    pub fn with_value(&self, value: Value) -> Self {
        Self { position: Rc::clone(&self.position), value }
    }

    /// About as many bytes as it would take to write out.
    pub fn size(&self) -> usize {
        /// Indentation and punctuation.
        const OVERHEAD: usize = 8;

        let content = match &self.value {
            Value::Null => 0,
            Value::Scalar(text) => text.len(),
            Value::List(items) => items.iter().map(Self::size).sum(),
            Value::Map(entries) => entries.iter().map(|(key, node)| key.len() + node.size()).sum(),
        };
        OVERHEAD + content
    }

    pub(super) fn entries(&self) -> &[(Rc<str>, Self)] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }
}
