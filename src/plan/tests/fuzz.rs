//! Mutates a plan that uses every field. `FUZZ_RUNS` and `FUZZ_SEED` choose the batch.

use super::*;

const EVERYTHING: &str = "apiVersion: homeward.dev/v1alpha1
kind: MigrationPlan
metadata: {name: shop}
spec:
  resources: [.]
  namespace: shop
  source:
    cluster: blue
    retire: ScaleToZero
    eviction: {evictionPolicy: SoftEviction, evictQPS: 10, evictBurst: 1, maxUnavailable: 10%, timeout: 5m}
  targets:
    - cluster: green
      wave: 1
      patches:
        - target: {kind: Deployment, name: 'w.*', labelSelector: 'tier in (front)'}
          patch: |
            - {op: replace, path: /spec/replicas, value: 5}
        - patch: '{kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: app, $patch: delete}]}}}}'
  cutover: &pause
    approval: Manual
    delay: 1h30m
    traffic:
      weights:
        - {for: blue, backend: old, target: {apiVersion: networking.istio.io/v1, kind: VirtualService, name: web}}
        - {for: green, cluster: edge, path: /metadata/labels/a~1b, target: {apiVersion: v1, kind: Service, name: web}}
      steps: [{weight: 10, pause: 5m}]
    checks:
      - {name: home, url: 'https://shop.example/up', interval: 5s, failureLimit: 1}
      - {name: errors, service: {name: metrics, port: 9090, scheme: HTTPS}, path: /p, query: up, min: 0, max: 0.5}
  hooks: [{name: smoke, at: BeforeCutover, job: job.hook, cluster: green, direction: Both}]
  windows: [{kind: Allow, schedule: '0 2 * * 1-5', duration: 3h, timeZone: Europe/Berlin}]
  dependsOn: [database]
  healthTimeout: 10m
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Secret, metadata: {name: key}, data: &a {a: YQ==}, stringData: {<<: *a}}
---
";
const JOB: &str = "{apiVersion: batch/v1, kind: Job, metadata: {name: smoke}, spec: {template: {}}}";
const WORDS: [&str; 24] = [
    "null",
    "~",
    "[]",
    "{}",
    "-1",
    "0",
    "1e999",
    "99999999999999999999",
    "0.0000001",
    "4294967295",
    "''",
    "*a",
    "&a",
    "!!binary",
    "? ",
    "---\n",
    "\u{feff}",
    "é",
    "/",
    "~1",
    "%",
    "*/9999999999999999999",
    "9999999h",
    "List",
];

fn mutate(random: &mut fastrand::Rng, text: &str) -> Vec<u8> {
    let mut words: Vec<&str> = text.split_inclusive([' ', '\n', ',', ':', '{', '}', '[', ']', '/', '\'']).collect();
    let mut owned = Vec::new();
    for _ in 0..random.usize(..4) {
        let at = random.usize(..words.len());
        let other = random.usize(..words.len());
        match random.u8(..4) {
            0 => drop(words.remove(at)),
            1 => words.swap(at, other),
            2 => owned.push((at, WORDS[random.usize(..WORDS.len())])),
            _ => owned.push((at, words[other].trim_end_matches(|c: char| !c.is_alphanumeric()))),
        }
    }
    // A word is replaced, and the punctuation after it kept, so that most mutants are still YAML.
    let word = |(index, word): (usize, &&str)| match owned.iter().find(|(at, _)| *at == index) {
        Some((_, new)) => format!("{new}{}", word.chars().last().unwrap_or(' ')),
        None => (*word).to_owned(),
    };
    let mut bytes = words.iter().enumerate().map(word).collect::<String>().into_bytes();
    for _ in 0..random.usize(..6).saturating_sub(3) {
        let at = random.usize(..bytes.len());
        bytes[at] = if random.bool() { *random.choice(b"-:[]{}&*!|>'\"#\n\t 0").unwrap() } else { random.u8(..) };
    }
    bytes
}

#[test]
fn no_mutation_of_a_plan_or_manifest_causes_a_panic() {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |number| number.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(setting("FUZZ_SEED", 5));
    let runs = setting("FUZZ_RUNS", 500);
    let original = format!("{EVERYTHING}{WEB}");
    let folder = folder(&[("job.hook", JOB.as_bytes())]);
    let mut valid = 0;
    for _ in 0..runs {
        let mutant = mutate(&mut random, &original);
        fs::write(folder.path().join("plan.yaml"), &mutant).unwrap();
        let read = std::panic::catch_unwind(|| {
            let checkout = Checkout::latest(&Location::Local(folder.path().into()), None).unwrap();
            let catalog = Reader::default().catalog(&checkout.files().unwrap(), "").unwrap();
            assert!(
                catalog.problems().iter().all(|problem| problem.file == "plan.yaml" && !problem.message.is_empty())
            );
            assert!(
                catalog.plans.values().all(|plan| plan
                    .version
                    .as_ref()
                    .err()
                    .is_none_or(|invalid| !invalid.problems.is_empty()))
            );
            // What is accepted must also come back from the hub.
            for (_, version) in catalog.versions() {
                assert_eq!(
                    serde_json::from_str::<Version>(&serde_json::to_string(version).unwrap()).unwrap(),
                    **version
                );
            }
            catalog.versions().count() as u64
        });
        valid += read.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&mutant)));
    }
    assert!((runs / 20..runs / 2).contains(&valid), "{valid} of {runs} were valid");
}
