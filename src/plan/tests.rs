//! Reading plans from folders as people really keep them.

mod fuzz;
mod incremental;
mod patches;
mod selecting;
mod unusable;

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
    let tree = repo.find_tree(index.write_tree().unwrap()).unwrap();
    let author = git2::Signature::now("a", "a@a.invalid").unwrap();
    let commit = repo.commit(None, &author, &author, "", &tree, &[]).unwrap().to_string();
    let [disk, committed] = [None, Some(&*commit)].map(|reference| {
        let checkout = Checkout::latest(&Location::Local(folder.into()), reference).unwrap();
        Reader::default().catalog(&checkout.files().unwrap(), "").unwrap()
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

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn utf16_is_read_by_its_byte_order_mark() {
    let manifest = format!("\u{feff}{SETTINGS}data: {{name: Zoë}}\r\n");
    for byte_order in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(objects(&catalog(PLAN, utf16(&manifest, byte_order)))[0]["data"]["name"], "Zoë");
    }
}

#[test]
fn utf16_without_a_byte_order_mark_or_cut_short_is_refused() {
    let mut cut_short = utf16(&format!("\u{feff}{SETTINGS}"), u16::to_le_bytes);
    cut_short.pop();
    for manifest in [utf16(SETTINGS, u16::to_le_bytes), utf16(SETTINGS, u16::to_be_bytes), cut_short] {
        assert_eq!(
            errors(&catalog(PLAN, manifest)),
            "manifests/a.yaml:1:1: this is not UTF-8 text, nor UTF-16 with a byte order mark; save the file as UTF-8"
        );
    }
}

#[test]
fn a_plan_in_utf16_without_a_byte_order_mark_is_an_error_and_not_passed_over() {
    for byte_order in [u16::to_le_bytes, u16::to_be_bytes] {
        let folder = folder(&[("plan.yaml", &utf16(PLAN, byte_order)), ("manifests/a.yaml", SETTINGS.as_bytes())]);
        assert_eq!(
            errors(&read(folder.path())),
            "plan.yaml:1:1: this is not UTF-8 text, nor UTF-16 with a byte order mark; save the file as UTF-8"
        );
    }
}

#[test]
fn plans_that_are_parsed_in_several_batches_each_get_their_own_manifests() {
    let padding = format!("# {}\n", "x".repeat(1200));
    let mut files = Vec::new();
    for number in 0..700 {
        files.push((format!("{number}/plan.yaml"), padding.clone() + &PLAN.replace("shop", &format!("p{number}"))));
        files.push((format!("{number}/manifests/a.yaml"), format!("{padding}{SETTINGS}  namespace: n{number}\n")));
    }
    let files: Vec<_> = files.iter().map(|(path, text)| (&path[..], text.as_bytes())).collect();
    let catalog = read(folder(&files).path());
    for number in 0..700 {
        let version = catalog.version(&format!("p{number}").as_str().into()).unwrap();
        assert!(version.manifests.values().any(|manifest| *manifest.id.namespace == format!("n{number}")));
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
        ("green", "green\n      wave: -1", "plan.yaml:9:7: spec.targets[0].wave: this must be a whole number from 0"),
        ("green", "green\n    - cluster: green", "plan.yaml:9:7: spec.targets[1].cluster: this cluster is named twice"),
        ("green", "Green_1", "a cluster's name is at most 52"),
        (
            "  targets:",
            "  source: {cluster: blue}\n  targets:",
            "plan.yaml:7:3: spec.source: retire is required; add it",
        ),
        ("  targets:", "  source: {cluster: blue, retire: Stop}\n  targets:", "use one of Keep, ScaleToZero, Delete"),
        ("  targets:", "  finalized: 'true'\n  targets:", "spec.finalized: this must be true or false"),
        ("  targets:", "  propagateDeps: true\n  targets:", "there is no source to copy from"),
        ("- cluster: green", "-", "plan.yaml:8:"),
        ("name: shop", "name: shop\n  namespace: a", "spec.namespace sets that of its objects"),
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
        ("apiVersion: v1\nkind: List\nitems:\n  kind: ConfigMap".into(), "a.yaml:3:1: items: a List has only items"),
        ("apiVersion: v1\nkind: List\nItems: []".into(), "a.yaml:3:1: Items: a List has only items"),
        (format!("{SETTINGS}binaryData: {{a: '!!'}}"), "binaryData.a: this is not base64"),
        (
            SETTINGS.replace("ConfigMap", "ResourceQuota") + "spec: {hard: {memory: 1GB}}",
            "memory: this must be a quantity",
        ),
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
            .stack_size(crate::threads::STACK_BYTES)
            .spawn(move || errors(&catalog(PLAN, manifest)));
        let errors = read.unwrap().join().unwrap();
        assert!(errors.contains(expected), "{expected}: {errors}");
    }
    assert!(errors(&catalog(PLAN, b"a: b\nname: Zo\xeb\n")).contains("a.yaml:2:1: this is not UTF-8"));
}

#[test]
fn a_name_that_no_cluster_would_take_is_refused() {
    let errors = errors(&catalog(PLAN, SETTINGS.replace("settings", "Naë Mîté")));
    assert!(errors.contains("metadata.name: use only lower-case letters"), "{errors}");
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
fn a_submodule_is_an_error_and_not_an_empty_folder() {
    let with_submodule = folder(&[
        ("plan.yaml", PLAN.as_bytes()),
        ("manifests/a.yaml", SETTINGS.as_bytes()),
        ("manifests/vendor/.git", b"gitdir: x"),
    ]);
    let checkout = Checkout::latest(&Location::Local(with_submodule.path().into()), None).unwrap();
    assert!(
        errors(&Reader::default().catalog(&checkout.files().unwrap(), "").unwrap())
            .contains("manifests/vendor is in a submodule")
    );
}

#[test]
fn what_only_the_index_has_is_read_as_git_would_commit_it() {
    let folder = folder(&[("plan.yaml", PLAN.as_bytes()), ("manifests/a.yaml", SETTINGS.as_bytes())]);
    let on_disk = || {
        let checkout = Checkout::latest(&Location::Local(folder.path().into()), None).unwrap();
        Reader::default().catalog(&checkout.files().unwrap(), "").unwrap()
    };
    let repo = git2::Repository::init(folder.path()).unwrap();
    let mut index = repo.index().unwrap();
    let path = Path::new("manifests/a.yaml");
    index.add_path(path).unwrap();
    let mut entry = index.get_path(path, 0).unwrap();
    entry.flags_extended = git2::IndexEntryExtendedFlag::SKIP_WORKTREE.bits();
    index.add(&entry).and_then(|()| index.write()).unwrap();
    fs::remove_file(folder.path().join(path)).unwrap();
    assert_eq!(objects(&on_disk()).len(), 1);

    let submodule = git2::IndexEntry { path: b"manifests/vendor".into(), mode: 0o160_000, flags_extended: 0, ..entry };
    index.add(&submodule).and_then(|()| index.write()).unwrap();
    fs::create_dir(folder.path().join("manifests/vendor")).unwrap();
    assert!(errors(&on_disk()).contains("manifests/vendor is in a submodule"));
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
fn every_error_in_a_plan_is_reported_in_one_run() {
    let more = "  source: {cluster: blue, retire: stop}
  healthTimeout: soon
  onFailure: rollback
  cutover: {aproval: Manual, delay: 5}
  dependsOn: [shop]
  finalized: 1
  targets:";
    let expected = "\
plan.yaml:7:27: spec.source.retire: unknown value; use one of Keep, ScaleToZero, Delete
plan.yaml:8:3: spec.healthTimeout: give a length of time such as 30s, 10m or 1h30m, up to a year
plan.yaml:10:13: spec.cutover.aproval: unknown field; did you mean approval?
plan.yaml:10:30: spec.cutover.delay: give a length of time such as 30s, 10m or 1h30m, up to a year
plan.yaml:11:15: spec.dependsOn[0]: a plan that depends on itself is a cycle; remove this
plan.yaml:12:3: spec.finalized: this must be true or false";
    assert_eq!(errors(&catalog(&PLAN.replace("  targets:", more), SETTINGS)), expected);
}

#[test]
fn a_part_that_lacks_something_hides_no_other_error_and_causes_none() {
    let more = "  source: {cluster: Blue_1, eviction: {evictQPS: fast}}
  propagateDeps: true
  windows: [{schedule: bad}]
  targets:";
    let errors = errors(&catalog(&PLAN.replace("  targets:", more).replace("- cluster", "- clustr"), SETTINGS));
    let fields: Vec<_> = errors.lines().filter_map(|line| line.split(": ").nth(1)?.strip_prefix("spec.")).collect();
    let expected = "source source.cluster source.eviction.evictQPS windows[0] windows[0].schedule targets[0].clustr";
    assert_eq!(fields.join(" "), expected, "{errors}");
}

#[test]
fn evictions_and_windows_are_checked() {
    let with = |field: &str| catalog(&PLAN.replace("  targets:", &format!("  {field}\n  targets:")), SETTINGS);
    let evicting = |fields: &str| with(&format!("source: {{cluster: blue, retire: Delete, eviction: {{{fields}}}}}"));
    for (catalog, expected) in [
        (evicting("evictQPS: 0"), "spec.source.eviction.evictQPS: give a number of pods a second"),
        (evicting("evictQPS: fast"), "spec.source.eviction.evictQPS: give a number"),
        (evicting("evictBurst: 0"), "no pod could ever go"),
        (evicting("maxUnavailable: 120%"), "give a count such as 2, or a percentage"),
        (evicting("namespaces: {include: [a], exclude: [b]}"), "set either include or exclude"),
        (with("windows: [{schedule: '0 0 30 2 *', duration: 1h}]"), "spec.windows[0].schedule: this never fires"),
        (with("windows: [{schedule: '0 0 * * *', duration: 0s}]"), "spec.windows[0].duration: give a length"),
        (with("windows: [{schedule: '0 0 * * *', duration: 1h, timeZone: Berlin}]"), "unknown time zone"),
        (with("windows: [{duration: 1h}]"), "spec.windows[0]: schedule is required"),
    ] {
        assert!(errors(&catalog).contains(expected), "{expected}: {}", errors(&catalog));
    }
    let valid = evicting("evictQPS: '0.5', maxUnavailable: 10%");
    let eviction = valid.versions().next().unwrap().1.rollout.eviction.clone().unwrap();
    assert_eq!(
        (eviction.rate.interval.as_secs(), eviction.max_unavailable.of(4), eviction.max_unavailable.of(25)),
        (2, 1, 2)
    );
}

#[test]
fn every_plan_on_a_cycle_is_invalid() {
    let plan = |name: &str, other: &str| PLAN.replace("shop", name) + &format!("  dependsOn: [{other}]\n---\n");
    let catalog = catalog(&[plan("a", "b"), plan("b", "c"), plan("c", "b")].concat(), SETTINGS);
    assert_eq!(catalog.versions().map(|(name, _)| name.as_str()).collect::<Vec<_>>(), ["a"]);
    assert!(errors(&catalog).contains("plan.yaml:19:15: spec.dependsOn[0]: c leads back to b, which is a cycle"));
}

const WEB: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {tier: front}}
spec:
  replicas: 2
  template:
    spec:
      containers:
        - name: app
          image: app:1
          args: [a, b]
          env: [{name: A, value: a}, {name: B, value: b}]
          ports: [{containerPort: 53, protocol: TCP}, {containerPort: 53, protocol: UDP}]
          resources: {limits: {cpu: 0.5, memory: 1Gi}}
        - name: proxy
          image: proxy:1
";

#[test]
fn built_in_kinds_are_checked_against_their_types() {
    let wrong = WEB.replace("value: a", "value: 8080").replace("replicas: 2", "replicas: '2'").replace("[a, b]", "a");
    let expected = "\
manifests/a.yaml:5:3: spec.replicas: this must be a whole number, without quotes
manifests/a.yaml:11:11: spec.template.spec.containers[0].args: this must be a list; start each item with a dash
manifests/a.yaml:12:27: spec.template.spec.containers[0].env[0].value: this must be text; put it in quotes";
    assert_eq!(errors(&catalog(PLAN, wrong)), expected);

    let warnings = |manifest: String| {
        let catalog = catalog(PLAN, manifest);
        assert_eq!(errors(&catalog), "");
        catalog.warnings().map(|warning| warning.message.clone()).collect::<String>()
    };
    assert_eq!(warnings(WEB.into()), "");
    assert_eq!(
        warnings(WEB.replace("replicas", "replica")),
        "spec.replica: unknown field in Kubernetes 1.34; did you mean replicas?"
    );
    assert!(warnings(WEB.replace("apps/v1", "extensions/v1beta1")).ends_with("did you mean apps/v1?"));
    assert!(warnings(WEB.replace("Deployment", "Deploymnt")).ends_with("did you mean Deployment?"));
    assert_eq!(warnings(WEB.replace("apps/v1", "theirs.example/v1").replace("replicas: 2", "replicas: many")), "");
}

#[test]
fn a_crd_may_hold_any_schema() {
    let schema = "{type: object, default: 3, properties: {a: {enum: [1, x], items: {type: string}, additionalProperties: true}}}";
    let crd = format!(
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: as.a.example, creationTimestamp: null}}\n\
         spec: {{versions: [{{name: v1, subresources: {{status: {{}}}}, schema: {{openAPIV3Schema: {schema}}}}}]}}\nstatus: {{conditions: null}}"
    );
    let catalog = catalog(PLAN, crd);
    assert_eq!((errors(&catalog), catalog.warnings().count()), (String::new(), 0));
}

