//! Reads the plans of one commit after another, and renders again only those whose files have changed.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use anyhow::Result;

use super::{
    catalog::{Catalog, Invalid, Plan},
    claims::Scopes,
    discover::{self, Discovery, Draft, Finder, Suspect},
    inputs::Inputs,
    inventory::Inventory,
    manifests::{Manifests, Unparsed},
    problem::Problem,
    render::{self, render},
    secrets::WithoutAKey,
    version::Origin,
};
use crate::{
    git::{self, File, Files},
    object::{Name, ObjectId, PlanName},
    threads,
};

/// How much YAML is parsed at once, on every core. Parsed, it takes many times the memory.
const BATCH_BYTES: usize = 512 << 10;

#[derive(Default)]
pub struct Reader {
    pub finder: Finder,
    without_a_key: WithoutAKey,
    scopes: Scopes,
    rendered: HashMap<PlanName, Rendered>,
    /// Of the last catalog, with each plan as it is by itself.
    last: Option<(Discovery, Plans)>,
}

type Plans = BTreeMap<PlanName, Arc<Plan>>;

struct Rendered {
    from: Ingredients,
    plan: Arc<Plan>,
}

/// All that a plan is rendered from. While this stays the same, so does the plan.
#[derive(PartialEq)]
struct Ingredients {
    /// The files that have a plan of this name. More than one is an error.
    plan_files: Vec<File>,
    inputs: Inputs,
    inventory: Option<Arc<Inventory>>,
}

impl Ingredients {
    fn of(drafts: &[Draft], files: &Files<'_>) -> Result<Self> {
        let plan_files = drafts.iter().map(|draft| draft.file.clone()).collect();
        Ok(Self { plan_files, inputs: Inputs::of(&drafts[0], files)?, inventory: drafts[0].inventory.clone() })
    }
}

/// A plan that is still to be rendered.
struct Pending<'a> {
    name: PlanName,
    drafts: &'a [Draft],
    from: Ingredients,
    manifests: Unparsed,
}

fn touches(changed: &BTreeSet<String>, path: &String) -> bool {
    changed.range::<String, _>(path..).take_while(|file| file.starts_with(path)).any(|file| git::is_under(file, path))
}

impl Reader {
    /// For the commands that use no cluster, and so can do without the key to an encrypted file.
    pub fn offline() -> Self {
        Self { without_a_key: WithoutAKey::Warn, ..Self::default() }
    }

    pub fn set_scopes(&mut self, scopes: &Scopes) {
        if self.scopes != *scopes {
            self.scopes = scopes.clone();
            self.rendered = HashMap::new();
            self.last = None;
        }
    }

    /// Every plan under `path`. An error is a failure to read the repository; a bad plan is not one.
    pub fn catalog(&mut self, files: &Files<'_>, path: &str) -> Result<Catalog> {
        self.catalog_after(files, path, None)
    }

    /// `changed` are the only files that differ from those of the last catalog.
    pub fn catalog_after(
        &mut self,
        files: &Files<'_>,
        path: &str,
        changed: Option<&BTreeSet<String>>,
    ) -> Result<Catalog> {
        // Only a full search lets the finder forget files.
        if self.finder.is_cluttered() {
            self.last = None;
        }
        let (discovery, mut plans) = match self.last.take().zip(changed) {
            Some(((mut discovery, mut plans), changed)) => {
                let affected = self.finder.update(&mut discovery, files, path, changed)?;
                // One that is invalid may be missing a file, which is then among none of its inputs.
                plans.retain(|name, plan| {
                    !affected.contains(name)
                        && plan.version.is_ok()
                        && !plan.inputs.iter().any(|input| touches(changed, input))
                });
                (discovery, plans)
            }
            None => {
                let discovery = self.finder.find(files, path)?;
                self.finder.forget_the_rest();
                self.rendered.retain(|name, _| discovery.drafts.contains_key(name));
                (discovery, Plans::new())
            }
        };
        let catalog = self.complete(&discovery, &mut plans, files)?;
        self.last = Some((discovery, plans));
        Ok(catalog)
    }

