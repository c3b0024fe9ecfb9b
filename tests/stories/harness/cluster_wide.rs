//! What a story puts outside its own namespace. All stories share the clusters, so it goes when the story ends.

use http::Method;
use serde_json::Value;

use super::{BLUE, GREEN, HUB, RED, Story, clusters::path, documents, eventually, text};

pub struct Installed {
    cluster: String,
    kind: String,
    name: String,
}

impl Story {
    /// Creates a cluster-wide object, which must concern only this story.
    pub fn install(&self, cluster: &str, yaml: &str) {
        self.install_object(cluster, &self.parse(yaml));
    }

    pub(super) fn install_object(&self, cluster: &str, object: &Value) {
        self.clusters.create(cluster, "", object);
        let kind = text(&object["kind"]).into();
        let name = text(&object["metadata"]["name"]).into();
        self.installed.borrow_mut().push(Installed { cluster: cluster.into(), kind, name });
    }

    pub(super) fn uninstall(&self) {
        for Installed { cluster, kind, name } in self.installed.take() {
            // The story may have deleted it itself.
            self.clusters.try_delete(&cluster, &kind, "", &name).ok();
        }
    }

    /// Every command lists all Works, so those of past stories would slow the later ones.
    pub(super) fn clear_away_its_works(&self) {
        if self.unshared.is_some() || !self.clusters.is_up(HUB) {
            return;
        }
        for cluster in [BLUE, GREEN, RED] {
            let works = path("Work", &format!("karmada-es-{cluster}"));
            let its_own = format!("{works}?labelSelector=homeward.dev/installation={}", self.state);
            self.clusters.call(HUB, Method::DELETE, &its_own, None).ok();
        }
    }

    /// Installs a CRD on blue and green. Karmada dispatches only the kinds that it knows, so it gets the CRD too.
    pub fn define(&self, crd: &str) {
        let crd = self.parse(crd);
        let clusters: &[&str] = if self.clusters.karmada { &[BLUE, GREEN, HUB] } else { &[BLUE, GREEN] };
        for cluster in clusters {
            self.install_object(cluster, &crd);
        }
        let group = text(&crd["spec"]["group"]);
        let kind = text(&crd["spec"]["names"]["kind"]);
        for version in crd["spec"]["versions"].as_array().unwrap() {
            let api_version = format!("{group}/{}", text(&version["name"]));
            eventually(&format!("{kind} is served in {api_version}"), || {
                clusters.iter().all(|cluster| self.clusters.serves(cluster, &api_version, kind))
            });
        }
    }

    /// One YAML document, with the story's namespace filled in.
    pub fn parse(&self, yaml: &str) -> Value {
        documents(&yaml.replace("NS", &self.ns)).remove(0)
    }
}
