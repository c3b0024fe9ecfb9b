//! `validate` and `render`, which need no cluster.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::json;

use super::{
    ERROR, OK,
    args::{Common, Output},
    complain, print, print_json, warn,
};
use crate::{
    kinds::Kind,
    plan::{Catalog, Exit, Problem, Scopes, spec::ConflictResolution, yaml},
    planner::{self, Agreement},
    report::{count, mask},
    work::{self, Shape},
};

fn read(common: &Common) -> Result<Catalog> {
    let source = common.source(true)?;
    let checkout = source.checkout()?;
    let files = checkout.files()?;
    if let Err(why) = files.resolve(&source.path) {
        // It goes with the last plan in it, and the pull request that reverts that plan must pass.
        let had_it = checkout
            .revision()
            .into_iter()
            .flat_map(|head| head.lineage())
            .take(100)
            .any(|past| past.has(&source.path));
        if !had_it {
            bail!("--path {} {why}", source.path);
        }
    }
    Catalog::read(&files, &source.path, &Scopes::new())
}

/// What is wrong with each plan, and between plans.
fn problems(catalog: &Catalog, agreement: &Agreement<'_>) -> Vec<Problem> {
    let disputes =
        agreement.disputes.iter().map(|(plan, message)| Problem::in_file(&catalog.plans[*plan].file, message));
    catalog.problems().into_iter().cloned().chain(disputes).collect()
}

pub fn validate(common: &Common) -> Result<u8> {
    let catalog = read(common)?;
    let problems = problems(&catalog, &planner::reconcile_offline(&catalog));
    if common.wants_json()? {
        let plans: Vec<_> = catalog
            .plans
            .iter()
            .map(|(name, plan)| json!({"name": name, "file": plan.file, "valid": plan.version.is_ok()}))
            .collect();
        print_json(&json!({"plans": plans, "errors": problems, "warnings": catalog.warnings().collect::<Vec<_>>()}))?;
    } else {
        catalog.warnings().for_each(warn);
        problems.iter().for_each(complain);
        print(match (catalog.plans.len(), problems.len()) {
            (0, 0) => "No plans were found.\n".into(),
            (plans, 0) => format!("{} checked, no errors.\n", count(plans, "plan")),
            (plans, errors) => format!("{} checked, {}.\n", count(plans, "plan"), count(errors, "error")),
        });
    }
    Ok(if problems.is_empty() { OK } else { ERROR })
}

pub fn render(common: &Common, show_secrets: bool) -> Result<u8> {
    let catalog = read(common)?;
    let agreement = planner::reconcile_offline(&catalog);
    let problems = problems(&catalog, &agreement);
    if !problems.is_empty() {
        problems.iter().for_each(complain);
        return Ok(ERROR);
    }
    let names = work::names(agreement.works.keys().copied(), |_, _| false);
    let mut works = BTreeMap::new();
    for (key, (manifest, holders)) in &agreement.works {
        let kind = Kind::of(&key.id.kind);
        let claims = || holders.iter().map(|holder| holder.claim).filter(|claim| !claim.is_source());
        let shape = Shape {
            plan: holders[0].plan.clone(),
            declared: manifest.digest,
            overwrite: claims().all(|claim| claim.conflict == ConflictResolution::Overwrite),
            preserve: claims().any(|claim| claim.exit != Exit::Revert || (kind.guarded && !claim.disposable)),
            suspended: holders.iter().any(|holder| holder.version.suspension.covers(&key.cluster)),
            retain_replicas: claims().any(|claim| claim.autoscaled),
            replicas: None,
            parked: false,
        };
        let mut work = shape.build(shape.content(manifest), &key.cluster, &names[key], &common.state_namespace);
        if !show_secrets {
            mask::work(&mut work);
        }
        works.insert((&key.cluster, kind.tier, &key.id), work);
    }
    let list = json!({"apiVersion": "v1", "kind": "List", "items": works.into_values().collect::<Vec<_>>()});
    match common.output {
        Output::Json => print_json(&list)?,
        Output::Text | Output::Yaml => print(yaml::write(&list)?),
    }
    Ok(OK)
}
