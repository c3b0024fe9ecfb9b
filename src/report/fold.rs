//! Makes one line of the warnings that differ only in what they are about.

use std::{collections::BTreeSet, ops::Range};

use crate::words::{gather, some};

/// `subjects` are such as "Deployment shop/web" or "shop/web.yaml:3:1".
pub fn fold(warnings: &[String], subjects: &BTreeSet<String>) -> Vec<String> {
    let parts = warnings.iter().map(|warning| {
        let subject = first_subject(warning, subjects).unwrap_or(0..0);
        ((&warning[..subject.start], &warning[subject.end..]), &warning[subject])
    });
    let line = |((before, after), mut subjects): ((&str, &str), Vec<&str>)| {
        subjects.dedup();
        let others = some(&subjects[1..], 4);
        let likewise = if others.is_empty() { others } else { format!(" (likewise {others})") };
        format!("{before}{}{after}{likewise}", subjects[0])
    };
    gather(parts).into_iter().map(line).collect()
}

/// A subject is one word or two.
fn first_subject(text: &str, subjects: &BTreeSet<String>) -> Option<Range<usize>> {
    let starts = [0].into_iter().chain(text.match_indices(' ').map(|(space, _)| space + 1));
    let candidates = starts.flat_map(|start| {
        let ends = text[start..].match_indices(' ').map(move |(space, _)| start + space).chain([text.len()]);
        ends.take(2).map(move |end| start..start + text[start..end].trim_end_matches([':', ';', ',']).len())
    });
    candidates.into_iter().find(|range| subjects.contains(&text[range.clone()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_that_differ_only_in_their_object_or_file_share_a_line() {
        let subjects = ["Job shop/a", "Job shop/b", "ClusterRole c", "a.yaml:1:2", "b.yaml:3:4"].map(String::from);
        let warnings = [
            "shop: Job shop/a on blue has finished",
            "größe is odd",
            "a.yaml:1:2: spec.x: unknown field",
            "shop: Job shop/b on blue has finished",
            "shop: Job shop/b on red has finished",
            "shop: ClusterRole c on blue has finished",
            "b.yaml:3:4: spec.x: unknown field",
            "größe is odd",
        ];
        assert_eq!(
            fold(&warnings.map(String::from), &subjects.into()),
            [
                "shop: Job shop/a on blue has finished (likewise Job shop/b and ClusterRole c)",
                "größe is odd",
                "a.yaml:1:2: spec.x: unknown field (likewise b.yaml:3:4)",
                "shop: Job shop/b on red has finished",
            ]
        );
    }
}
