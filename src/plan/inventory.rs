//! The `Cluster` documents of one commit.
//!
//! A cluster that a selector no longer finds is a target that has been removed. So while any of these documents cannot
//! be read, every plan with a selector is invalid, and keeps its version in force.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use schemars::SchemaGenerator;
use serde_json::Value;

use super::{
    problem::Problem,
    spec::{API_VERSION, CLUSTER_KIND, CLUSTER_NAME_RULE, ClusterDocument, is_cluster_name},
    types::{Flaw, Type, without_nulls},
    yaml::Document,
};
use crate::object::{Cluster, Json};

static TYPE: LazyLock<Arc<Type>> = LazyLock::new(|| Type::new(SchemaGenerator::subschema_for::<ClusterDocument>));

/// A valid `Cluster` document.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: Cluster,
    pub file: String,
    pub document: Value,
}

impl Member {
    pub fn parse(file: &str, document: &Document) -> Result<Self, Vec<Problem>> {
        let mut value = without_nulls(document.value.clone());
        let mut flaws = TYPE.check(&mut value);
        let name = value.text("/metadata/name");
        if flaws.is_empty() {
            let rules = [
                (
                    value.text("/apiVersion") == API_VERSION,
                    "/apiVersion",
                    format!("unknown version; use {API_VERSION}"),
                ),
                (value.text("/kind") == CLUSTER_KIND, "/kind", format!("unknown kind; did you mean {CLUSTER_KIND}?")),
                (is_cluster_name(name), "/metadata/name", CLUSTER_NAME_RULE.into()),
            ];
            flaws.extend(rules.iter().filter(|(holds, ..)| !holds).map(|(_, pointer, rule)| Flaw::new(pointer, rule)));
        }
        if !flaws.is_empty() {
            return Err(flaws.into_iter().map(|flaw| document.problem(&flaw.pointer, flaw.message)).collect());
        }
        Ok(Self { name: name.into(), file: file.into(), document: value })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory {
    pub members: BTreeMap<Cluster, Member>,
    /// Why it may be incomplete or wrong.
    pub problems: Vec<Problem>,
}

impl Inventory {
    /// `unreadable` are the problems in files that may hold further clusters.
    pub fn new(members: &[Member], mut unreadable: Vec<Problem>) -> Self {
        let mut members = members.to_vec();
        members.sort_by(|a, b| a.file.cmp(&b.file));
        let mut by_name: BTreeMap<Cluster, Member> = BTreeMap::new();
        for member in members {
            match by_name.get(&member.name) {
                Some(first) => {
                    let message = format!("the Cluster {} is also in {}; remove one", member.name, first.file);
                    unreadable.push(Problem::in_file(&member.file, message));
                }
                None => drop(by_name.insert(member.name.clone(), member)),
            }
        }
        unreadable.sort();
        Self { members: by_name, problems: unreadable }
    }
}
