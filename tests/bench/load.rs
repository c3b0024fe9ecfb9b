//! The standard load: apps of four objects, each with a plan of its own, onto two clusters.

use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value, json};

use crate::harness::{BLUE, Clusters, GREEN, Repo, Story, documents};

pub const MEMBERS: [&str; 2] = [BLUE, GREEN];
/// Each kind, with the path of its collection.
pub const KINDS: [(&str, &str); 4] = [
    ("ConfigMap", "/api/v1/namespaces/NS/configmaps"),
    ("Secret", "/api/v1/namespaces/NS/secrets"),
    ("ServiceAccount", "/api/v1/namespaces/NS/serviceaccounts"),
    ("Deployment", "/apis/apps/v1/namespaces/NS/deployments"),
];

pub fn file(app: usize) -> String {
    format!("apps/app-{app}/manifests.yaml")
}

pub fn manifests(app: usize, settings: &str) -> String {
    let metadata = format!("metadata:\n  name: app-{app}\n  namespace: NS\n  labels: {{load: 'yes'}}");
    format!(
        "apiVersion: v1\nkind: ConfigMap\n{metadata}\ndata:\n  settings: {settings:x<1000}
---\napiVersion: v1\nkind: Secret\n{metadata}\ndata:\n  key: c2VjcmV0
---\napiVersion: v1\nkind: ServiceAccount\n{metadata}
---\napiVersion: apps/v1\nkind: Deployment\n{metadata}
spec:
  replicas: 0
  selector:
    matchLabels: {{app: app-{app}}}
  template:
    metadata:
      labels: {{app: app-{app}}}
    spec:
      containers:
        - {{name: app, image: 'app:1'}}
"
    )
}

pub fn write(repo: &Repo, apps: usize, targets: &[String], conflicts: &str) {
    let targets = json!(targets.iter().map(|cluster| json!({"cluster": cluster})).collect::<Vec<_>>());
    for app in 0..apps {
        let plan = format!(
            "apiVersion: homeward.dev/v1alpha1\nkind: MigrationPlan\nmetadata:\n  name: app-{app}
spec:\n  resources: [manifests.yaml]\n  targets: {targets}\n  conflictResolution: {conflicts}\n"
        );
        repo.write(&format!("apps/app-{app}/plan.yaml"), &plan);
        repo.write(&file(app), &manifests(app, ""));
    }
}

/// One copy of the load, in a namespace of its own.
pub struct Load {
    pub story: Story,
    pub apps: usize,
}

/// Looks for a load on the members. Unlike the load itself, it can go to another thread.
pub struct Arrival {
    clusters: &'static Clusters,
    namespace: String,
    apps: usize,
}

impl Arrival {
    /// Returns when every object was seen to exist.
    pub fn wait(&self) -> Instant {
        let began = Instant::now();
        while !KINDS.iter().rev().all(|(kind, _)| MEMBERS.iter().all(|cluster| self.count(cluster, kind) >= self.apps))
        {
            assert!(began.elapsed() < Duration::from_secs(3600), "the load did not arrive");
            std::thread::sleep(Duration::from_millis(100));
        }
        Instant::now()
    }

    /// The server counts them, so that waiting takes little from what is being timed.
    fn count(&self, cluster: &str, kind: &str) -> usize {
        let (_, path) = KINDS.iter().find(|(name, _)| *name == kind).unwrap();
        let path = path.replace("NS", &self.namespace) + "?limit=1";
        let list = self.clusters.call(cluster, Method::GET, &path, None).unwrap();
        let generated = [("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default")];
        let exists = |name| self.clusters.get(cluster, kind, &self.namespace, name).is_some();
        let generated = generated.into_iter().filter(|(its_kind, name)| *its_kind == kind && exists(name)).count();
        let rest = list["metadata"]["remainingItemCount"].as_u64().unwrap_or(0) as usize;
        (list["items"].as_array().unwrap().len() + rest).saturating_sub(generated)
    }
}

impl Load {
    pub fn new(clusters: &'static Clusters, apps: usize) -> Self {
        let story = Story::on(clusters);
        MEMBERS.iter().for_each(|cluster| story.create(cluster, ""));
        Self { story, apps }
    }

    pub fn objects(&self) -> Vec<Value> {
        (0..self.apps).flat_map(|app| documents(&manifests(app, "").replace("NS", &self.story.ns))).collect()
    }

    pub fn commit(&self, conflicts: &str) {
        write(&self.story.repo, self.apps, &MEMBERS.map(Into::into), conflicts);
        self.story.repo.commit(&[]);
    }

    pub fn arrival(&self) -> Arrival {
        Arrival { clusters: self.story.clusters, namespace: self.story.ns.clone(), apps: self.apps }
    }

    pub fn count(&self, cluster: &str, kind: &str) -> usize {
        self.arrival().count(cluster, kind)
    }

    /// Until the members' controllers have caught up, so that the next figure does not pay for this one.
    pub fn await_rest(&self) {
        let path = format!("/apis/apps/v1/namespaces/{}/replicasets", self.story.ns);
        let sets = || {
            MEMBERS.map(|member| self.story.clusters.call(member, Method::GET, &path, None).unwrap()["items"].take())
        };
        let mut before = sets();
        loop {
            std::thread::sleep(Duration::from_secs(2));
            if std::mem::replace(&mut before, sets()) == before {
                return;
            }
        }
    }
}
