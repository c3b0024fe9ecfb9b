//! The files that a plan is made from. They are listed before any is parsed, so that a plan whose files have not
//! changed need not be rendered again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{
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
    /// By the pointer to the patch that names each.
    pub patches: BTreeMap<String, File>,
    pub problems: Vec<Problem>,
    /// The files and folders that all of these are in.
    pub paths: Vec<String>,
}

impl Inputs {
    /// This works even if the rest of the plan is invalid, so that every error is reported in one run.
    pub fn of(draft: &Draft, files: &Files<'_>) -> Result<Self> {
        let mut inputs = Self::default();
        let plan = &draft.document.value;
        let from_root = |path: &str| match git::parent(&draft.file.real_path) {
            folder if path.starts_with('/') || folder.is_empty() => path.to_owned(),
            folder => format!("{folder}/{path}"),
        };
        for (index, target) in plan.items("/spec/targets").iter().enumerate() {
            for (number, patch) in target.items("/patches").iter().enumerate() {
                let Some(path) = patch.at("/path").as_str() else { continue };
                let pointer = format!("/spec/targets/{index}/patches/{number}");
                match files.file(&from_root(path)) {
                    Ok(file) => {
                        inputs.paths.push(file.real_path.clone());
                        inputs.patches.insert(pointer, file);
                    }
                    Err(why) => {
                        inputs.problems.push(draft.problem(&format!("{pointer}/path"), format!("{path} {why}")))
                    }
                }
            }
        }

        let mut taken: BTreeSet<String> = inputs.paths.iter().cloned().collect();
        for (index, resource) in plan.items("/spec/resources").iter().enumerate() {
            let Some(resource) = resource.as_str() else { continue };
            let path = from_root(resource);
            let real = files.resolve(&path).ok();
            let found = files.walk(&path);
            // What is below a kustomization is its to use or to leave, other kustomizations included.
            let roots = found.iter().flatten().filter(|file| kustomize::is_kustomization(&file.path));
            let folders: BTreeSet<String> = roots.map(|file| git::parent(&file.path).to_owned()).collect();
            let owners = |path: &str| folders.iter().filter(|folder| git::is_under(path, folder)).count();
            for found in found {
                match found {
                    Ok(file) if kustomize::is_kustomization(&file.path) && owners(&file.path) == 1 => {
                        if taken.insert(file.real_path.clone()) {
                            let kustomization = Kustomization::gather(&file, files, &mut inputs.problems)?;
                            inputs.paths.extend(kustomization.paths());
                            inputs.kustomizations.push(kustomization);
                        }
                    }
                    Ok(file) => {
                        let wanted = real.as_ref() == Some(&file.real_path) || is_data_file(&file.path);
                        if wanted && owners(&file.path) == 0 && taken.insert(file.real_path.clone()) {
                            inputs.manifests.push(file);
                        }
                    }
                    Err((found, _)) if owners(&found) > 0 => {}
                    Err((found, why)) => {
                        let shown = if found == path { resource } else { &found };
                        inputs
                            .problems
                            .push(draft.problem(&format!("/spec/resources/{index}"), format!("{shown} {why}")));
                    }
                }
            }
            inputs.paths.extend(real);
        }
        Ok(inputs)
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        let built = self.kustomizations.iter().flat_map(Kustomization::files);
        self.manifests.iter().chain(self.patches.values()).chain(built)
    }
}
