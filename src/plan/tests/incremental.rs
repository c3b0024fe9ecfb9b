//! Reading only what a commit has changed.

use super::*;
use crate::git::Listing;

#[test]
fn reading_what_changed_gives_what_reading_everything_gives() {
    let folder = folder(&[]);
    let mut random = fastrand::Rng::with_seed(9);
    let repo = git2::Repository::init(folder.path()).unwrap();
    let author = git2::Signature::now("a", "a@a.invalid").unwrap();
    let paths = [
        "a/plan.yaml",
        "a/manifests",
        "a/manifests/x.yaml",
        "a/manifests/y/z.yaml",
        "a/manifests-old/x.yaml",
        "b/plan.yaml",
        "b/manifests/x.yaml",
        "b",
    ];
    let mut reader = Reader::default();
    let mut listing = Listing::default();
    let mut shortcuts = 0;
    let mut valid = 0;
    for _ in 0..300 {
        let path = folder.path().join(random.choice(paths).unwrap());
        let content = match random.u8(..8) {
            0 => None,
            1 => Some(format!("{PLAN}{{")),
            n if path.ends_with("plan.yaml") => Some(PLAN.replace("shop", &format!("plan-{}", n % 3))),
            n => Some(SETTINGS.replace("settings", &format!("settings-{n}"))),
        };
        path.ancestors().filter(|path| path.is_file()).for_each(|file| fs::remove_file(file).unwrap());
        fs::remove_dir_all(&path).ok();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        content.into_iter().for_each(|content| fs::write(&path, content).unwrap());
        let mut index = repo.index().unwrap();
        index.clear().unwrap();
        index.add_all(["*"], git2::IndexAddOption::DEFAULT, None).unwrap();
        let commit = repo
            .commit(None, &author, &author, "", &repo.find_tree(index.write_tree().unwrap()).unwrap(), &[])
            .unwrap();

        let checkout = Checkout::commit(&Location::Local(folder.path().into()), Some(&commit.to_string())).unwrap();
        let (files, changed) = checkout.revision().unwrap().files_after(&mut listing).unwrap();
        let step_by_step = reader.catalog_after(&files, "", changed.as_ref()).unwrap();
        let at_once = Reader::default().catalog(&checkout.files().unwrap(), "").unwrap();
        assert_eq!(
            (step_by_step.problems(), Vec::from_iter(step_by_step.versions())),
            (at_once.problems(), Vec::from_iter(at_once.versions()))
        );
        shortcuts += usize::from(changed.is_some());
        valid += at_once.versions().count();
    }
    assert!(shortcuts == 299 && valid > 50, "{shortcuts} {valid}");
}
