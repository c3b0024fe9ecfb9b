//! Small pieces of the messages that people read.

use std::collections::BTreeMap;

/// Gathers the values that have equal keys, in the order in which each key first appears.
pub fn gather<K: Ord + Clone, V>(items: impl IntoIterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    let mut places = BTreeMap::new();
    for (key, value) in items {
        let place = *places.entry(key.clone()).or_insert(groups.len());
        match groups.get_mut(place) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups
}

/// Whether `word` is `meant`, but for at most `typos` letters that are wrong, missing, extra or swapped.
pub fn is_within_typos(word: &str, meant: &str, typos: usize) -> bool {
    // Lengths rule out most words, and cost far less to compare.
    word.chars().count().abs_diff(meant.chars().count()) <= typos && strsim::damerau_levenshtein(word, meant) <= typos
}

/// A list in words, with at most `most` of its items named.
pub fn some(items: impl IntoIterator<Item = impl std::fmt::Display>, most: usize) -> String {
    let mut names: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if names.len() > most {
        let more = format!("{} more", names.split_off(most - 1).len());
        names.push(more);
    }
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

/// A hook's log follows the cause of its failure, on lines of its own. What is added to the cause goes between them.
pub fn split_off_the_log(message: &str) -> (&str, &str) {
    message.split_at(message.find('\n').unwrap_or(message.len()))
}

/// A server's message, fit to be a part of one of ours.
pub fn one_line(message: &str) -> String {
    message.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(600).collect()
}

/// Such as "1 plan" or "3 plans".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as "1.25 GB".
pub fn bytes(count: u64) -> String {
    indicatif::DecimalBytes(count).to_string()
}
