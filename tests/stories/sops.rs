//! Files that the real `sops` has encrypted are applied as plain text, which shows nowhere.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::harness::*;

const PASSWORD: &str = "hunter2-in-the-clear";
const KEY_FILE: &str = "SOPS_AGE_KEY_FILE";
const ONLY_DATA: &str = "--encrypted-regex ^(data|stringData)$";

/// Returns the file of a new age key, and its public half.
fn new_key(story: &Story, name: &str) -> (String, String) {
    let file = story.scratch.path().join(name).display().to_string();
    story.program(&format!("age-keygen -o {file}")).exits(0);
    let recipient = story.program(&format!("age-keygen -y {file}")).exits(0).out.trim().to_owned();
    (file, recipient)
}

/// Homeward has the key. Returns its public half.
fn with_a_key() -> (Story, String) {
    let mut story = Story::new();
    let (file, recipient) = new_key(&story, "key");
    story.variables.insert(KEY_FILE, file);
    story.variables.insert("XDG_CONFIG_HOME", story.scratch.path().display().to_string());
    story.create(GREEN, "");
    (story, recipient)
}

fn encrypt(story: &Story, recipient: &str, flags: &str, path: &str, content: &str) {
    story.repo.write(path, content);
    story.program(&format!("sops encrypt --in-place --age {recipient} {flags} {path}")).exits(0);
}

#[track_caller]
fn assert_hidden(text: &str) {
    assert!(!text.contains("hunter2") && !text.contains(&BASE64_STANDARD.encode("hunter")), "{text}");
}

/// Commits, syncs, and checks every output on the way, and all that the hub keeps outside Secrets and Works.
#[track_caller]
fn sync_in_secret(story: &Story) {
    story.repo.commit(&[]);
    let before = [("validate", 0), ("render", 0), ("diff", 1), ("diff -o json", 1), ("diff -o markdown", 1)];
    let after =
        [("sync", 0), ("diff --base HEAD~1", 1), ("status -o json", 0), ("baselines shop", 0), ("history shop", 0)];
    for (line, code) in before.into_iter().chain(after) {
        let ran = Ran::of(story.command(line).env("HOMEWARD_LOG_LEVEL", "debug")).exits(code);
        assert_hidden(&(ran.out + &ran.err));
    }
    for kind in ["Migration", "ConfigMap", "Event"] {
        story.clusters.list(HUB, kind, &story.state).iter().for_each(|object| assert_hidden(&object.to_string()));
    }
}

fn password_in(story: &Story, secret: &str) -> String {
    let encoded = story.get(GREEN, secret)["data"]["password"].clone();
    String::from_utf8(BASE64_STANDARD.decode(text(&encoded)).unwrap()).unwrap()
}

/// A Secret and a ConfigMap, both encrypted, in a plain folder.
fn synced() -> (Story, String) {
    let (story, recipient) = with_a_key();
    story.repo.commit(&[("README.md", "Plans.\n")]);
    story.repo.write(PLAN, &plan("shop", TO_GREEN));
    let manifests = join(&[&secret("login", &format!("password: {PASSWORD}")), &settings(PASSWORD)]);
    encrypt(&story, &recipient, ONLY_DATA, MANIFESTS, &manifests);
    sync_in_secret(&story);
    (story, recipient)
}

#[test]
#[ignore = "needs sops and age"]
fn a_folder_is_decrypted_and_no_value_shows_whatever_kind_holds_it() {
    let (story, recipient) = synced();
    assert_eq!(password_in(&story, "Secret/login"), PASSWORD);
    assert_eq!(story.theme(GREEN), PASSWORD);

    // Every value of this one is encrypted, even its kind.
    encrypt(&story, &recipient, "", MANIFESTS, &settings("hunter2-changed"));
    sync_in_secret(&story);
    assert_eq!(story.theme(GREEN), "hunter2-changed");

    story.repo.remove(PLAN).commit(&[]);
    assert_hidden(&story.run("diff").exits(1).out);
    story.sync().exits(0);
    assert!(!story.has(GREEN, "ConfigMap/settings") && story.hub_is_empty());
}

