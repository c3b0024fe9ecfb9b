//! The report in its three forms, from real commits.

use std::{collections::BTreeSet, fs};

use git2::{IndexAddOption, Repository, Signature};
use pulldown_cmark::{Event, Options, Parser, Tag};

use super::{danger::Kind, diff::Diff, markdown::LIMIT, preview};
use crate::{
    assume,
    git::Location,
    head::{Comparison, Source},
    planner::{self, Scope},
    state::Change,
    testing::assert_golden,
    world::Settings,
};

type Tree = Vec<(String, String)>;

const MOVE: &str = "source: {cluster: blue, retire: ScaleToZero}, targets: [{cluster: green}]";
const SHOP: &str = "
apiVersion: v1
kind: Secret
metadata: {name: key}
stringData: {password: hunter2}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: 'shop:1', resources: {limits: {cpu: 1}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
";

fn plan(name: &str, spec: &str, manifests: &str) -> Tree {
    let plan = format!(
        "apiVersion: homeward.dev/v1alpha1\nkind: MigrationPlan\nmetadata: {{name: {name}}}\n\
         spec: {{resources: [manifests.yaml], namespace: shop, {spec}}}\n"
    );
    vec![(format!("{name}/plan.yaml"), plan), (format!("{name}/manifests.yaml"), manifests.into())]
}

fn shop(spec: &str) -> Tree {
    plan("shop", spec, SHOP)
}

fn config_map(name: &str, value: &str) -> String {
    serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": value}})
        .to_string()
}

fn diff(trees: &[&Tree]) -> Diff {
    preview(compare(trees), settings())
}

fn settings() -> Settings {
    Settings { installation: "homeward-system".into(), max_removals: 10, ..Settings::default() }
}

/// Commits each tree in turn, and compares the last with the first.
fn compare(trees: &[&Tree]) -> Comparison {
    let folder = tempfile::tempdir().unwrap();
    let repo = Repository::init(folder.path()).unwrap();
    let author = Signature::now("a", "a@a.invalid").unwrap();
    let mut commits = Vec::new();
    for tree in trees {
        let plans = folder.path().join("plans");
        fs::remove_dir_all(&plans).ok();
        for (path, content) in *tree {
            fs::create_dir_all(plans.join(path).parent().unwrap()).unwrap();
            fs::write(plans.join(path), content).unwrap();
        }
        let mut index = repo.index().unwrap();
        index.clear().unwrap();
        index.add_all(["*"], IndexAddOption::DEFAULT, None).unwrap();
        index.write().unwrap();
        let tree = repo.find_tree(index.write_tree().unwrap()).unwrap();
        let parent = commits.last().map(|id| repo.find_commit(*id).unwrap());
        commits.push(repo.commit(Some("HEAD"), &author, &author, "", &tree, &Vec::from_iter(parent.as_ref())).unwrap());
    }
    let source = Source {
        location: Location::Local(folder.path().into()),
        reference: None,
        path: String::new(),
        working_tree: true,
        signers: None,
    };
    source.compare(&commits[0].to_string()).unwrap()
}

fn actions(diff: &Diff) -> Vec<String> {
    diff.changes.iter().map(|change| format!("{:?} {} {}", change.action, change.cluster, change.id)).collect()
}

fn dangers(diff: &Diff, kind: Kind) -> String {
    diff.dangers
        .iter()
        .filter(|danger| danger.kind == kind)
        .map(|danger| &*danger.message)
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn a_move_a_takeover_a_suspension_and_their_reverts_match_their_golden_files() {
    let suspended = format!("{MOVE}, suspension: {{dispatchingOnClusters: {{clusterNames: [green]}}}}");
    for (name, before, after) in [
        ("move", Tree::new(), shop(MOVE)),
        (
            "takeover",
            Tree::new(),
            shop("targets: [{cluster: blue}], conflictResolution: Overwrite, preserveResourcesOnDeletion: true"),
        ),
        ("suspension", shop(MOVE), shop(&suspended)),
    ] {
        for (name, diff) in
            [(name.to_owned(), diff(&[&before, &after])), (format!("{name}-revert"), diff(&[&after, &before]))]
        {
            let text = anstream::adapter::strip_str(&diff.text()).to_string();
            for (extension, content) in
                [("txt", text), ("md", diff.markdown()), ("json", serde_json::to_string_pretty(&diff).unwrap() + "\n")]
            {
                assert!(!content.contains("hunter2") && !content.contains("aHVudGVyMg"));
                assert_golden(&format!("tests/golden/{name}.{extension}"), &content);
            }
        }
    }
}

#[test]
fn a_removal_is_judged_by_the_base_alone_since_the_branch_may_be_squashed() {
    let finalized = shop(&format!("{MOVE}, finalized: true"));
    let squashed = diff(&[&shop(MOVE), &finalized, &Tree::new()]);
    assert!(
        squashed.verdict.starts_with("This is a rollback of shop")
            && !dangers(&squashed, Kind::FinishedMoveUndone).is_empty()
    );
    let finished = diff(&[&finalized, &Tree::new()]);
    assert_eq!(finished.verdict, "This finishes shop: 4 to release.");
}

#[test]
fn a_rename_and_a_respelling_are_no_change_and_a_shared_object_is_not_deleted() {
    assert_eq!(diff(&[&shop(MOVE), &plan("store", MOVE, SHOP)]).verdict, "No changes.");
    let respelt = diff(&[&shop(MOVE), &plan("shop", MOVE, &SHOP.replace("cpu: 1", "cpu: 1000m"))]);
    assert!(respelt.changes.iter().all(|change| change.diff.is_empty()));

    let other = plan("other", "targets: [{cluster: green}]", &config_map("shared", "b"));
    let both = [
        other.clone(),
        plan("one", "targets: [{cluster: green}]", &(config_map("shared", "b") + &config_map("own", "b"))),
    ]
    .concat();
    assert_eq!(actions(&diff(&[&both, &other])), ["Delete green ConfigMap shop/own"]);
    let disagreeing = [other.clone(), plan("one", "targets: [{cluster: green}]", &config_map("shared", "c"))].concat();
    assert_eq!(diff(&[&other, &disagreeing]).exit_code(), 2);
}

#[test]
fn a_rename_that_is_half_stored_when_git_goes_down_is_no_rollback() {
    let Comparison { base, head, .. } = compare(&[&shop(MOVE), &plan("store", MOVE, SHOP)]);
    let mut world = assume::world(&base, head, settings());
    let mut writes = planner::plan(&world, &Scope::Everything).ledger;
    writes.retain(|change| matches!(change, Change::Plan(plan, _) if plan.as_str() == "shop"));
    assert_eq!(writes.len(), 1);
    world.ledger.assume(writes);
    world.head = None;
    let outcome = planner::plan(&world, &Scope::Everything);
    assert!(outcome.changes.is_empty(), "{:?}", outcome.changes);
}

#[test]
fn a_plan_that_is_broken_or_depended_on_is_an_error_and_not_a_rollback() {
    let broken = diff(&[&shop(MOVE), &shop("{{")]);
    assert_eq!((broken.exit_code(), broken.changes.len()), (2, 0));
    let app = plan("app", "targets: [{cluster: green}], dependsOn: [shop]", &config_map("app", "b"));
    let orphaned = diff(&[&[app.clone(), shop(MOVE)].concat(), &app]);
    assert_eq!((orphaned.exit_code(), orphaned.changes.len()), (2, 0));
}

#[test]
fn weaker_policies_retained_volumes_holds_and_missing_pauses_are_dangers() {
    let careful = format!("{MOVE}, preserveResourcesOnDeletion: true, cutover: {{approval: Manual}}");
    let weakened = diff(&[&shop(&careful), &plan("renamed", &format!("{MOVE}, conflictResolution: overwrite"), SHOP)]);
    for how in ["preserveResourcesOnDeletion is turned off", "becomes Overwrite", "needs no approval"] {
        assert!(dangers(&weakened, Kind::WeakerPolicy).contains(how), "{how}");
    }

    let paused = diff(&[&Tree::new(), &shop(&careful)]);
    assert!(
        dangers(&paused, Kind::NoCutoverPause).is_empty()
            && dangers(&paused, Kind::Hold).contains("homeward approve shop")
    );

    let claim = "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}";
    let mounting = SHOP.replace(
        "spec: {containers:",
        "spec: {volumes: [{name: a, persistentVolumeClaim: {claimName: data}}], containers:",
    );
    let stateful = plan("shop", MOVE, &(mounting + claim));
    assert!(dangers(&diff(&[&Tree::new(), &stateful]), Kind::Hold).contains("set source.volumeData"));
    assert_eq!(dangers(&diff(&[&stateful, &Tree::new()]), Kind::Retained), "PersistentVolumeClaim shop/data on green");
}

#[test]
fn a_change_that_only_lets_something_dangerous_go_ahead_is_never_called_no_change() {
    let suspended = shop(&format!("{MOVE}, suspension: {{dispatchingOnClusters: {{clusterNames: [blue]}}}}"));
    let source = |more: &str| shop(&MOVE.replace("ScaleToZero", &format!("ScaleToZero, {more}")));
    let waves = |wave: u32| shop(&format!("targets: [{{cluster: green}}, {{cluster: red, wave: {wave}}}]"));
    for (before, after, kind, expected) in [
        (suspended.clone(), shop(MOVE), Kind::Retirement, "on blue, if the suspension"),
        (shop(MOVE), source("volumeData: Disposable"), Kind::Retirement, "on blue, if the lack of volumeData"),
        (source("eviction: {}"), source("eviction: {onTimeout: ScaleDown}"), Kind::WeakerPolicy, "times out"),
        (waves(1), waves(0), Kind::WeakerPolicy, "no longer waits for an earlier wave"),
    ] {
        assert!(dangers(&diff(&[&before, &after]), kind).contains(expected), "{expected}");
    }
    assert_eq!(diff(&[&waves(5), &waves(1)]).verdict, "No changes.");

    for (before, verdict) in [
        (suspended, "This is a rollback of shop: 1 plan held."),
        (shop("bogus: 1"), "This may be a rollback of shop: its changes cannot be listed."),
        (shop("{{"), "This may be a rollback of plans/shop/plan.yaml:"),
    ] {
        let diff = diff(&[&before, &Tree::new()]);
        assert!(diff.verdict.starts_with(verdict) && diff.exit_code() != 0, "{}", diff.verdict);
    }
}

#[test]
fn the_order_names_windows_dependencies_waves_the_pause_and_the_drain() {
    let spec = "source: {cluster: blue, retire: Delete, eviction: {evictionPolicy: SoftEviction}}, dependsOn: [db], onFailure: Rollback, \
        targets: [{cluster: red, wave: 1}, {cluster: green}], cutover: {approval: Manual, delay: 5m}, \
        windows: [{schedule: '0 2 * * 1-5', duration: 3h}]";
    let database = plan("db", "targets: [{cluster: green}]", &config_map("db", "b"));
    let both = [database.clone(), shop(spec)].concat();
    let expected = [
        "Wait for a window: 3h from `0 2 * * 1-5` UTC.",
        "Wait until the targets of db are healthy.",
        "On green: create 3.",
        "Wait until that is healthy, or roll back after 10m.",
        "On red: create 3.",
        "Wait until that is healthy, or roll back after 10m.",
        "Hold until someone has moved traffic and approves.",
        "Pause for 5m, for traffic to move.",
        "On blue: retire 3, pod by pod (SoftEviction).",
    ];
    assert_eq!(diff(&[&database, &both]).order[0].steps, expected);
    let back = &diff(&[&both, &database]).order[0].steps;
    assert_eq!(back[0], "On blue: restore 3.");
    assert_eq!(back[4..], ["red", "green"].map(|target| format!("On {target}: delete 3, pod by pod (SoftEviction).")));
}

#[test]
fn a_change_that_is_the_same_on_fifty_clusters_shows_once() {
    let targets: Vec<String> = (0..50).map(|number| format!("{{cluster: edge-{number}}}")).collect();
    let fleet = |value| plan("fleet", &format!("targets: [{}]", targets.join(", ")), &config_map("limits", value));
    let diff = diff(&[&fleet("old"), &fleet("new")]);
    assert_eq!(diff.changes.len(), 50);
    for report in [diff.text(), diff.markdown()] {
        assert_eq!((report.matches("a: new").count(), report.contains("and 48 more")), (1, true), "{report}");
    }
}

#[test]
fn markdown_fits_in_a_comment_by_cutting_detail_and_keeps_its_dangers() {
    let large = |number| {
        plan(
            &format!("plan-{number}"),
            "targets: [{cluster: green}]",
            &config_map(&format!("c{number}"), &"é\n".repeat(3000)),
        )
    };
    let mut diff = diff(&[&(0..9).flat_map(large).collect(), &(9..30).flat_map(large).collect()]);
    let markdown = diff.markdown();
    assert!(markdown.len() <= LIMIT && markdown.contains("diffs not shown"));
    assert!((0..9).all(|number| markdown.contains(&format!("(`plan-{number}`): ConfigMap `shop/c{number}` on green"))));

    let many = (0..20_000)
        .map(|number| super::danger::Danger { plan: format!("p{number}").as_str().into(), ..diff.dangers[0].clone() });
    let rare = super::danger::Danger { kind: Kind::Retained, plan: "rare".into(), message: "the one volume".into() };
    diff.dangers = many.chain([rare]).collect();
    let markdown = diff.markdown();
    assert!(
        markdown.len() <= LIMIT
            && markdown.contains("**Deletes** in 20000 plans")
            && markdown.contains("the one volume")
    );
}

#[test]
fn no_name_or_value_breaks_out_of_the_markdown() {
    let pieces = [
        "`",
        "``",
        "```",
        "\n",
        " ",
        "|",
        "<",
        ">",
        "<img src=x>",
        "</details>",
        "@all",
        "#1",
        "[a](b)",
        "*",
        "_",
        "\\",
        "www.a.example",
        "(",
        ")",
        "1.",
        "&lt;",
        "~~~",
        "$",
    ];
    let mut random = fastrand::Rng::with_seed(11);
    let role = serde_json::json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "`<img src=x> @all | [a](b) ``"}});
    let manifests = role.to_string() + &config_map("a", "```\n</details>\n````\n# Title");
    let mut diff = diff(&[&plan("shop", "targets: [{cluster: green}]", &manifests), &Tree::new()]);
    for _ in 0..2000 {
        let mut text = || (0..random.usize(1..7)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
        diff.warnings = vec![format!("shop: {}", text())];
        diff.errors = vec![text()];
        diff.dangers[0].message = text();
        diff.changes[0].diff = text() + "\n";
        diff.changes[0].note = Some(text());
        let markdown = diff.markdown();
        let mut in_code = false;
        let mut tags = BTreeSet::new();
        let mut folds = 0;
        for event in Parser::new_ext(&markdown, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
            match event {
                Event::Start(Tag::CodeBlock(_)) => in_code = true,
                Event::End(_) => in_code = false,
                Event::Html(html) => {
                    folds += usize::from(html.starts_with("</details>"));
                    tags.extend(
                        html.split('<')
                            .skip(1)
                            .map(|tag| tag.split('>').next().unwrap().trim_start_matches('/').to_owned()),
                    );
                }
                Event::Text(text) => {
                    assert!(in_code || !(text.contains(['@', '#', '<', '|']) || text.contains("www")), "{markdown}")
                }
                Event::Start(Tag::Link { .. } | Tag::Image { .. } | Tag::Emphasis | Tag::BlockQuote(_))
                | Event::InlineHtml(_) => panic!("{markdown}"),
                _ => {}
            }
        }
        assert_eq!((Vec::from_iter(tags).join(" "), folds), ("b code details summary".into(), 2), "{markdown}");
    }
}
