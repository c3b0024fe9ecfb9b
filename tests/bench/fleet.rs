//! Measures Homeward beside its peers, in one run: `cargo bench`, or `cargo bench -- PART...`.
//!
//! Each part is in a file of its own. `APPS` is the size of the standard load, and the other parts are in proportion.
//! `ROUNDS` is how often each figure is measured. `HOMEWARD_TEST_BINARY` names another build to measure.
//!
//! The parts `volumes` and `traffic` need real nodes, and so root. `karmada` needs the hub that
//! `HOMEWARD_TEST_KUBECONFIG` names. Those three run only if they are named.

mod baselines;
mod daemon;
mod figures;
#[expect(dead_code, unused_imports, reason = "the stories use the rest")]
#[path = "../stories/harness/mod.rs"]
mod harness;
mod load;
mod measure;
mod offline;
mod peers;
mod syncs;
mod traffic;
mod volumes;

/// It is given the number of apps in the standard load.
type Part = (&'static str, fn(usize));

const PARTS: [Part; 6] = [
    ("review", offline::review),
    ("planner", offline::planner),
    ("load", syncs::load),
    ("baselines", baselines::baselines),
    ("scale", syncs::scale),
    ("daemon", daemon::daemon),
];
const ONLY_BY_NAME: [Part; 3] =
    [("volumes", volumes::volumes), ("traffic", traffic::traffic), ("karmada", syncs::on_karmada)];

fn main() {
    let apps = std::env::var("APPS").map_or(250, |apps| apps.parse().expect("APPS is a number"));
    let find = |name: String| {
        let part = PARTS.into_iter().chain(ONLY_BY_NAME).find(|(known, _)| *known == name);
        part.unwrap_or_else(|| panic!("there is no part named {name}"))
    };
    let named: Vec<Part> = std::env::args().skip(1).filter(|name| !name.starts_with('-')).map(find).collect();
    for (name, part) in if named.is_empty() { &PARTS[..] } else { &named } {
        println!("\n{name}");
        part(apps);
    }
}
