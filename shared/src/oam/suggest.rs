//! Looks up types and keys, and suggests the nearest known one for a typo.

use super::field::{Field, listing, quoted};

/// Finds a `type` in `table`, or explains why it is not there.
pub(super) fn lookup<T: Copy>(
    field: Field<'_>,
    noun: &str,
    table: &[(&str, T)],
    kubernetes_only: &[&str],
) -> Option<T> {
    let given = field.text()?;
    // KubeVela pins a definition's revision as `webservice@v1`.
    let name = given.split_once('@').map_or(given, |(name, _revision)| name);
    if let Some((_, found)) = table.iter().find(|(known, _)| *known == name) {
        if name != given {
            field.warn(format_args!("the revision is ignored: {name} has only one here"));
        }
        return Some(*found);
    }
    let names = || table.iter().map(|(name, _)| *name);
    let (given, all) = (quoted(name), listing(names()));
    if kubernetes_only.contains(&name) {
        return field
            .refuse(format_args!("{given} is a Kubernetes-only {noun} type; use one of {all}"));
    }
    let remedy = nearest(name, names())
        .map_or_else(|| "choose one".to_owned(), |it| format!("the nearest is `{it}`,"));
    field.refuse(format_args!(
        "{given} is not a known {noun} type (add-ons and custom definitions are Kubernetes-only); \
         {remedy} out of {all}"
    ))
}

/// Suggests what an unknown key was meant to be, in a map that has the `known` keys.
pub(super) fn suggest_key(unknown: &str, known: &[&str]) -> Option<String> {
    /// Kubernetes keys that have another name here. Each row has the unknown key, a known key that
    /// identifies the maps where the hint applies, and the hint.
    const KUBERNETES_KEYS: [(&str, &str, &str); 5] = [
        ("replicas", "count", "`count`"),
        ("replicas", "hostAliases", "`replicas` in a `scaler` trait"),
        ("replicas", "traits", "`replicas` in a `scaler` trait"),
        ("resources", "limit", "`cpu`, with `memory` and `limit`"),
        ("command", "cmd", "`cmd`"),
    ];

    match KUBERNETES_KEYS
        .iter()
        .find(|(key, sibling, _)| *key == unknown && known.contains(sibling))
    {
        Some((_, _, hint)) => Some((*hint).to_owned()),
        None => nearest(unknown, known.iter().copied()).map(|key| format!("`{key}`")),
    }
}

/// Whether `typed` is within a few edits of `word`, or is a substring of at least half its length.
pub(super) fn is_near_miss(typed: &str, word: &str) -> bool {
    const MAX_EDITS: usize = 3;

    let (typed, word) = (typed.to_lowercase(), word.to_lowercase());
    (typed.len() * 2 >= word.len() && word.contains(&typed))
        || (typed.len() <= word.len() + MAX_EDITS
            && strsim::osa_distance(&typed, &word) <= MAX_EDITS)
}

/// The word that `typed` most resembles, if any is near enough to have been meant.
pub(super) fn nearest<'w>(
    typed: &str,
    words: impl IntoIterator<Item = &'w str>,
) -> Option<&'w str> {
    /// Longer than any known word. Comparing costs the product of the lengths.
    const COMPARED: usize = 40;

    let typed: String = typed.chars().take(COMPARED).collect();
    let score = |word: &str| strsim::jaro_winkler(&typed.to_lowercase(), &word.to_lowercase());
    let near = words.into_iter().filter(|word| is_near(&typed, word));
    near.min_by(|a, b| score(b).total_cmp(&score(a)))
}

/// Whether the two differ by about one edit in four letters (`imgae`), or one is a prefix of the
/// other (`max`, `maximum`), or they start with the same word (`cpuPercent`, `cpuUtil`).
fn is_near(typed: &str, known: &str) -> bool {
    let (typed, known) = (words(typed), words(known));
    let (a, b) = (typed.concat(), known.concat());
    let is_prefix = a.len().min(b.len()) >= 3 && (a.starts_with(&b) || b.starts_with(&a));
    strsim::osa_distance(&a, &b) <= (a.len().max(b.len()) / 4).max(1)
        || is_prefix
        || typed.first() == known.first()
}

/// The words of a key in any style, in lower case: `ipAllowList` and `ip-allow-list` give the same.
pub(super) fn words(key: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for character in key.chars() {
        if character.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if character.is_alphanumeric() { character } else { ' ' });
        previous = character;
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}
