//! Only what the author meant is applied: no ciphertext, no pointer, no dropped field and no truncated file.

use std::fs;

use crate::harness::*;

/// A plan that overwrites green's working Secret has a file with this content in its place.
#[track_caller]
fn is_invalid_and_the_password_stays(content: &[u8], why: &str) {
    let story = Story::new();
    story.create(GREEN, &secret("login", "password: working"));
    let start = story.snapshot();
    story.repo.write(SETTINGS, &settings("dark"));
    fs::write(story.repo.folder.join("shop/manifests/login.yaml"), content).unwrap();
    story.repo.commit(&[(PLAN, &plan("shop", &format!("{TO_GREEN}, {OVERWRITE}")))]);

    story.run("validate").exits(2).says("shop/manifests/login.yaml").says(why);
    story.sync().exits(2).says(why);
    assert_eq!(story.status("shop")["phase"], "Invalid");
    story.assert_is(&start);
}

#[test]
fn a_secret_that_sops_has_encrypted_is_invalid() {
    let ciphertext = "ENC[AES256_GCM,data:p673w==,iv:YY=,tag:UQ=,type:str]";
    let sops = format!("sops: {{mac: '{ciphertext}', encrypted_regex: '^(data|stringData)$', version: 3.9.0}}\n");
    let file = secret("login", &format!("password: '{ciphertext}'")) + &sops;
    is_invalid_and_the_password_stays(file.as_bytes(), "encrypted");
}

#[test]
fn a_git_lfs_pointer_is_invalid() {
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 112\n", "4d".repeat(32));
    is_invalid_and_the_password_stays(pointer.as_bytes(), "Git LFS");
}

#[test]
fn a_file_that_git_crypt_has_locked_is_invalid() {
    is_invalid_and_the_password_stays(b"\0GITCRYPT\0\x9c\xff\x12\x80\x07\xe3\x5a\xc1\x44\xfe\x90\x21", "git-crypt");
}

#[test]
fn a_field_that_the_target_would_drop_is_named_by_the_diff_and_the_status() {
    for namespace_exists in [true, false] {
        let mut story = Story::new();
        story.bypass_the_proxy();
        let schema = "{type: object, properties: {size: {type: integer}, colour: {type: string}}}";
        story.define(&custom_kind("Widget", &[("v1", schema)]));
        if namespace_exists {
            story.create(GREEN, "");
        }

        story.declare(TO_GREEN, &widget("size: 1, colur: olive"));
        story.run("diff").exits(1).says("spec.colur");
        story.sync().exits(0);
        assert!(story.message().contains("spec.colur"), "{}", story.message());

        story.declare(TO_GREEN, &widget("size: 1, colour: olive"));
        story.sync().exits(0);
        assert!(!story.message().contains("spec.colur"), "{}", story.message());
    }
}

#[test]
fn a_plan_that_is_cut_to_nothing_is_not_taken_for_removed() {
    let (story, start) = Story::moved("");
    let moved = story.snapshot();
    story.repo.commit(&[(PLAN, "")]);
    story.sync_holds("UnprovenRemoval").says(PLAN);
    story.assert_is(&moved);

    story.approve_and_sync();
    story.assert_back_at(&start);
}

#[test]
fn a_manifest_that_is_cut_to_nothing_is_not_taken_for_removed() {
    let (story, _) = Story::moved("");
    let moved = story.snapshot();
    story.repo.commit(&[(SETTINGS, "")]);
    story.sync_holds("UnprovenRemoval").says(SETTINGS);
    story.assert_is(&moved);

    story.approve_and_sync();
    assert!(!story.has(GREEN, "ConfigMap/settings") && story.has(GREEN, "Deployment/web"));
}
