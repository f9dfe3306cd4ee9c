//! Matches what a file says against the words that are known.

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
    let nearest = nearest(name, names())?;
    field.refuse(format_args!(
        "{given} is not a known {noun} type (add-ons and custom definitions are Kubernetes-only); \
         the nearest is `{nearest}`, out of {all}"
    ))
}

/// Names what a stray key was most likely meant as, in a map that has the `known` keys.
pub(super) fn meant_key(stray: &str, known: &[&str]) -> Option<String> {
    /// Kubernetes' keys, whose counterparts are not spelled like them: the stray key, a key of the
    /// maps in which the hint holds, and the hint.
    const HABITS: [(&str, &str, &str); 5] = [
        ("replicas", "count", "`count`"),
        ("replicas", "hostAliases", "`replicas` in a `scaler` trait"),
        ("replicas", "traits", "`replicas` in a `scaler` trait"),
        ("resources", "limit", "`cpu`, with `memory` and `limit`"),
        ("command", "cmd", "`cmd`"),
    ];

    match HABITS.iter().find(|(key, sibling, _)| *key == stray && known.contains(sibling)) {
        Some((_, _, hint)) => Some((*hint).to_owned()),
        None => nearest(stray, known.iter().copied()).map(|key| format!("`{key}`")),
    }
}

/// Whether `typed` is `word` with a few slips, or half of it or more.
pub(super) fn is_near_miss(typed: &str, word: &str) -> bool {
    const SLIPS: usize = 3;

    let (typed, word) = (typed.to_lowercase(), word.to_lowercase());
    (typed.len() * 2 >= word.len() && word.contains(&typed))
        || (typed.len() <= word.len() + SLIPS && strsim::osa_distance(&typed, &word) <= SLIPS)
}

/// The word that `typed` most resembles.
pub(super) fn nearest<'w>(
    typed: &str,
    words: impl IntoIterator<Item = &'w str>,
) -> Option<&'w str> {
    /// Longer than any known word. Comparing costs the product of the lengths.
    const COMPARED: usize = 40;

    let typed: String = typed.chars().take(COMPARED).collect::<String>().to_lowercase();
    let scored = words.into_iter().map(|it| (strsim::jaro_winkler(&typed, &it.to_lowercase()), it));
    scored.min_by(|(a, _), (b, _)| b.total_cmp(a)).map(|(_, word)| word)
}