    /// Renders what `plans` lacks.
    fn complete(
        &mut self,
        Discovery { drafts, suspects, .. }: &Discovery,
        plans: &mut Plans,
        files: &Files<'_>,
    ) -> Result<Catalog> {
        let mut batch = Vec::new();
        let mut batch_bytes = 0;
        for (name, drafts) in drafts {
            if plans.contains_key(name) {
                continue;
            }
            let from = Ingredients::of(drafts, files)?;
            if let Some(plan) = self.already_rendered(name, &from) {
                plans.insert(name.clone(), plan);
                continue;
            }
            let manifests = Unparsed::read(&from.inputs.manifests, files, self.without_a_key)?;
            batch_bytes += manifests.bytes;
            batch.push(Pending { name: name.clone(), drafts, from, manifests });
            if batch_bytes >= BATCH_BYTES {
                self.render_batch(std::mem::take(&mut batch), plans, files)?;
                batch_bytes = 0;
            }
        }
        self.render_batch(batch, plans, files)?;

        let mut plans = plans.clone();
        refuse_cycles(&mut plans);
        let nameless =
            suspects.iter().filter(|suspect| suspect.looks_like_a_plan).map(|Suspect { problem, .. }| {
                let words = discover::words_under(files, git::parent(&problem.file))?;
                Ok((problem.file.clone(), Invalid { words, ..Invalid::default() }))
            });
        Ok(Catalog { plans, nameless: nameless.collect::<Result<_>>()?, suspects: suspects[..].into() })
    }

    pub fn plan(&mut self, name: PlanName, drafts: &[Draft], files: &Files<'_>) -> Result<Arc<Plan>> {
        let from = Ingredients::of(drafts, files)?;
        if let Some(plan) = self.already_rendered(&name, &from) {
            return Ok(plan);
        }
        let parsed = Unparsed::read(&from.inputs.manifests, files, self.without_a_key)?.parse();
        self.render(name, drafts, from, parsed, files)
    }

    fn already_rendered(&self, name: &PlanName, from: &Ingredients) -> Option<Arc<Plan>> {
        self.rendered.get(name).filter(|known| known.from == *from).map(|known| known.plan.clone())
    }

    fn render_batch(&mut self, batch: Vec<Pending<'_>>, plans: &mut Plans, files: &Files<'_>) -> Result<()> {
        let parsed = threads::map(&batch, |pending| pending.manifests.parse())?;
        for (Pending { name, drafts, from, .. }, parsed) in batch.into_iter().zip(parsed) {
            plans.insert(name.clone(), self.render(name, drafts, from, parsed, files)?);
        }
        Ok(())
    }

    fn render(
        &mut self,
        name: PlanName,
        drafts: &[Draft],
        from: Ingredients,
        parsed: Manifests,
        files: &Files<'_>,
    ) -> Result<Arc<Plan>> {
        let plan = Arc::new(render(drafts, &from.inputs, parsed, files, &self.scopes)?);
        if !plan.version.as_ref().is_err_and(|invalid| invalid.not_run) {
            self.rendered.insert(name, Rendered { from, plan: plan.clone() });
        }
        Ok(plan)
    }

    /// The start of a problem at each object that a plan of the last catalog declares.
    pub fn places(&self, name: &PlanName, files: &Files<'_>) -> Result<BTreeMap<ObjectId, Problem>> {
        let drafts = self.last.as_ref().and_then(|(discovery, _)| discovery.drafts.get(name));
        drafts.map_or(Ok(BTreeMap::new()), |drafts| render::places(&drafts[0], files, &self.scopes))
    }

    /// The catalogs of two revisions, with only the plans that differ and those that they may have to do with:
    /// by sharing an object, or by `dependsOn`. Also returns the names of all of the second's plans.
    pub fn compare(&mut self, revisions: [&Files<'_>; 2], path: &str) -> Result<([Catalog; 2], BTreeSet<PlanName>)> {
        let new = self.finder.find(revisions[1], path)?;
        let changed = revisions[0].differences(revisions[1]);
        let mut old = new.clone();
        match &changed {
            Some(changed) => drop(self.finder.update(&mut old, revisions[0], path, changed)?),
            None => old = self.finder.find(revisions[0], path)?,
        }
        let names: BTreeSet<PlanName> = new.drafts.keys().cloned().collect();
        let mut chosen: BTreeSet<PlanName> = old.drafts.keys().filter(|name| !names.contains(*name)).cloned().collect();
        let mut same = Vec::new();
        for (name, drafts) in &new.drafts {
            let now = Ingredients::of(drafts, revisions[1])?;
            let untouched = changed.as_ref().is_some_and(|changed| {
                now.inputs.problems.is_empty() && !now.inputs.paths.iter().any(|path| touches(changed, path))
            });
            match old.drafts.get(name).filter(|before| before[0].inventory == now.inventory) {
                Some(before) if untouched && before.iter().map(|draft| &draft.file).eq(&now.plan_files) => {
                    same.push((name, now.inputs))
                }
                Some(before) if Ingredients::of(before, revisions[0])? == now => same.push((name, now.inputs)),
                _ => drop(chosen.insert(name.clone())),
            }
        }

        let mut object_names = BTreeSet::new();
        for (discovery, files) in [&old, &new].into_iter().zip(revisions) {
            for (name, drafts) in chosen.iter().filter_map(|name| discovery.drafts.get_key_value(name)) {
                let plan = self.plan(name.clone(), drafts, files)?;
                let claims = plan.version.iter().flat_map(|version| &version.claims);
                let declared = claims.filter(|(_, claim)| claim.origin == Origin::Declared);
                object_names.extend(declared.map(|(key, _)| key.id.name.clone()));
            }
        }
        chosen.extend(plans_that_may_declare(&object_names, &same, revisions[1])?);
        link_dependencies(&mut chosen, [&old, &new]);

        let mut keep = |mut discovery: Discovery, files: &Files<'_>| {
            discovery.drafts.retain(|name, _| chosen.contains(name));
            self.complete(&discovery, &mut Plans::new(), files)
        };
        Ok(([keep(old, revisions[0])?, keep(new, revisions[1])?], names))
    }
}

