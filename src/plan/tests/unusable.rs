//! Files that do not hold what their author wrote: ciphertext, and pointers to content that is kept elsewhere.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n";
const CIPHERTEXT: &str = "ENC[AES256_GCM,data:c2VjcmV0,iv:aXY=,tag:dGFn,type:str]";

/// Whole files, each with what its error must name.
const STAND_INS: [(&[u8], &str); 5] = [
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS"),
    (b"\0GITCRYPT\0\x8f\xff\x01", "git-crypt"),
    (b"$ANSIBLE_VAULT;1.1;AES256\n6231336539\n", "encrypted with Ansible Vault"),
    (b"# STRONGBOX ENCRYPTED RESOURCE ; See the manual\nc2VjcmV0\n", "encrypted with Strongbox"),
    (b"U2FsdGVkX19zZWNyZXQ=\n", "encrypted with transcrypt"),
];

#[test]
fn ciphertext_is_refused_wherever_it_is_in_a_manifest() {
    let encrypted_file = BASE64_STANDARD.encode(format!("PASSWORD={CIPHERTEXT}\n"));
    for (manifest, place) in [
        (format!("{SECRET}sops: {{version: 3.9.0}}"), "a.yaml:4:1: sops"),
        (format!("apiVersion: {CIPHERTEXT}\nkind: {CIPHERTEXT}\nsops: {{}}"), "a.yaml:3:1: sops"),
        (format!("{SECRET}stringData: {{password: '{CIPHERTEXT}'}}"), "stringData.password"),
        (format!("{SECRET}data: {{password: '{CIPHERTEXT}'}}"), "data.password"),
        (format!("{SECRET}data: {{env: '{encrypted_file}'}}"), "data.env"),
        (WEB.replace("value: b", &format!("value: '{CIPHERTEXT}'")), "containers[0].env[1].value"),
        (format!("{SECRET}stringData: {{key: \"$ANSIBLE_VAULT;1.1;AES256\\n62\"}}"), "stringData.key"),
        (format!("{SECRET}stringData: {{key: \"-----BEGIN AGE ENCRYPTED FILE-----\\nYWdl\"}}"), "stringData.key"),
        (format!("{SECRET}stringData: {{key: 'ENC[PKCS7,c2VjcmV0]'}}"), "stringData.key"),
        (format!("{SECRET}stringData: {{key: 'EJ[1:a2V5:bm9uY2U=:c2VjcmV0]'}}"), "stringData.key"),
    ] {
        let errors = errors(&catalog(PLAN, manifest));
        assert!(errors.contains(&format!("{place}: this is encrypted")), "{place}: {errors}");
        assert!(!errors.contains("c2VjcmV0"), "{errors}");
    }
}

#[test]
fn a_kind_that_is_meant_to_hold_ciphertext_may() {
    let secret = SECRET.replace("v1\nkind: Secret", "isindir.github.com/v1alpha3\nkind: SopsSecret");
    assert_eq!(errors(&catalog(PLAN, format!("{secret}spec: {{a: '{CIPHERTEXT}'}}\nsops: {{}}"))), "");
}

fn errors_with_patch(patch: &[u8]) -> String {
    let plan = format!("{PLAN}      patches: [{{path: patch.yaml}}]\n");
    let files = [("plan.yaml", plan.as_bytes()), ("manifests/a.yaml", SECRET.as_bytes()), ("patch.yaml", patch)];
    errors(&read(folder(&files).path()))
}

#[test]
fn a_patch_may_not_bring_ciphertext_in() {
    let errors = errors_with_patch(format!("{SECRET}stringData: {{password: '{CIPHERTEXT}'}}").as_bytes());
    assert!(errors.contains("is patched, stringData.password: this is encrypted"), "{errors}");
}

#[test]
fn an_app_that_decrypts_for_itself_may_be_given_ciphertext_even_if_it_is_patched() {
    let secret = SECRET.replace("name: db", "name: db, annotations: {homeward.dev/ciphertext: allow}");
    let secret = format!("{secret}stringData: {{password: '{CIPHERTEXT}'}}");
    let plan = format!("{PLAN}      patches: [{{path: patch.yaml}}]\n");
    let patch = format!("{SECRET}type: Opaque");
    let files =
        [("plan.yaml", plan.as_bytes()), ("manifests/a.yaml", secret.as_bytes()), ("patch.yaml", patch.as_bytes())];
    assert_eq!(errors(&read(folder(&files).path())), "");
    assert!(errors(&catalog(PLAN, secret.replace("allow", "'no'"))).contains("unknown value; use allow"));
}

#[test]
fn a_stand_in_is_refused_wherever_a_plan_uses_it() {
    for (content, expected) in STAND_INS {
        let generated = folder(&[
            ("plan.yaml", PLAN.as_bytes()),
            ("manifests/kustomization.yaml", b"secretGenerator: [{name: db, files: [key.pem]}]"),
            ("manifests/key.pem", content),
        ]);
        for (errors, file) in [
            (errors(&catalog(PLAN, content)), "manifests/a.yaml"),
            (errors_with_patch(content), "patch.yaml"),
            (errors(&read(generated.path())), "manifests/key.pem"),
        ] {
            assert!(errors.starts_with(file) && errors.contains(expected), "{file}: {errors}");
        }
    }
}

#[test]
fn a_stand_in_that_no_plan_uses_is_ignored() {
    for (content, _) in STAND_INS {
        let files = [("plan.yaml", PLAN.as_bytes()), ("manifests/a.yaml", SETTINGS.as_bytes()), ("big.json", content)];
        let catalog = read(folder(&files).path());
        assert_eq!((objects(&catalog).len(), catalog.suspects.len()), (1, 0));
    }
}
