//! A whole cluster: surveyed, mended, promoted with one command, moved in one commit, and reverted.

use std::{fs, sync::OnceLock};

use serde_json::{Value, json};

use crate::harness::*;

const NAMESPACES: [&str; 10] = ["batch", "cart", "data", "edge", "mail", "ml", "reports", "secure", "stock", "web"];
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const GATEWAY_API: &str = "gateway.networking.k8s.io";
/// Nothing here gives out addresses or accepts routes.
const ALWAYS_HEALTHY: &str = "annotations: {homeward.dev/health: ignore}";

/// These stories look at every namespace, so no other may be there. One has blue, and the other has the hub.
fn story() -> Story {
    static CLUSTERS: OnceLock<Unshared> = OnceLock::new();
    Story::on(CLUSTERS.get_or_init(Clusters::unshared).clusters)
}

/// Creates objects in a namespace other than the story's own.
fn put(story: &Story, cluster: &str, namespace: &str, objects: &[&str]) {
    story.clusters.try_create(cluster, "", &json!({"kind": "Namespace", "metadata": {"name": namespace}})).ok();
    for object in documents(&join(objects).replace("NS", &story.ns)) {
        eventually(&format!("{object} is created"), || story.clusters.try_create(cluster, namespace, &object).is_ok());
    }
}

/// A Deployment and its Service. `container` and `pod` are more fields of those.
fn app(name: &str, container: &str, pod: &str) -> String {
    let deployment = workload("Deployment", name, "app:1", "replicas: 2", pod);
    let service = service("").replace("web", name);
    join(&[&deployment.replace("name: app,", &format!("name: app, {container}")), &service])
}

fn calling(address: &str) -> String {
    format!("env: [{{name: PEER, value: '{address}'}}],")
}

fn node_port(name: &str) -> String {
    object("v1", "Service", name, "spec: {type: NodePort, ports: [{port: 80, nodePort: 30080}]}")
}

fn gadgets(versions: &[&str]) -> String {
    custom_kind("Gadget", &Vec::from_iter(versions.iter().map(|version| (*version, ANY_FIELDS))))
}

fn gateway() -> String {
    object(&format!("{GATEWAY_API}/v1"), "Gateway", "public", "spec: {gatewayClassName: any}")
}

fn runtime_class() -> String {
    object("node.k8s.io/v1", "RuntimeClass", "gvisor", "handler: runsc")
}

fn ingress_class() -> String {
    object("networking.k8s.io/v1", "IngressClass", "nginx", "spec: {controller: k8s.io/ingress-nginx}")
}

/// Ten namespaces on blue, with one problem for each check.
fn plant(story: &Story) {
    for kind in ["Gateway", "HTTPRoute"] {
        story.tools_kind(&[BLUE, GREEN], kind, "v1", GATEWAY_API);
    }
    let blue = |namespace: &str, objects: &[&str]| put(story, BLUE, namespace, objects);
    let urgent = object("scheduling.k8s.io/v1", "PriorityClass", "urgent", "value: 10");
    let role = object(RBAC, "ClusterRole", "mailer", "rules: [{apiGroups: [''], resources: [nodes], verbs: [get]}]");
    let subject = "subjects: [{kind: ServiceAccount, name: mailer, namespace: mail}]";
    let role_ref = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mailer}";
    let binding = object(RBAC, "ClusterRoleBinding", "mailer", &format!("{subject}\n{role_ref}"));
    let in_kube_system = join(&[&role, &binding]).replace("ClusterRole", "Role");
    let classes = join(&[&urgent, &storage_class(), &runtime_class(), &ingress_class()]);
    blue("kube-system", &[&classes, &role, &binding, &in_kube_system, &widgets(), &gadgets(&["v1beta1"]), &gateway()]);
    blue("kube-system", &[&app("probe", &calling("http://web.web/healthz"), "")]);

    let disposable = with("annotations: {homeward.dev/on-removal: delete}", &claim("spare"));
    let password = secret("password", "dsn: 'marker@mail.mail:25'");
    blue("data", &[&app("db", "envFrom: [{secretRef: {name: password}}],", ""), &disposable, &password]);
    let urgent_report = cron_job().replace("restartPolicy", "priorityClassName: urgent, restartPolicy");
    blue("cart", &[&app("cart", &calling("db.data:5432,stock.stock"), ""), &urgent_report]);
    let peers = config_map("peers", "cart: 'http://cart.cart.svc.cluster.local'");
    blue("stock", &[&app("stock", "", ""), &peers, &widget("")]);
    let ingress =
        object("networking.k8s.io/v1", "Ingress", "web", "spec: {ingressClassName: nginx, rules: [{host: a.example}]}");
    let by_helm = "annotations: {meta.helm.sh/release-name: web}";
    let web = with(by_helm, &app("web", "args: [--cart=cart.cart:80],", "priorityClassName: urgent"));
    blue("web", &[&web, &with(ALWAYS_HEALTHY, &ingress), &node_port("direct")]);
    let parent = "spec: {parentRefs: [{name: public, namespace: kube-system}]}";
    let route = with(ALWAYS_HEALTHY, &object(&format!("{GATEWAY_API}/v1"), "HTTPRoute", "shop", parent));
    blue("edge", &[&app("proxy", &calling("web.web.svc"), ""), &route]);
    let conditions = ["Accepted", "ResolvedRefs"].map(|name| json!({"type": name, "status": "True"}));
    let accepted =
        json!({"parents": [{"parentRef": {"name": "public", "namespace": "kube-system"}, "conditions": conditions}]});
    let routes = format!("HTTPRoute.v1.{GATEWAY_API}");
    story.clusters.patch(BLUE, &routes, "edge", "shop/status", &json!({"status": accepted}));
    blue("secure", &[&app("vault", "", "")]);
    blue("batch", &[&app("worker", &calling("db.data"), "")]);
    blue("ml", &[&app("model", "", "runtimeClassName: gvisor, nodeSelector: {gpu: a100}")]);
    let identity = "annotations: {eks.amazonaws.com/role-arn: 'arn:aws:iam::1:role/mail'}";
    let account = with(identity, &object("v1", "ServiceAccount", "mailer", ""));
    blue("mail", &[&app("mail", &calling("smtp.legacy.svc:25"), "serviceAccountName: mailer"), &account]);
    let gadget = object("NS.example/v1beta1", "Gadget", "g", "spec: {}");
    blue("reports", &[&app("reports", "", "").replace("app:1", "app:broken"), &gadget]);
    story.clusters.patch(
        BLUE,
        "Namespace",
        "",
        "mail",
        &json!({"metadata": {"labels": {"istio-injection": "enabled"}}}),
    );

    put(story, GREEN, "default", &[&node_port("squatter"), &gadgets(&["v1"])]);
    put(story, GREEN, "batch", &[&object("v1", "ResourceQuota", "small", "spec: {hard: {pods: '1'}}")]);
    put(story, GREEN, "secure", &[]);
    enforce(story, json!("restricted"));
}