#[test]
#[ignore = "needs sops and age"]
fn a_missing_program_or_key_or_a_damaged_file_removes_nothing() {
    let (mut story, _) = synced();
    let before = story.snapshot();
    let refuses = |story: &Story, error: &str| {
        story.sync().exits(2).says("shop/manifests/all.yaml").says(error);
        story.assert_is(&before);
    };
    let right_key = story.variables.remove(KEY_FILE).unwrap();
    refuses(&story, "there is no key; set SOPS_AGE_KEY_FILE");
    // A pull request is reviewed without the key.
    story.run("validate").exits(0).says("to have its values read");
    story.run("diff --base HEAD~1").exits(1).says("Create Secret");

    let (wrong_key, _) = new_key(&story, "other");
    story.variables.insert(KEY_FILE, wrong_key);
    refuses(&story, "no key fits it");

    story.variables.insert(KEY_FILE, right_key);
    story.has_only(&[]);
    refuses(&story, "sops is not on PATH");

    story.has_only(&[("sops", "sops")]);
    let file = story.repo.folder.join(MANIFESTS);
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("name: login", "name: renamed")).unwrap();
    story.repo.commit(&[]);
    refuses(&story, "edited without sops");
}

#[test]
#[ignore = "needs sops, age and kustomize"]
fn a_kustomization_gets_its_resources_patches_and_generators_decrypted() {
    let (story, recipient) = with_a_key();
    story.repo.commit(&[("README.md", "Plans.\n")]);
    story.repo.write(PLAN, &plan("shop", TO_GREEN));
    story.repo.write("shop/manifests/settings.yaml", &settings("dark"));
    story.repo.write(
        "shop/manifests/kustomization.yaml",
        "resources: [login.yaml, settings.yaml]\npatches: [{path: theme.yaml}]\n\
         secretGenerator: [{name: db, envs: [db.env], options: {disableNameSuffixHash: true}}]\n",
    );
    encrypt(
        &story,
        &recipient,
        ONLY_DATA,
        "shop/manifests/login.yaml",
        &secret("login", &format!("password: {PASSWORD}")),
    );
    encrypt(&story, &recipient, ONLY_DATA, "shop/manifests/theme.yaml", &settings(PASSWORD));
    encrypt(&story, &recipient, "", "shop/manifests/db.env", &format!("password={PASSWORD}\n"));
    sync_in_secret(&story);
    assert_eq!([password_in(&story, "Secret/login"), password_in(&story, "Secret/db")], [PASSWORD; 2]);
    assert_eq!(story.theme(GREEN), PASSWORD);
}

#[test]
#[ignore = "needs sops, age and Helm"]
fn a_chart_gets_its_values_decrypted_and_what_they_become_is_hidden() {
    let (story, recipient) = with_a_key();
    story.repo.commit(&[
        ("chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n"),
        ("chart/templates/settings.yaml", &config_map("settings", "theme: 'db://{{ .Values.password }}', size: large")),
    ]);
    let chart = "charts: [{path: ../chart, releaseName: shop, valuesFiles: [secrets.yaml]}]";
    story.repo.write(PLAN, &plan("shop", TO_GREEN).replace("resources: [manifests]", chart));
    encrypt(&story, &recipient, "", "shop/secrets.yaml", &format!("password: {PASSWORD}\n"));
    sync_in_secret(&story);
    assert_eq!(story.theme(GREEN), format!("db://{PASSWORD}"));
    story.run("render").exits(0).says("size: large");

    // With no key, a review cannot tell what a flag or a number does.
    encrypt(&story, &recipient, "", "shop/secrets.yaml", &format!("password: {PASSWORD}\ndebug: true\n"));
    story.repo.commit(&[]);
    let keyless = Ran::of(story.command("diff --base HEAD~1").env_remove(KEY_FILE));
    keyless.exits(1).says("1 encrypted file changed, so there may be more").says("the change to shop/secrets.yaml");

    story.repo.commit(&[("chart/templates/broken.yaml", "{{ fail .Values.password }}")]);
    let refused = story.run("validate").exits(2).says("helm refuses this");
    assert_hidden(&(refused.out + &refused.err));
}

#[test]
#[ignore = "needs sops and age"]
fn a_baseline_stays_hidden_once_its_file_is_plain_and_promote_leaves_the_object_out() {
    let (story, recipient) = with_a_key();
    let manifest = with("annotations: {note: not a SopsSecret}", &settings(PASSWORD));
    [BLUE, GREEN].into_iter().for_each(|cluster| story.create(cluster, &manifest));
    let start = story.contents();
    story.repo.commit(&[("README.md", "Plans.\n")]);
    story.repo.write(PLAN, &plan("shop", &format!("{MOVE_AND_DELETE}, {OVERWRITE}")));
    encrypt(&story, &recipient, ONLY_DATA, MANIFESTS, &manifest);
    sync_in_secret(&story);
    story.run("promote -C green -n NS --all --to blue --name back --out back").exits(2).says("SOPS has decrypted");

    story.repo.write(MANIFESTS, &settings("plain"));
    sync_in_secret(&story);
    story.repo.remove(PLAN).commit(&[]);
    assert_hidden(&story.run("diff").exits(1).out);
    story.sync().exits(0);
    story.assert_restored(&start);
}
