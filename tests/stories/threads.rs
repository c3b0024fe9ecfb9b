//! How Homeward lets go of its threads.

use std::process::Command;

use crate::harness::*;

/// glibc can crash if a thread ends while it is being detached, a moment of two instructions. Loaded ahead of glibc,
/// this draws the moment out, and aborts the process if the thread does end in it.
const SLOW_DETACH: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int pthread_detach(pthread_t thread) {
    usleep(200000);
    if (pthread_tryjoin_np(thread, NULL) == 0) {
        fputs("a thread ended while it was being detached\n", stderr);
        abort();
    }
    fputs("a running thread is detached\n", stderr);
    int (*detach)(pthread_t) = dlsym(RTLD_NEXT, "pthread_detach");
    return detach(thread);
}
"#;

#[test]
fn no_thread_ends_while_it_is_being_detached() {
    let mut story = Story::shop();
    let source = story.file("slow-detach.c", SLOW_DETACH);
    let library = format!("{source}.so");
    Ran::of(Command::new("cc").args(["-shared", "-fPIC", "-o", &library, &source, "-ldl"])).exits(0);
    story.variables.insert("LD_PRELOAD", library);

    // The runtime's threads, and those that read and fetch Git.
    story.repo.commit(&[(PLAN, &moving(""))]);
    let remote = format!("file://{}", story.repo.folder.display());
    story.run(&format!("sync --repo {remote}")).exits(0).says("a running thread is detached");

    // Those that talk to another program.
    story.repo.commit(&[("shop/manifests/kustomization.yaml", "resources: [web.yaml]")]);
    story.has_only(&[("kustomize", "false")]);
    story.run("validate").exits(2).says("a running thread is detached");
}