fn enforce(story: &Story, level: Value) {
    let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}});
    story.clusters.patch(GREEN, "Namespace", "", "secure", &labels);
}

/// All but what `promote -A` brings along.
fn mend(story: &Story) {
    let clusters = story.clusters;
    put(story, GREEN, "kube-system", &[&gateway(), &runtime_class(), &ingress_class()]);
    put(
        story,
        GREEN,
        "legacy",
        &[&object("v1", "Service", "smtp", "spec: {type: ExternalName, externalName: smtp.example}")],
    );
    let both = story.parse(&gadgets(&["v1", "v1beta1"]));
    clusters.patch(GREEN, "CustomResourceDefinition", "", text(&both["metadata"]["name"]), &both);
    clusters.delete(GREEN, "Service", "default", "squatter");
    clusters.patch(GREEN, "ResourceQuota", "batch", "small", &json!({"spec": {"hard": {"pods": "2"}}}));
    clusters.patch(GREEN, "Node", "", "simulated", &json!({"metadata": {"labels": {"gpu": "a100"}}}));
    enforce(story, Value::Null);
    clusters.delete(BLUE, "Deployment", "kube-system", "probe");
    let image = json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "app:1"}]}}}});
    clusters.patch(BLUE, "Deployment", "reports", "reports", &image);
}

/// Waits until the findings are just these, each as `Severity Check namespace/name`, and returns the survey.
#[track_caller]
fn survey_finds(story: &Story, expected: &[&str]) -> Value {
    let line = |one: &Value| {
        let [severity, check, namespace, name] = ["severity", "check", "namespace", "name"].map(|key| text(&one[key]));
        format!("{severity} {check} {namespace}/{name}")
    };
    let mut survey = Value::Null;
    eventually("the survey finds what was planted", || {
        let ran = story.run("survey -C blue --to green -o json");
        survey = ran.json();
        let found: Vec<String> = survey["findings"].as_array().unwrap().iter().map(line).collect();
        eprintln!("{found:?}");
        found == expected && ran.code == if expected.iter().any(|one| one.starts_with("Blocker")) { 3 } else { 0 }
    });
    survey
}

fn states(story: &Story) -> Vec<String> {
    let survey = story.run("survey -C blue --to green -o json").json();
    survey["namespaces"].as_array().unwrap().iter().map(|row| text(&row["state"]).into()).collect()
}

fn snapshots(story: &mut Story) -> Snapshot {
    let own = story.ns.clone();
    let mut all = Snapshot::new();
    for namespace in NAMESPACES {
        story.ns = namespace.into();
        all.extend(story.snapshot().into_iter().map(|(name, object)| (format!("{namespace} {name}"), object)));
    }
    story.ns = own;
    all
}

