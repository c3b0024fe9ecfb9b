//! `validate`, `render` and `diff --base`, which need no cluster.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;

use super::{
    args::{Common, Limits, Output},
    exit::{ERROR, OK},
    output::{complain, print, print_diff, print_json, warn},
};
use crate::{
    kinds::Kind,
    plan::{Catalog, Problem, Reader, yaml},
    planner::{self, Agreement, Dispute},
    report::{self, mask},
    words::count,
    work,
    world::Settings,
};

/// The plans, what they come to together, and what is wrong with each and between them.
struct Checked<'a> {
    catalog: &'a Catalog,
    agreement: Agreement<'a>,
    problems: Vec<Problem>,
}

fn check(common: &Common, show: impl FnOnce(Checked<'_>) -> Result<u8>) -> Result<u8> {
    let source = common.source(true)?;
    let mut reader = Reader::offline();
    let checkout = source.checkout()?;
    let files = checkout.files()?;
    source.require_path(&checkout, &files)?;
    let catalog = &reader.catalog(&files, &source.path)?;
    let agreement = planner::reconcile_offline(catalog.versions());
    let missing =
        catalog.plans.values().flat_map(|plan| plan.missing_dependencies(|name| catalog.plans.contains_key(name)));
    let mut problems: Vec<Problem> = catalog.problems().into_iter().cloned().chain(missing).collect();

    let disputed = agreement.disputed().into_iter().map(|name| Ok((name, reader.places(name, &files)?)));
    let places: BTreeMap<_, _> = disputed.collect::<Result<_>>()?;
    for dispute @ Dispute { key, plans } in &agreement.disputes {
        problems.push(match plans.iter().find_map(|name| places[name].get(&key.id)) {
            Some(place) => place.continued(&dispute.message()),
            None => Problem::in_file(&catalog.plans[&plans[0]].file, dispute.message()),
        });
    }
    show(Checked { catalog, agreement, problems })
}

pub fn diff(common: &Common, limits: &Limits, base: &str, summary: bool) -> Result<u8> {
    let settings = Settings {
        installation: common.state_namespace.clone(),
        karmada: false,
        max_removals: limits.max_removals,
        // Which URLs are allowed is up to whoever runs the plan.
        check_urls: vec!["http://".into(), "https://".into()],
    };
    let output = common.output_of_diff()?;
    let mut diff = report::preview(common.source(true)?.compare(base)?, settings);
    print_diff(&mut diff, output, summary)?;
    // Without a cluster nothing is known to be blocked, so a hold is one more change.
    Ok(if diff.exit_code() == ERROR { ERROR } else { diff.exit_code().min(1) })
}

pub fn validate(common: &Common) -> Result<u8> {
    check(common, |checked| print_verdict(common, checked))
}

pub fn render(common: &Common, show_secrets: bool) -> Result<u8> {
    check(common, |checked| print_works(common, show_secrets, checked))
}

fn print_verdict(common: &Common, Checked { catalog, agreement, problems }: Checked<'_>) -> Result<u8> {
    if common.wants_json()? {
        let disputed = agreement.disputed();
        let plans = catalog.plans.iter().map(|(name, plan)| {
            let lacks = plan.missing_dependencies(|other| catalog.plans.contains_key(other)).next().is_some();
            json!({"name": name, "file": plan.file, "valid": plan.version.is_ok() && !lacks && !disputed.contains(name)})
        });
        let plans: Vec<_> = plans.collect();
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

fn print_works(
    common: &Common,
    show_secrets: bool,
    Checked { catalog, agreement, problems }: Checked<'_>,
) -> Result<u8> {
    catalog.warnings().for_each(warn);
    if !problems.is_empty() {
        problems.iter().for_each(complain);
        return Ok(ERROR);
    }
    let names = work::names(agreement.works.keys().copied());
    let mut works = BTreeMap::new();
    for (key, agreed) in &agreement.works {
        let shape = agreed.shape(key);
        let mut work = shape.build(shape.content(agreed.manifest), &key.cluster, &names[key], &common.state_namespace);
        if !show_secrets {
            mask::work(&mut work);
        }
        works.insert((&key.cluster, Kind::of(&key.id.kind).tier, &key.id), work);
    }
    let list = json!({"apiVersion": "v1", "kind": "List", "items": works.into_values().collect::<Vec<_>>()});
    match common.output {
        Output::Json => print_json(&list)?,
        Output::Text | Output::Yaml => print(yaml::write(&list)?),
        Output::Markdown | Output::Html => anyhow::bail!("render prints only manifests; use -o yaml or -o json"),
    }
    Ok(OK)
}
