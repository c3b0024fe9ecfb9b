//! What is doubted when a commit damages a plan's files.

use std::{fs, path::Path};

use super::*;
use crate::{git::Location, object::PlanName};

const PLAN: &str = "apiVersion: homeward.dev/v1alpha1
kind: MigrationPlan
metadata: {name: shop}
spec: {resources: [manifests], targets: [{cluster: green}]}
";

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n")
}

fn commit(folder: &Path, files: &[(&str, &str)]) {
    let repo = git2::Repository::init(folder).unwrap();
    fs::create_dir_all(folder.join("manifests")).unwrap();
    for (path, content) in files {
        fs::write(folder.join(path), content).unwrap();
    }
    let mut index = repo.index().unwrap();
    index.add_all(["*"], git2::IndexAddOption::DEFAULT, None).unwrap();
    let tree = repo.find_tree(index.write_tree().unwrap()).unwrap();
    let author = git2::Signature::now("a", "a@a.invalid").unwrap();
    let parent = repo.head().and_then(|head| head.peel_to_commit()).ok();
    repo.commit(Some("HEAD"), &author, &author, "edit", &tree, &Vec::from_iter(parent.as_ref())).unwrap();
}

/// The doubt about a plan in force once `edits` are committed. A comparison and the daemon must agree on it.
fn doubt_after(edits: &[(&str, &str)]) -> Option<Doubt> {
    let folder = tempfile::tempdir().unwrap();
    let first = config_map("a");
    let second = config_map("b");
    let start = [
        ("plan.yaml", PLAN),
        ("manifests/a.yaml", first.as_str()),
        ("manifests/b.yaml", second.as_str()),
        ("manifests/disabled.yaml", "---\n# Source: chart/templates/disabled.yaml\n"),
    ];
    commit(folder.path(), &start);
    commit(folder.path(), edits);
    let source = Source {
        location: Location::Local(folder.path().into()),
        reference: None,
        path: String::new(),
        working_tree: false,
        signers: None,
    };
    let comparison = source.compare("HEAD~1").unwrap();
    let question = Question { records: comparison.base, ..Question::default() };
    let head = source.read(&question, &mut Memory::default()).unwrap().unwrap();
    let name: PlanName = "shop".into();
    assert_eq!(head.traces[&name].doubt, comparison.head.traces[&name].doubt);
    head.traces[&name].doubt.clone()
}

#[test]
fn a_file_that_is_cut_to_nothing_is_doubted() {
    for path in ["plan.yaml", "manifests/b.yaml"] {
        for content in ["", "---\n# nothing\n"] {
            assert_eq!(doubt_after(&[(path, content)]), Some(Doubt::Emptied(path.into())));
        }
    }
}

#[test]
fn a_file_that_was_always_empty_is_not_doubted() {
    assert_eq!(doubt_after(&[("manifests/b.yaml", config_map("c").as_str())]), None);
}

#[test]
fn an_emptied_file_whose_objects_have_moved_is_not_doubted() {
    let both = format!("{}---\n{}data: {{a: b}}", config_map("a"), config_map("b"));
    assert_eq!(doubt_after(&[("manifests/a.yaml", both.as_str()), ("manifests/b.yaml", "")]), None);
}

#[test]
fn a_plan_that_becomes_a_pointer_or_ciphertext_is_broken_and_not_removed() {
    for content in [
        "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 120\n",
        "\0GITCRYPT\0abc",
        "apiVersion: ENC[AES256_GCM,data:YQ==,type:str]\nkind: ENC[AES256_GCM,data:Yg==,type:str]\nsops: {}\n",
    ] {
        assert!(matches!(doubt_after(&[("plan.yaml", content)]), Some(Doubt::Broken(_))), "{content}");
    }
}
