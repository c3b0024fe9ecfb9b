//! Reading plans from folders as people really keep them.

use std::{fs, os::unix::fs::symlink, path::Path};

use serde_json::{Value, json};

use super::*;
use crate::{
    git::{Checkout, Location},
    object::Json,
};

const PLAN: &str = "apiVersion: homeward.dev/v1alpha1
kind: MigrationPlan
metadata:
  name: shop
spec:
  resources: [manifests]
  targets:
    - cluster: green
";
const SETTINGS: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\n";

fn folder(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

/// Reads the folder from disk and from a commit of it, which must come to the same.
fn read(folder: &Path) -> Catalog {
    let repo = git2::Repository::init(folder).unwrap();
    let mut index = repo.index().unwrap();
    index.add_all(["*"], git2::IndexAddOption::DEFAULT, None).unwrap();
    let (tree, author) =
        (repo.find_tree(index.write_tree().unwrap()).unwrap(), git2::Signature::now("a", "a@a.invalid").unwrap());
    let commit = repo.commit(None, &author, &author, "", &tree, &[]).unwrap().to_string();
    let [disk, committed] = [None, Some(&*commit)].map(|reference| {
        let checkout = Checkout::latest(&Location::Local(folder.into()), reference).unwrap();
        Catalog::read(&checkout.files().unwrap(), "", &Scopes::new()).unwrap()
    });
    assert_eq!(
        (disk.problems(), disk.versions().collect::<Vec<_>>()),
        (committed.problems(), committed.versions().collect())
    );
    disk
}

fn catalog(plan: &str, manifest: impl AsRef<[u8]>) -> Catalog {
    read(folder(&[("plan.yaml", plan.as_bytes()), ("manifests/a.yaml", manifest.as_ref())]).path())
}

fn errors(catalog: &Catalog) -> String {
    catalog.problems().iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}

fn objects(catalog: &Catalog) -> Vec<Value> {
    let version = catalog.version(&"shop".into()).unwrap_or_else(|| panic!("{}", errors(catalog)));
    version
        .manifests
        .values()
        .map(|manifest| manifest.object.unpack())
        .filter(|object| object["kind"] != "Namespace")
        .collect()
}

#[test]
fn manifests_read_as_kubectl_reads_them() {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/yaml");
    let expected: Value = serde_json::from_slice(&fs::read(cases.join("expected.json")).unwrap()).unwrap();
    assert_eq!(expected.fields("").count(), 10);
    for (file, specs) in expected.fields("") {
        let objects = objects(&catalog(PLAN, fs::read(cases.join(file)).unwrap()));
        let read: Value =
            objects.iter().map(|object| (object.text("/metadata/name"), object["spec"].clone())).collect();
        assert_eq!(read, *specs, "{file}");
    }
}

#[test]
fn json_may_be_indented_with_tabs_or_come_as_a_stream() {
    let object = |name: &str| {
        format!(
            "{{\n\t\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\",\n\t\"metadata\": {{\"name\": \"{name}\"}}, \"data\": {{\"a\": \"\\ud83d\\ude00\\/\"}}}}"
        )
    };
    assert_eq!(objects(&catalog(PLAN, object("a")))[0]["data"]["a"], "😀/");
    assert_eq!(objects(&catalog(PLAN, object("a") + "\n" + &object("b"))).len(), 2);
}

#[test]
fn a_bad_plan_is_refused_with_its_place_and_a_fix() {
    for (from, to, expected) in [
        (
            "  targets:",
            "  finalised: true\n  targets:",
            "plan.yaml:7:3: spec.finalised: unknown field; did you mean finalized?",
        ),
        (
            "  targets:",
            "  resources: []\n  targets:",
            "plan.yaml:7:3: the key \"resources\" is given twice; remove one",
        ),
        (
            "green",
            "green\n      wave: 1",
            "plan.yaml:9:7: spec.targets[0].wave: this version of Homeward does not support it yet",
        ),
        ("green", "green\n    - cluster: green", "plan.yaml:9:7: spec.targets.1.cluster: this cluster is named twice"),
        ("green", "Green_1", "a cluster's name is at most 52"),
        (
            "  targets:",
            "  source: {cluster: blue}\n  targets:",
            "plan.yaml:7:3: spec.source: retire is required; add it",
        ),
        ("  targets:", "  source: {cluster: blue, retire: Stop}\n  targets:", "use one of Keep, ScaleToZero, Delete"),
        ("  targets:", "  finalized: 'true'\n  targets:", "spec.finalized: this must be true or false"),
        ("  targets:", "  propagateDeps: true\n  targets:", "there is no source to copy from"),
        ("[manifests]", "manifests", "plan.yaml:6:3: spec.resources: this must be a list"),
        ("[manifests]", "[missing]", "plan.yaml:6:15: spec.resources[0]: missing does not exist"),
        ("[manifests]", "[../outside]", "../outside leads outside the repository"),
        ("[manifests]", "[/etc]", "/etc leads outside the repository"),
        ("[manifests]", "[plan.yaml]", "these hold no objects"),
        ("v1alpha1", "v1", "plan.yaml:1:1: apiVersion: unknown version; use homeward.dev/v1alpha1"),
        ("MigrationPlan", "Migration", "plan.yaml:2:1: kind: unknown kind; did you mean MigrationPlan?"),
        ("apiVersion: homeward.dev/v1alpha1\n", "", "apiVersion is required"),
        ("name: shop", "name: My Shop", "plan.yaml:4:3: metadata.name: a plan needs a name"),
        ("  targets:", "\ttargets:", "plan.yaml:7:"),
    ] {
        let catalog = catalog(&PLAN.replace(from, to), SETTINGS);
        assert!(errors(&catalog).contains(expected), "{to}: {}", errors(&catalog));
        assert_eq!(catalog.versions().count(), 0);
    }
}

#[test]
fn a_bad_manifest_is_refused_with_its_place_and_a_fix() {
    let annotated = |annotation: &str| format!("{SETTINGS}  annotations: {{{annotation}}}\n");
    let aliases = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect::<String>();
    for (manifest, expected) in [
        (format!("{SETTINGS}---\n\nreplicas: 3\n"), "manifests/a.yaml:7:1: this has no apiVersion or kind"),
        (
            format!("{SETTINGS}---\n{SETTINGS}data: {{a: b}}"),
            "ConfigMap default/settings is also declared at manifests/a.yaml:1:1",
        ),
        (SETTINGS.replace("name:", "generateName:"), "this ConfigMap has no name"),
        (annotated("helm.sh/hook: test"), "ConfigMap settings is a Helm hook"),
        (annotated("homeward.dev/on-removal: keep"), "use preserve or delete"),
        (annotated("homeward.dev/onRemoval: preserve"), "unknown annotation"),
        (annotated("replicas: 3"), "a.yaml:5:17: metadata.annotations.replicas: this must be text"),
        (SETTINGS.replace("ConfigMap", "Secret") + "data: {key: not base64}", "data.key: this is not base64"),
        (format!("{SETTINGS}data: {{big: {}}}", "x".repeat(1_500_000)), "larger than the limit of 1500000 bytes"),
        (format!("{SETTINGS}spec: {}{}", "[".repeat(101), "]".repeat(101)), "nested deeper than the limit of 100"),
        (format!("{SETTINGS}a0: &a0 x\n{aliases}"), "expands past the limit"),
    ] {
        let read = std::thread::Builder::new()
            .stack_size(crate::engine::STACK_BYTES)
            .spawn(move || errors(&catalog(PLAN, manifest)));
        let errors = read.unwrap().join().unwrap();
        assert!(errors.contains(expected), "{expected}: {errors}");
    }
    assert!(errors(&catalog(PLAN, b"a: b\nname: Zo\xeb\n")).contains("a.yaml:2:1: this is not UTF-8"));
}

#[test]
fn other_tools_yaml_is_not_ours_to_judge() {
    let folder = folder(&[
        (
            "plan.yaml",
            PLAN.replace("  targets:", "  conflictResolution: overwrite\n  suspension:\n  targets:").as_bytes(),
        ),
        ("manifests/deep/a.yml", SETTINGS.as_bytes()),
        ("manifests/README.md", b"# Not a manifest"),
        (
            "chart/templates/web.yaml",
            b"metadata:\n  annotations:\n    homeward.dev/health: ignore\n{{- include \"x\" . }}: ]",
        ),
        (".github/workflows/ci.yaml", b"on: push\njobs: {check: {steps: [{run: homeward validate}]}}"),
        ("other.yaml", b"apiVersion: forklift.example.org/v1\nkind: MigrationPlan\nmetadata: {name: theirs}"),
        ("image.json", b"\xff\xd8\xff"),
        (".gitignore", b"ignored/"),
        ("ignored/plan.yaml", PLAN.as_bytes()),
    ]);
    let catalog = read(folder.path());
    assert_eq!((errors(&catalog), catalog.plans.len(), objects(&catalog).len()), (String::new(), 1, 1));
}

#[test]
fn links_are_resolved_inside_the_repository_or_are_errors() {
    let with_link = |target: &str| {
        let folder = folder(&[("shop/plan.yaml", PLAN.as_bytes()), ("base/a.yaml", SETTINGS.as_bytes())]);
        symlink(target, folder.path().join("shop/manifests")).unwrap();
        symlink("..", folder.path().join("shop/up")).unwrap();
        read(folder.path())
    };
    assert_eq!(objects(&with_link("../base")).len(), 1);
    for (target, expected) in
        [("../..", "outside"), ("/etc", "outside"), ("manifests", "loop"), ("gone", "does not exist")]
    {
        assert!(errors(&with_link(target)).contains(expected), "{target}");
    }
}

#[test]
fn a_submodule_or_a_kustomization_is_an_error_and_not_an_empty_folder() {
    let with_submodule = folder(&[
        ("plan.yaml", PLAN.as_bytes()),
        ("manifests/a.yaml", SETTINGS.as_bytes()),
        ("manifests/vendor/.git", b"gitdir: x"),
    ]);
    let checkout = Checkout::latest(&Location::Local(with_submodule.path().into()), None).unwrap();
    assert!(
        errors(&Catalog::read(&checkout.files().unwrap(), "", &Scopes::new()).unwrap())
            .contains("manifests/vendor is in a submodule")
    );
    let with_kustomization =
        folder(&[("plan.yaml", PLAN.as_bytes()), ("manifests/kustomization.yaml", b"resources: []")]);
    assert!(errors(&read(with_kustomization.path())).contains("cannot build manifests/kustomization.yaml"));
}

#[test]
fn a_version_depends_on_neither_file_names_nor_formatting() {
    let digest = |catalog: Catalog| catalog.versions().next().unwrap().1.digest;
    let reformatted =
        "{kind: ConfigMap, apiVersion: v1, metadata: {namespace: default, name: settings, labels: {}}} # the same";
    assert_eq!(digest(catalog(PLAN, SETTINGS)), digest(catalog(&PLAN.replace("shop", "store"), reformatted)));
    assert_ne!(digest(catalog(PLAN, SETTINGS)), digest(catalog(PLAN, format!("{SETTINGS}data: {{a: b}}"))));
}

#[test]
fn what_is_written_reads_back_the_same() {
    let mut random = fastrand::Rng::with_seed(3);
    let pieces = [
        "yes", "n", "0644", "1e3", "~", "null", " ", "\n", "\r", "\t", ": ", "#", "---", "'", "\"", "é", "\u{85}",
        "\u{feff}", "<<", "a",
    ];
    for _ in 0..500 {
        let mut text = || (0..random.usize(..4)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
        let value = json!({text(): text(), "list": [text()]});
        let read = yaml::parse("", &yaml::decode(yaml::write(&value).unwrap().as_bytes()).unwrap());
        assert_eq!(
            read.into_iter().map(|document| document.map(|document| document.value)).collect::<Vec<_>>(),
            [Ok(value)]
        );
    }
}

#[test]
fn no_mutation_of_a_plan_or_manifest_causes_a_panic() {
    let mut random = fastrand::Rng::with_seed(5);
    let original = format!("{PLAN}---\n{SETTINGS}data: &a {{a: |\n b}}\nmore: *a\n");
    let folder = folder(&[]);
    for _ in 0..1000 {
        let mut bytes = original.replace("[manifests]", "[.]").into_bytes();
        for _ in 0..random.usize(1..6) {
            let at = random.usize(..bytes.len());
            bytes[at] = if random.bool() { *random.choice(b"-:[]{}&*!|>'\"#\n\t 0").unwrap() } else { random.u8(..) };
        }
        fs::write(folder.path().join("plan.yaml"), &bytes).unwrap();
        let checkout = Checkout::latest(&Location::Local(folder.path().into()), None).unwrap();
        let catalog = Catalog::read(&checkout.files().unwrap(), "", &Scopes::new()).unwrap();
        assert!(catalog.problems().iter().all(|problem| problem.file == "plan.yaml" && !problem.message.is_empty()));
    }
}
