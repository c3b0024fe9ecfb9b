//! Which objects a patch is for.

use kube::core::{Expression, Selector as Labels, SelectorExt};
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use crate::{
    object::{
        GroupKind, Json, ObjectId,
        json::{ANNOTATIONS, LABELS},
    },
    plan::spec::Selector,
};

pub struct Matcher {
    /// For the group, version, kind, name and namespace.
    patterns: Vec<Option<Regex>>,
    labels: Labels,
    annotations: Labels,
}

impl Matcher {
    pub fn new(target: &Selector) -> Result<Self, String> {
        let pattern = |pattern: &String| {
            let whole = || RegexBuilder::new(&format!("^(?:{pattern})$")).size_limit(1 << 20).build();
            let bad = |_| format!("{pattern:?} in its target is not a regular expression; for any name write .*");
            (!pattern.is_empty()).then(whole).transpose().map_err(bad)
        };
        let patterns = [&target.group, &target.version, &target.kind, &target.name, &target.namespace];
        Ok(Self {
            patterns: patterns.into_iter().map(pattern).collect::<Result<_, _>>()?,
            labels: parse(&target.label_selector)?,
            annotations: parse(&target.annotation_selector)?,
        })
    }

    /// For the object that a strategic merge patch names.
    pub fn exactly(patch: &Value) -> Result<Self, String> {
        Self::new(&Selector {
            group: regex::escape(&GroupKind::of(patch).group),
            kind: regex::escape(patch.text("/kind")),
            name: regex::escape(patch.text("/metadata/name")),
            namespace: regex::escape(patch.text("/metadata/namespace")),
            ..Selector::default()
        })
    }

    pub fn matches(&self, id: &ObjectId, object: &Value) -> bool {
        let version = object.text("/apiVersion").rsplit('/').next().unwrap_or_default();
        let values = [&*id.kind.group, version, &id.kind.kind, &id.name, &id.namespace];
        let map = |map: &str| object.fields(map).map(|(key, value)| (key.clone(), value.text("").to_owned())).collect();
        self.patterns.iter().zip(values).all(|(pattern, value)| pattern.as_ref().is_none_or(|p| p.is_match(value)))
            && self.labels.matches(&map(LABELS))
            && self.annotations.matches(&map(ANNOTATIONS))
    }
}

/// A selector as `kubectl get -l` takes it.
fn parse(selector: &str) -> Result<Labels, String> {
    let mut in_set = false;
    let terms = selector.split(|c| {
        in_set = (in_set || c == '(') && c != ')';
        c == ',' && !in_set
    });
    let terms = terms.map(str::trim).filter(|term| !term.is_empty());
    terms
        .map(|text| term(text).ok_or_else(|| format!("{text:?} is not a selector; write it as for kubectl get -l")))
        .collect()
}

fn term(text: &str) -> Option<Expression> {
    let word = |text: &str| Some(text.trim().to_owned()).filter(|word| !word.contains([' ', '=', '!', '(', ')']));
    if let Some((head, values)) = text.strip_suffix(')').and_then(|text| text.split_once('(')) {
        let values = values.split(',').map(word).collect::<Option<_>>()?;
        return match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => Some(Expression::In(key.into(), values)),
            [key, "notin"] => Some(Expression::NotIn(key.into(), values)),
            _ => None,
        };
    }
    Some(match (text.split_once("!="), text.split_once("==").or(text.split_once('=')), text.strip_prefix('!')) {
        (Some((key, value)), ..) => Expression::NotEqual(word(key)?, word(value)?),
        (_, Some((key, value)), _) => Expression::Equal(word(key)?, word(value)?),
        (.., Some(key)) => Expression::DoesNotExist(word(key)?),
        _ => Expression::Exists(word(text)?),
    })
}