const BROUGHT_BY_THE_PLANS: [&str; 4] = [
    "Blocker CustomResourceDefinition stock/w",
    "Blocker StorageClass data/spare",
    "Blocker PriorityClass web/web",
    "Blocker PriorityClass cart/report",
];
const IDENTITY: &str = "Warning CloudIdentity mail/mailer";

fn the_survey_finds_every_problem_and_the_order(story: &Story) {
    let [crd, storage, web, report] = BROUGHT_BY_THE_PLANS;
    let planted = [
        crd,
        "Blocker ApiVersion reports/g",
        storage,
        "Blocker IngressClass web/web",
        "Blocker Gateway edge/shop",
        web,
        report,
        "Blocker RuntimeClass ml/model",
        "Blocker Admission secure/vault",
        "Blocker Quota batch/small",
        "Blocker NodePort web/direct",
        "Warning Nodes ml/model",
        IDENTITY,
        "Warning Call mail/mail",
        "Warning Caller kube-system/probe",
        "Warning SourceHealth reports/reports",
    ];
    let survey = survey_finds(story, &planted);
    let order =
        json!([["data"], ["mail"], ["ml"], ["reports"], ["secure"], ["batch"], ["cart", "stock"], ["web"], ["edge"]]);
    assert_eq!(survey["order"], order);
    let row = |index: usize, fields: &[&str]| {
        Value::from_iter(fields.iter().map(|key| survey["namespaces"][index][key].clone()))
    };
    assert_eq!(
        row(1, &["name", "state", "workloads", "calls"]),
        json!(["cart", "NotPlanned", 2, ["data/db", "stock/stock"]])
    );
    assert_eq!(row(2, &["name", "volumes", "calls"]), json!(["data", 1, []]));
    assert_eq!(row(9, &["name", "managedBy"]), json!(["web", ["Helm"]]));
    for (form, expected) in
        [("text", "(cart and stock together)"), ("markdown", "| cart | NotPlanned |"), ("html", "<svg")]
    {
        let report =
            story.run(&format!("survey -C blue --to green -o {form}")).exits(3).says(expected).says("node port").out;
        assert!(["marker@", "<script", "<link", "src="].iter().all(|unwanted| !report.contains(unwanted)), "{report}");
    }
    // Alone, a namespace would leave its callers and what it calls behind.
    let alone = story.run("survey -C blue --to green -n cart").exits(3);
    alone.says("it calls Service data/db, which is not on green").says("Deployment web/web: it stays on blue");
}

fn promote_writes_plans_that_bring_what_they_need(story: &Story) {
    let promote = || story.run("promote -A -C blue --to green --retire ScaleToZero --out plans").exits(0);
    promote().says("Wrote 10 plans").says("cart and stock call each other");
    let folder = story.repo.folder.join("plans");
    let depends_on = |name: &str| {
        documents(&fs::read_to_string(folder.join(name).join("plan.yaml")).unwrap())[0]["spec"]["dependsOn"].clone()
    };
    assert_eq!(
        json!(["cart", "stock", "web", "edge"].map(depends_on)),
        json!([["data"], ["data"], ["cart", "stock"], ["web"]])
    );
    let mut files: Vec<_> =
        fs::read_dir(folder.join("mail/manifests")).unwrap().map(|file| file.unwrap().file_name()).collect();
    files.sort();
    let kinds = [
        "clusterrole-mailer",
        "clusterrolebinding-mailer",
        "deployment-mail",
        "namespace-mail",
        "role-kube-system-mailer",
        "rolebinding-kube-system-mailer",
        "service-mail",
        "serviceaccount-mailer",
    ];
    assert_eq!(
        json!(files.iter().map(|file| file.to_str()).collect::<Vec<_>>()),
        json!(kinds.map(|name| format!("{name}.yaml")))
    );

    // The last problem is mended in Git, and running it again leaves that edit alone.
    let account = folder.join("mail/manifests/serviceaccount-mailer.yaml");
    fs::write(&account, fs::read_to_string(&account).unwrap().replace("role/mail", "role/mail-on-green")).unwrap();
    promote().says("Nothing is new.");
    put(story, BLUE, "mail", &[&config_map("late", "")]);
    assert_eq!(
        promote().out,
        "plans/mail/manifests/configmap-late.yaml\nWrote 0 plans and 1 manifest. Review them, and commit.\n"
    );
    // An emptied file keeps its object out.
    fs::write(folder.join("mail/manifests/configmap-late.yaml"), "").unwrap();
    promote().says("Nothing is new.");
    survey_finds(story, &[]);
}