/// Those of `plans` that may declare an object with one of these names, found without rendering any. A plan can do so
/// only if the name is in one of its files, or if kustomize or helm makes the name.
fn plans_that_may_declare(
    names: &BTreeSet<Name>,
    plans: &[(&PlanName, Inputs)],
    files: &Files<'_>,
) -> Result<Vec<PlanName>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let (owners, inputs): (Vec<&PlanName>, Vec<&File>) =
        plans.iter().flat_map(|(name, inputs)| inputs.files().map(|file| (*name, file))).unzip();
    let mentions = files.read_each(&inputs, |_, bytes| discover::mentions(&bytes.unwrap_or_default(), names))?;
    let mentioning = owners.into_iter().zip(mentions).filter(|(_, mentions)| *mentions).map(|(name, _)| name);
    let built = plans
        .iter()
        .filter(|(_, inputs)| !inputs.kustomizations.is_empty() || !inputs.charts.is_empty())
        .map(|(name, _)| *name);
    Ok(mentioning.chain(built).cloned().collect())
}

/// Adds every plan that `dependsOn` joins to a chosen one, in either direction.
fn link_dependencies(chosen: &mut BTreeSet<PlanName>, discoveries: [&Discovery; 2]) {
    let mut links: BTreeMap<PlanName, Vec<PlanName>> = BTreeMap::new();
    for (name, drafts) in discoveries.into_iter().flat_map(|discovery| &discovery.drafts) {
        for other in drafts[0].dependencies() {
            links.entry(name.clone()).or_default().push(other.clone());
            links.entry(other).or_default().push(name.clone());
        }
    }
    let mut ahead: Vec<PlanName> = chosen.iter().cloned().collect();
    while let Some(name) = ahead.pop() {
        ahead.extend(links.remove(&name).into_iter().flatten().filter(|other| chosen.insert(other.clone())));
    }
}

/// Makes every plan on a cycle of `dependsOn` invalid.
fn refuse_cycles(plans: &mut Plans) {
    let edges: BTreeMap<&PlanName, &Plan> =
        plans.iter().filter(|(_, plan)| !plan.dependencies.is_empty()).map(|(name, plan)| (name, &**plan)).collect();
    let leads_to = |from: &PlanName, goal: &PlanName| {
        let mut ahead = vec![from];
        let mut visited = BTreeSet::new();
        while let Some(name) = ahead.pop() {
            let next = edges.get(name).into_iter().flat_map(|plan| &plan.dependencies).map(|(other, _)| other);
            ahead.extend(next.filter(|other| visited.insert(*other)));
        }
        visited.contains(goal)
    };
    let mut refused = Vec::new();
    for (name, plan) in &edges {
        let cycle = plan.dependencies.iter().find(|(other, _)| leads_to(other, name));
        if let (Some((other, at)), Ok(version)) = (cycle, &plan.version) {
            let problems =
                vec![at.continued(&format!("{other} leads back to {name}, which is a cycle; remove one of its links"))];
            let objects = version.claims.keys().map(|key| key.id.clone()).collect();
            let version = Err(Invalid { problems, objects, ..Invalid::default() });
            refused.push(((*name).clone(), Arc::new(Plan { version, ..(*plan).clone() })));
        }
    }
    plans.extend(refused);
}
