//! A document as it may be shown, without the values of its inline secrets.
//!
//! This finds secrets by their keys in the tree, and not from the parsed app. So it also hides
//! values that no environment uses.

use std::collections::BTreeSet;

use super::Manifest;
use super::yaml::{self, Node, Value};

pub(super) const HIDDEN: &str = "(hidden)";

/// The annotation in which kubectl keeps a copy of the whole file, secrets included.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

impl Manifest {
    /// The document for display: as written if it has no secrets, or else [`Self::normalized`].
    pub fn shown(&self) -> String {
        match self.redacted() {
            (_, 0) => self.source().trim_start_matches('\n').to_owned(),
            (text, _) => text,
        }
    }

    /// The document without its secrets and in one standard layout, so that a diff ignores layout.
    pub fn normalized(&self) -> String {
        self.redacted().0
    }

    /// The text, and how many values it hides.
    fn redacted(&self) -> (String, usize) {
        let documents = yaml::load(self.source().as_bytes()).unwrap_or_default();
        let Some(root) = documents.first().map(|it| &it.root) else { return (String::new(), 1) };
        // Secrets are identified by pointer, which an alias shares with its anchor. Comparing their
        // text would hide any equal value too, and so reveal the secret.
        let mut secret = BTreeSet::new();
        collect(root, Within::Other, &mut secret);
        let text =
            root.to_yaml(&|text| if secret.contains(&text.as_ptr()) { HIDDEN } else { text });
        (text, secret.len())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Other,
    Secret,
    Values,
}

fn collect(node: &Node, within: Within, found: &mut BTreeSet<*const u8>) {
    match &node.value {
        Value::Scalar(text) if within == Within::Values => _ = found.insert(text.as_ptr()),
        Value::Null | Value::Scalar(_) => {}
        Value::List(items) => items.iter().for_each(|item| collect(item, within, found)),
        Value::Map(entries) => {
            for (key, node) in entries {
                let within = match (within, &**key) {
                    (Within::Values, _)
                    | (Within::Secret, "data")
                    | (_, "stringData" | LAST_APPLIED) => Within::Values,
                    (_, "secret") => Within::Secret,
                    _ => Within::Other,
                };
                collect(node, within, found);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::oam::parse;

    const FILE: &str = r#"
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: web  # a comment
      type: worker
      properties:
        image: a:1
        cmd: ["", "null", "a: b", "- x", "one\n\n  two\n", "one\ntwo", " one\ntwo", "é # \"", "*"]
        env: {}
"#;

    #[test]
    fn a_tidied_document_means_the_same_and_one_without_secrets_is_shown_as_written() {
        let file = parse(FILE.as_bytes()).unwrap().remove(0);
        let again = parse(file.normalized().as_bytes()).unwrap().remove(0);
        assert!(again.means(&file), "{}", file.normalized());
        assert_eq!(again.normalized(), file.normalized());
        assert_eq!(file.shown(), FILE.trim_start());
    }

    #[test]
    fn no_inline_value_is_shown_however_it_gets_there() {
        let storage = "{type: storage, properties: {secret: [{name: db, mountPath: /db, \
                       stringData: {a: *early, b: plain-leak, c: 'a:1'}, data: {d: bGVhaw==}}]}}";
        let unused = "{type: storage, properties: {secret: [{name: x, mountPath: /x, \
                      data: {e: bGVhaw==}}]}}";
        let text = format!(
            "{FILE}      traits: [{storage}]  # was: comment-leak\n  policies: [{{type: override, \
             environments: [prod], properties: {{components: [{{traits: [{unused}]}}]}}}}]\n"
        )
        .replace(
            "{name: shop}",
            "{name: shop, annotations: {note: &early anchored-leak, \
             kubectl.kubernetes.io/last-applied-configuration: copied-leak}}",
        );
        let shown = parse(text.as_bytes()).unwrap().remove(0).shown();
        assert!(!shown.contains("leak") && !shown.contains("bGVhaw"), "{shown}");
        let refusal = format!("{:?}", parse(shown.as_bytes()).unwrap_err());
        assert!(refusal.contains("the hub hides this value"), "{refusal}");
        assert!(shown.contains("image: a:1") && shown.contains("c: \"(hidden)\""), "{shown}");
    }
}
