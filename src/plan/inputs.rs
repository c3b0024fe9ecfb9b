//! The files that a plan is made from. They are listed before any is parsed, so that a plan whose files have not
//! changed need not be rendered again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use super::{
    chart::Chart,
    discover::{Draft, is_data_file},
    kustomize::{self, Kustomization},
    problem::Problem,
};
use crate::{
    git::{self, File, Files},
    object::Json,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inputs {
    pub manifests: Vec<File>,
    pub kustomizations: Vec<Kustomization>,
    pub charts: Vec<Chart>,
    /// By the pointer to the patch that names each.
    pub patches: BTreeMap<String, File>,
    /// By the index of the hook that names each.
    pub hook_jobs: BTreeMap<usize, File>,
    pub problems: Vec<Problem>,
    /// The files and folders that all of these are in.
    pub paths: Vec<String>,
}

impl Inputs {
    /// This works even if the rest of the plan is invalid, so that every error is reported in one run.
    pub fn of(draft: &Draft, files: &Files<'_>) -> Result<Self> {
        let mut inputs = Self::default();
        let plan = &draft.document().value;
        inputs.add_patches(plan, draft, files);
        inputs.add_hook_jobs(plan, draft, files);
        inputs.add_charts(plan, draft, files);
        inputs.add_resources(plan, draft, files)?;
        inputs.manifests.shrink_to_fit();
        Ok(inputs)
    }

    fn add_patches(&mut self, plan: &Value, draft: &Draft, files: &Files<'_>) {
        for (index, target) in plan.items("/spec/targets").iter().enumerate() {
            for number in 0..target.items("/patches").len() {
                let pointer = format!("/spec/targets/{index}/patches/{number}");
                if let Some(file) = self.file_named_at(&format!("{pointer}/path"), plan, draft, files) {
                    self.patches.insert(pointer, file);
                }
            }
        }
    }

    fn add_hook_jobs(&mut self, plan: &Value, draft: &Draft, files: &Files<'_>) {
        for index in 0..plan.items("/spec/hooks").len() {
            if let Some(file) = self.file_named_at(&format!("/spec/hooks/{index}/job"), plan, draft, files) {
                self.hook_jobs.insert(index, file);
            }
        }
    }

    /// The file whose path is in this field of the plan. One that is not there is a problem.
    fn file_named_at(&mut self, pointer: &str, plan: &Value, draft: &Draft, files: &Files<'_>) -> Option<File> {
        let path = plan.at(pointer).as_str()?;
        let found = files.file(&draft.path_from_root(path));
        let file = found.map_err(|why| self.problems.push(draft.problem(pointer, format!("{path} {why}")))).ok()?;
        self.paths.push(file.real_path.clone());
        Some(file)
    }

    fn add_charts(&mut self, plan: &Value, draft: &Draft, files: &Files<'_>) {
        for index in 0..plan.items("/spec/charts").len() {
            let Some(chart) = Chart::gather(draft, &format!("/spec/charts/{index}"), files, &mut self.problems) else {
                continue;
            };
            self.paths.extend(chart.paths(draft));
            self.charts.push(chart);
        }
    }

    fn add_resources(&mut self, plan: &Value, draft: &Draft, files: &Files<'_>) -> Result<()> {
        // Each file is read once, and a patch, a hook or a chart that lies among the manifests is not read as one.
        let mut taken: BTreeSet<String> = self.paths.iter().cloned().collect();
        taken.extend(self.charts.iter().flat_map(Chart::files).map(|file| file.real_path.clone()));
        for (index, resource) in plan.items("/spec/resources").iter().enumerate() {
            let Some(resource) = resource.as_str() else { continue };
            let path = draft.path_from_root(resource);
            let real = files.resolve(&path).ok();
            let found = files.walk(&path);
            // In a folder with a kustomization, only that is built. It decides which of the files below it are used,
            // other kustomizations included.
            let roots = found.iter().flatten().filter(|file| kustomize::is_kustomization(&file.path));
            let folders: BTreeSet<String> = roots.map(|file| git::parent(&file.path).to_owned()).collect();
            let kustomizations_above = |path: &str| folders.iter().filter(|folder| git::is_under(path, folder)).count();
            for found in found {
                match found {
                    Ok(file) if kustomize::is_kustomization(&file.path) && kustomizations_above(&file.path) == 1 => {
                        if taken.insert(file.real_path.clone()) {
                            let kustomization = Kustomization::gather(&file, files, &mut self.problems)?;
                            self.paths.extend(kustomization.paths());
                            self.kustomizations.push(kustomization);
                        }
                    }
                    Ok(file) => {
                        let wanted = real.as_ref() == Some(&file.real_path) || is_data_file(&file.path);
                        if wanted && kustomizations_above(&file.path) == 0 && taken.insert(file.real_path.clone()) {
                            self.manifests.push(file);
                        }
                    }
                    Err((found, _)) if kustomizations_above(&found) > 0 => {}
                    Err((found, why)) => {
                        let shown = if found == path { resource } else { &found };
                        self.problems
                            .push(draft.problem(&format!("/spec/resources/{index}"), format!("{shown} {why}")));
                    }
                }
            }
            self.paths.extend(real);
        }
        Ok(())
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        let built =
            self.kustomizations.iter().flat_map(Kustomization::files).chain(self.charts.iter().flat_map(Chart::files));
        self.manifests.iter().chain(self.patches.values()).chain(self.hook_jobs.values()).chain(built)
    }
}