#[test]
fn what_a_kustomization_names_must_be_in_the_commit() {
    for (kustomization, expected) in [
        (
            "resources: ['https://git.example/base']",
            "manifests/kustomization.yaml:1:13: resources[0]: nothing is fetched",
        ),
        ("bases: [git.example/org/repo//base]", "bases[0]: git.example/org/repo//base does not exist"),
        ("resources: [../../../etc]", "leads outside the repository"),
        ("secretGenerator: [{name: a, files: [key=/etc/passwd]}]", "/etc/passwd leads outside the repository"),
        ("patches: [{path: 'http://git.example/a.yaml'}]", "nothing is fetched"),
        ("transformers: [plugin.yaml]", "plugin.yaml:1:47: path: nothing is fetched"),
        ("transformers: [\"kind: PatchTransformer\\npath: http://git.example/a\"]", "nothing is fetched"),
        ("resources: [../base]", "../base has no kustomization.yaml"),
        ("helmCharts: [{name: a}]", "list it in the plan's spec.charts"),
        ("HelmCharts: [{name: a}]", "list it in the plan's spec.charts"),
        ("Resources: ['https://git.example/base']", "kustomization.yaml:1:13: Resources[0]: nothing is fetched"),
        ("resources: []\nre\u{17f}ources: ['https://git.example/base']", "nothing is fetched"),
        ("secretgenerator: [{name: a, FILES: [../../key]}]", "leads outside the repository"),
    ] {
        let folder = folder(&[
            ("plan.yaml", PLAN.as_bytes()),
            ("manifests/kustomization.yaml", kustomization.as_bytes()),
            ("manifests/plugin.yaml", b"{apiVersion: builtin, kind: PatchTransformer, path: 'http://git.example/a'}"),
            ("base/a.yaml", SETTINGS.as_bytes()),
        ]);
        let errors = errors(&read(folder.path()));
        assert!(errors.contains(expected), "{kustomization}: {errors}");
    }
}
