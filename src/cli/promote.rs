//! `promote`: reads the objects, and writes the files.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::{
    args::{Common, Promotion},
    exit::OK,
    output::{print, print_json, warn},
};
use crate::{
    api::Kube,
    git::Location,
    head::Source,
    plan::Catalog,
    promote::{self, Choice, Earlier, Promoted, Request, Route},
    report::fold,
    words::{count, gather},
};

pub async fn promote(common: &Common, promotion: Promotion) -> Result<u8> {
    let Promotion { objects, selector, release, cluster, namespace, to, retire, name, out, .. } = promotion;
    let json = common.wants_json()?;
    ensure!(!to.contains(&cluster), "--to {cluster} is the cluster that runs the objects; use --in-place for that");
    let one_plan = namespace.zip(name);
    let taken = ["plan.yaml", "manifests"].map(|name| out.join(name)).into_iter().find(|path| path.exists());
    if let Some(taken) = taken.filter(|_| one_plan.is_some()) {
        bail!("{} already exists; choose another --out, or remove it", taken.display());
    }
    let api = Kube::connect(&common.access()).await?.with_large_pages();
    let targets = BTreeSet::from_iter(to).into_iter().collect();
    let route = Route { cluster, targets, retire, members: api.members().await, hub_is_karmada: api.is_karmada() };
    let promoted = match one_plan {
        Some((namespace, name)) => {
            let choice = match release {
                Some(name) => Choice::Release(name),
                None if objects.is_empty() => Choice::Labelled(selector.unwrap_or_default()),
                None => Choice::Named(objects),
            };
            promote::promote(&api, &Request { route: &route, namespace, name }, &choice).await?
        }
        None => {
            let earlier = Earlier { plans: earlier_plans(common, &out)?, folder: &out };
            promote::promote_all(&api, &route, &common.state_namespace, &earlier).await?
        }
    };
    let written = write(&out, &promoted)?;
    let warnings = gather(promoted.warnings.iter().map(|warning| (warning, ())));
    let warnings: Vec<String> = warnings.into_iter().map(|(once, _)| once.clone()).collect();
    if json {
        print_json(&json!({"files": written, "warnings": warnings}))?;
        return Ok(OK);
    }
    fold(&warnings, &promoted.subjects).iter().for_each(warn);
    if written.is_empty() {
        print("Nothing is new.\n");
        return Ok(OK);
    }
    // Hundreds of new plans are listed without their manifests.
    let is_of_a_new_plan = |path: &str| {
        path.split_once("/manifests/")
            .is_some_and(|(folder, _)| promoted.files.contains_key(&format!("{folder}/plan.yaml")))
    };
    let listed = promoted.files.keys().zip(&written).filter(|(path, _)| !is_of_a_new_plan(path));
    listed.for_each(|(_, file)| print(format!("{file}\n")));
    let plans = if promoted.plans == 1 { "a plan".into() } else { count(promoted.plans, "plan") };
    print(format!(
        "Wrote {plans} and {}. Review them, and commit.\n",
        count(written.len() - promoted.plans, "manifest")
    ));
    Ok(OK)
}

/// Those in `--repo`, and those in `--out`, which may be somewhere else.
fn earlier_plans(common: &Common, out: &Path) -> Result<Catalog> {
    let mut catalog = common.plans_if_any()?;
    if out.is_dir() {
        let source = Source { location: Location::Local(out.into()), reference: None, ..common.source(true)? };
        catalog.plans.extend(source.plans_if_any(true)?.plans);
    }
    Ok(catalog)
}

/// A plan sorts after its manifests, so a run that is cut short leaves no plan that lacks some.
fn write(out: &Path, promoted: &Promoted) -> Result<Vec<String>> {
    let mut written = Vec::new();
    for (path, text) in &promoted.files {
        let path = out.join(path);
        let folder = path.parent().unwrap_or(out);
        fs::create_dir_all(folder).with_context(|| format!("creating {}", folder.display()))?;
        fs::write(&path, text).with_context(|| format!("writing {}", path.display()))?;
        written.push(path.display().to_string());
    }
    Ok(written)
}