#[test]
fn ten_namespaces_are_surveyed_mended_promoted_moved_in_one_commit_and_reverted() {
    let mut story = story();
    plant(&story);
    the_survey_finds_every_problem_and_the_order(&story);
    mend(&story);
    survey_finds(&story, &[&BROUGHT_BY_THE_PLANS[..], &[IDENTITY]].concat());
    promote_writes_plans_that_bring_what_they_need(&story);
    assert_eq!(states(&story), ["Planned"; 10]);

    let start = snapshots(&mut story);
    story.repo.commit(&[]);
    // What takes traffic waits for a person, and so does the circle. Nothing stops on blue before its callers have.
    let rounds: [&[&str]; 3] =
        [&["cart", "data", "edge", "stock", "web"], &["cart", "data", "stock", "web"], &["cart", "data", "stock"]];
    for still_on_blue in rounds {
        story.sync().exits(3);
        let runs_on_blue = |namespace: &&str| !story.clusters.list(BLUE, "Pod", namespace).is_empty();
        assert_eq!(Vec::from_iter(NAMESPACES.into_iter().filter(runs_on_blue)), still_on_blue);
        assert_eq!(states(&story).iter().filter(|state| *state == "Moving").count(), still_on_blue.len());
        story.run("approve --all").exits(0);
    }
    story.sync().exits(0);
    assert_eq!(states(&story), ["Moved"; 10]);
    let pods = |cluster| NAMESPACES.map(|namespace| story.clusters.list(cluster, "Pod", namespace).len());
    assert_eq!([pods(BLUE), pods(GREEN)], [[0; 10], [2; 10]]);
    assert_eq!(
        story.clusters.get(GREEN, "Namespace", "", "mail").unwrap()["metadata"]["labels"]["istio-injection"],
        "enabled"
    );
    story.run("promote -A -C blue --to green --out plans").exits(0).says("Nothing is new.");

    story.repo.revert();
    for _ in rounds {
        story.sync().exits(3);
        story.run("approve --all").exits(0);
    }
    story.sync().exits(0);
    assert_same(&start, &snapshots(&mut story));
    assert!(
        story.hub_is_empty() && !story.has(GREEN, "PriorityClass/urgent") && !story.has(GREEN, "ClusterRole/mailer")
    );
}

/// Namespaces on the hub, which has no controllers to keep busy. Each calls the one of half its number.
fn add_teams(story: &Story, numbers: std::ops::Range<usize>) {
    let add = |number: usize| {
        let app = app("api", &calling(&format!("api.team-{}", number / 2)), "")
            .replace("port: 80}],", "port: 80}], clusterIP: None,");
        let namespace = object("v1", "Namespace", &format!("team-{number}"), "");
        documents(&join(&[&namespace, &app]))
    };
    let clusters = story.clusters;
    std::thread::scope(|scope| {
        for share in 0..8 {
            let numbers = numbers.clone().filter(move |number| number % 8 == share);
            scope.spawn(move || {
                for number in numbers {
                    add(number).iter().for_each(|object| clusters.create(HUB, &format!("team-{number}"), object));
                }
            });
        }
    });
}

#[test]
fn a_survey_of_1000_namespaces_reads_no_more_often_than_one_of_10() {
    let story = story();
    // That installs the hub's CRDs, which the other story would otherwise add between the two counts.
    story.sync().exits(0);
    let reads = |expected: usize| {
        let ran = story.run("survey -C hub --to green -o json --log-level debug --log-format json").exits(0);
        let rows = ran.json()["namespaces"].take();
        assert_eq!(
            rows.as_array().unwrap().iter().filter(|row| text(&row["name"]).starts_with("team-")).count(),
            expected
        );
        let lines = ran.err.lines().map(|line| line.parse::<Value>().unwrap());
        lines.filter(|line| line["verb"] == "read").map(|line| line["count"].as_u64().unwrap()).sum::<u64>()
    };
    add_teams(&story, 0..10);
    let for_ten = reads(10);
    add_teams(&story, 10..1000);
    // The other story adds API groups to green, and each of those is one more read.
    assert!((1..=for_ten + 5).contains(&reads(1000)), "{for_ten}");
}

#[test]
#[ignore = "needs chromium"]
fn a_browser_shows_the_survey_with_users_text_as_text() {
    let story = Story::shop();
    story.create(
        BLUE,
        &with(
            "annotations: {kubernetes.io/ingress.class: '<img src=x>'}",
            &object("networking.k8s.io/v1", "Ingress", "web", "spec: {rules: [{host: a.example}]}"),
        ),
    );
    let page = story.file("survey.html", &story.run("survey -C blue --to green -n NS -o html").exits(0).out);
    let shown =
        story.browse(&format!("file://{page}")).says("0 of 1 namespace moved").says("IngressClass &lt;img src=x&gt;");
    assert!(!shown.out.contains("<img"), "{}", shown.out);
}
