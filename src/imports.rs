//! Checks that imports point one way, so that any file can be understood without the files that use it.
//!
//! A file imports another if one of its `use` lines or paths names it. `crate::state::Ledger` names `state.rs`, and
//! `crate::state::page::header` names `state/page.rs`. A bare `mod child;` imports nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{
    punctuated::Punctuated,
    visit::{self, Visit},
};

/// A module's path from the crate's root, such as `["state", "page"]`. That of `lib.rs` is empty.
type Module = Vec<String>;
/// The source text of each module that has a file of its own.
type Sources = BTreeMap<Module, String>;
/// For each file, the files that it imports.
type Imports = BTreeMap<Module, BTreeSet<Module>>;

fn read_sources() -> Sources {
    let mut sources = Sources::new();
    read_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut sources);
    sources
}

fn read_folder(folder: &Path, parent: &[String], sources: &mut Sources) {
    for item in fs::read_dir(folder).unwrap() {
        let path = item.unwrap().path();
        let mut module = parent.to_vec();
        module.push(path.file_stem().unwrap().to_string_lossy().into_owned());
        if path.is_dir() {
            read_folder(&path, &module, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            if module == ["lib"] {
                module.clear();
            }
            sources.insert(module, fs::read_to_string(&path).unwrap());
        }
    }
}

fn file_name(module: &Module) -> String {
    if module.is_empty() { "lib.rs".into() } else { format!("{}.rs", module.join("/")) }
}

fn imports_of(sources: &Sources) -> Imports {
    let mut imports = Imports::new();
    for (file, text) in sources {
        let syntax = syn::parse_file(text).unwrap_or_else(|error| panic!("{}: {error}", file_name(file)));
        let mut collector = Collector { sources, inside: file.clone(), found: BTreeSet::new() };
        collector.visit_file(&syntax);
        collector.found.remove(file);
        imports.insert(file.clone(), collector.found);
    }
    imports
}

/// Walks one file, and collects the files that it names.
struct Collector<'a> {
    sources: &'a Sources,
    /// The module that is being walked: the file's own, or an inline one such as its `tests`.
    inside: Module,
    found: BTreeSet<Module>,
}

impl Collector<'_> {
    fn add_path(&mut self, segments: &[String]) {
        let mut target = self.inside.clone();
        let starts_in_this_crate = match segments[0].as_str() {
            "crate" | "super" | "self" => true,
            child => self.sources.contains_key(&[&target[..], &[child.to_owned()]].concat()),
        };
        if !starts_in_this_crate {
            return;
        }
        for segment in segments {
            match segment.as_str() {
                "crate" => target.clear(),
                "super" => drop(target.pop()),
                "self" => {}
                name => target.push(name.into()),
            }
        }
        // What follows the deepest file is an item in it.
        while !target.is_empty() && !self.sources.contains_key(&target) {
            target.pop();
        }
        self.found.insert(target);
    }

    fn add_use_tree(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let followed_by = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            syn::UseTree::Path(path) => self.add_use_tree(&followed_by(&path.ident), &path.tree),
            syn::UseTree::Name(name) => self.add_path(&followed_by(&name.ident)),
            syn::UseTree::Rename(rename) => self.add_path(&followed_by(&rename.ident)),
            syn::UseTree::Glob(_) => self.add_path(prefix),
            syn::UseTree::Group(group) => group.items.iter().for_each(|item| self.add_use_tree(prefix, item)),
        }
    }
}

impl Visit<'_> for Collector<'_> {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        self.inside.push(module.ident.to_string());
        visit::visit_item_mod(self, module);
        self.inside.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A single name is a variable, an item that is in scope, or the `super` of `pub(super)`.
        if path.segments.len() > 1 {
            let segments: Vec<String> = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
            self.add_path(&segments);
        }
        visit::visit_path(self, path);
    }

    /// syn does not look inside macros. Most take a list of expressions, as `format!` does, and those are read here.
    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        if let Ok(arguments) = call.parse_body_with(Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated) {
            arguments.iter().for_each(|argument| self.visit_expr(argument));
        }
    }
}

/// One line for each import that closes a circle, such as `a.rs -> b.rs -> a.rs`.
fn circles(imports: &Imports) -> Vec<String> {
    let mut search = CircleSearch { imports, trail: Vec::new(), visited: BTreeSet::new(), circles: Vec::new() };
    imports.keys().for_each(|file| search.follow(file));
    search.circles
}

struct CircleSearch<'a> {
    imports: &'a Imports,
    /// The chain of imports that has led to the file that is being looked at.
    trail: Vec<&'a Module>,
    visited: BTreeSet<&'a Module>,
    circles: Vec<String>,
}

impl<'a> CircleSearch<'a> {
    fn follow(&mut self, file: &'a Module) {
        if let Some(start) = self.trail.iter().position(|earlier| *earlier == file) {
            let circle: Vec<String> = self.trail[start..].iter().copied().chain([file]).map(file_name).collect();
            self.circles.push(circle.join(" -> "));
        } else if self.visited.insert(file) {
            self.trail.push(file);
            self.imports.get(file).into_iter().flatten().for_each(|imported| self.follow(imported));
            self.trail.pop();
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = circles(&imports_of(&read_sources()));
    assert!(circles.is_empty(), "move what these files share to a file of its own:\n{}", circles.join("\n"));
}

#[test]
fn no_module_imports_one_that_lib_rs_lists_after_it() {
    let sources = read_sources();
    let mut order = Vec::new();
    for item in syn::parse_file(&sources[&Module::new()]).unwrap().items {
        if let syn::Item::Mod(module) = item {
            order.push(module.ident.to_string());
        }
    }
    let position = |file: &Module| order.iter().position(|name| file.first() == Some(name));
    let mut backwards = Vec::new();
    for (file, imported) in imports_of(&sources).iter().filter(|(file, _)| position(file).is_some()) {
        for later in imported.iter().filter(|other| position(other) > position(file)) {
            backwards.push(format!("{} -> {}", file_name(file), file_name(later)));
        }
    }
    assert!(backwards.is_empty(), "these imports go against the order in lib.rs:\n{}", backwards.join("\n"));
}

#[test]
fn a_circle_is_found_and_spelled_out() {
    let circles_with = |child: &str| {
        let files = [("a", "mod child; fn f() { child::g() }"), ("a/child", child), ("b", "use crate::a::{self, f};")];
        let sources = files.map(|(name, text)| (name.split('/').map(String::from).collect(), text.to_owned()));
        circles(&imports_of(&sources.into()))
    };
    assert_eq!(circles_with("use super::f;"), ["a.rs -> a/child.rs -> a.rs"]);
    assert_eq!(circles_with("fn g() { dbg!(crate::b::f()); }"), ["a.rs -> a/child.rs -> b.rs -> a.rs"]);
    assert!(circles_with("pub(super) fn g() {} mod tests { use super::*; }").is_empty());
}
