//! The core's layering, checked on its source.
//!
//! A file depends on the files that define the items that it names, under every `cfg` but `test`.
//! A re-export is followed to the definition, and is no dependency unless its own file uses it.
//! Method calls are not followed, because that needs types.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprLit, Item, Lit, Meta, Token, UseTree, Visibility};

/// From the top. A module imports only from the rows below its own.
const ROWS: &[&[&str]] = &[
    &["sim"],
    &["server"],
    &["pipeline", "transport"],
    &["channel", "task", "port"],
    &["dial"],
    &["file"],
    &["event_loop"],
    &["io"],
    &["record"],
    &["observe"],
    &["selector", "net", "process"],
    &["sys"],
    &["sync"],
    &["queue"],
    &["memory"],
    // These are small, and may use each other as long as they form no circle.
    &["address", "error", "guard", "opaque", "time"],
];

const ROOT: &str = "lib.rs";

/// The segments of a path, such as `["crate", "sys", "Event"]`.
type Segments = Vec<String>;

/// Gives the text of a file, by its path from the crate's `src`.
type Reader<'a> = &'a dyn Fn(&str) -> Option<String>;

/// One body of a module: a file, or an inline `mod`. `cfg` can give a module several.
#[derive(Default)]
struct Scope {
    file: String,
    module: Segments,
    defined: BTreeSet<String>,
    /// The name that each `use` binds, or `*`, with its path.
    imports: Vec<(String, Segments)>,
    /// Every path in its code and its private imports.
    mentions: BTreeSet<Segments>,
    /// Every identifier, those in attributes, macros and re-exports included.
    words: BTreeSet<String>,
}

/// The arguments of `all(..)` or `cfg_attr(..)`, if `meta` is a list called `name`.
fn arguments(meta: &Meta, name: &str) -> Vec<Meta> {
    match meta {
        Meta::List(list) if list.path.is_ident(name) => {
            let parsed = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
            parsed.expect("a condition parses").into_iter().collect()
        }
        _ => Vec::new(),
    }
}

fn needs_test(condition: &Meta) -> bool {
    condition.path().is_ident("test") || arguments(condition, "all").iter().any(needs_test)
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| arguments(&attribute.meta, "cfg").iter().any(needs_test))
}

/// The files that `path` attributes give a module outside tests.
fn explicit_paths(meta: &Meta) -> Vec<String> {
    if let Meta::NameValue(pair) = meta
        && pair.path.is_ident("path")
        && let Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) = &pair.value
    {
        return vec![path.value()];
    }
    match arguments(meta, "cfg_attr").split_first() {
        Some((condition, rest)) if !needs_test(condition) => {
            rest.iter().flat_map(explicit_paths).collect()
        }
        _ => Vec::new(),
    }
}

/// An item's attributes, and the name that it defines.
fn head(item: &Item) -> (&[Attribute], Option<&syn::Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Union(item) => (&item.attrs, Some(&item.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Mod(item) => (&item.attrs, None),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn extended(path: &[String], last: impl ToString) -> Segments {
    [path, &[last.to_string()]].concat()
}

/// The names that a `use` binds, with their paths.
fn flatten(prefix: &[String], tree: &UseTree) -> Vec<(String, Segments)> {
    let full = |name| if name == "self" { prefix.to_vec() } else { extended(prefix, name) };
    match tree {
        UseTree::Path(path) => flatten(&extended(prefix, &path.ident), &path.tree),
        UseTree::Group(group) => group.items.iter().flat_map(|it| flatten(prefix, it)).collect(),
        UseTree::Glob(_) => vec![("*".into(), prefix.to_vec())],
        UseTree::Rename(rename) => vec![(rename.rename.to_string(), full(&rename.ident))],
        UseTree::Name(name) => {
            let path = full(&name.ident);
            vec![(path[path.len() - 1].clone(), path)]
        }
    }
}

impl Visit<'_> for Scope {
    fn visit_item(&mut self, item: &Item) {
        if !is_test_only(head(item).0) {
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_test_only(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let imports = flatten(&[], &item.tree);
        if matches!(item.vis, Visibility::Inherited) {
            self.mentions.extend(imports.iter().map(|(_, path)| path.clone()));
        }
        self.imports.extend(imports);
        visit::visit_item_use(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.insert(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_ident(&mut self, ident: &syn::Ident) {
        self.words.insert(ident.to_string());
    }

    /// The body of a macro or an attribute has no syntax tree, so paths are found by their `::`.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let (mut path, mut colons) = (Segments::new(), 0);
        for token in tokens.clone() {
            match &token {
                TokenTree::Ident(ident) => {
                    if colons != 2 {
                        self.mentions.insert(std::mem::take(&mut path));
                    }
                    path.push(ident.to_string());
                    self.visit_ident(ident);
                }
                TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
                _ => {}
            }
            let is_colon = matches!(token, TokenTree::Punct(punct) if punct.as_char() == ':');
            colons = if is_colon { colons + 1 } else { 0 };
        }
        self.mentions.insert(path);
    }
}

/// What a path leads to.
#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
enum Target {
    Module(Segments),
    /// An item, by the file that defines it.
    Item(String),
}

/// A crate's source, without its tests.
#[derive(Default)]
struct Tree {
    scopes: Vec<Scope>,
}

impl Tree {
    fn of_core() -> Self {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../core/src");
        Self::load(&|file| std::fs::read_to_string(source.join(file)).ok())
    }

    fn load(read: Reader<'_>) -> Self {
        let mut tree = Self::default();
        assert!(tree.add_file(read, ROOT, "", &[]), "there is no {ROOT}");
        tree
    }

    /// Returns whether the file exists. The files of its modules are in `folder`.
    fn add_file(&mut self, read: Reader<'_>, file: &str, folder: &str, module: &[String]) -> bool {
        let Some(text) = read(file) else { return false };
        let parsed = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file}: {error}"));
        if !is_test_only(&parsed.attrs) {
            let mut scope = Scope { file: file.into(), module: module.into(), ..Scope::default() };
            parsed.attrs.iter().for_each(|attribute| scope.visit_attribute(attribute));
            self.add_scope(read, scope, [folder, folder_of(file)], &parsed.items);
        }
        true
    }

    /// `folders` are where its modules' files are: by default, and under a `path` attribute.
    fn add_scope(
        &mut self,
        read: Reader<'_>,
        mut scope: Scope,
        folders: [&str; 2],
        items: &[Item],
    ) {
        for item in items.iter().filter(|item| !is_test_only(head(item).0)) {
            scope.defined.extend(head(item).1.map(ToString::to_string));
            let Item::Mod(child) = item else {
                scope.visit_item(item);
                continue;
            };
            child.attrs.iter().for_each(|attribute| scope.visit_attribute(attribute));
            let module = extended(&scope.module, &child.ident);
            let stem = format!("{}{}", folders[0], child.ident);
            let folder = format!("{stem}/");
            if let Some((_, items)) = &child.content {
                let inline = Scope { file: scope.file.clone(), module, ..Scope::default() };
                self.add_scope(read, inline, [&folder; 2], items);
                continue;
            }
            let mut found = false;
            for file in [format!("{stem}.rs"), format!("{folder}mod.rs")] {
                found |= self.add_file(read, &file, &folder, &module);
            }
            for path in child.attrs.iter().flat_map(|attribute| explicit_paths(&attribute.meta)) {
                let file = format!("{}{path}", folders[1]);
                found |= self.add_file(read, &file, folder_of(&file), &module);
            }
            assert!(found, "{}: module {} has no file", scope.file, child.ident);
        }
        self.scopes.push(scope);
    }

    fn scopes_of(&self, module: &[String]) -> impl Iterator<Item = &Scope> {
        self.scopes.iter().filter(move |scope| scope.module == module)
    }

    /// What `path` means in `module`. It is empty for a local name, or one of another crate.
    fn resolve(&self, module: &[String], path: &[String], trail: &[Segments]) -> Vec<Target> {
        let Some((name, rest)) = path.split_first() else {
            return vec![Target::Module(module.into())];
        };
        let child = extended(module, name);
        let is_module = self.scopes_of(&child).next().is_some();
        match name.as_str() {
            "crate" => return self.resolve(&[], rest, trail),
            "self" => return self.resolve(module, rest, trail),
            "super" => return self.resolve(&module[..module.len() - 1], rest, trail),
            // A function may share a module's name, but only the module has anything after it.
            _ if is_module && !rest.is_empty() => return self.resolve(&child, rest, trail),
            // Globs can lead back to a name that is being looked up.
            _ if trail.contains(&child) => return Vec::new(),
            _ => {}
        }
        let trail = [trail, std::slice::from_ref(&child)].concat();
        let mut targets = Vec::from_iter(is_module.then_some(Target::Module(child)));
        for scope in self.scopes_of(module) {
            let here = Target::Item(scope.file.clone());
            let imports = |name| scope.imports.iter().filter(move |import| import.0 == name);
            if scope.defined.contains(name) {
                targets.push(here);
            } else if imports(name.as_str()).next().is_some() {
                for (_, source) in imports(name.as_str()) {
                    let found = self.resolve(module, &[source, rest].concat(), &trail);
                    // Another crate's item belongs to the file that brings it in.
                    targets.extend(if found.is_empty() { vec![here.clone()] } else { found });
                }
            } else {
                for (_, source) in imports("*") {
                    for target in self.resolve(module, source, &trail) {
                        if let Target::Module(source) = target {
                            targets.extend(self.resolve(&source, path, &trail));
                        }
                    }
                }
            }
        }
        targets
    }

    /// Each file, with the other files that it depends on.
    fn dependencies(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
        for scope in &self.scopes {
            let files = graph.entry(scope.file.clone()).or_default();
            // A module's other bodies are for other targets, and are never compiled with this one.
            let is_own = |file: &str| self.scopes_of(&scope.module).any(|body| body.file == file);
            for path in &scope.mentions {
                let targets = self.resolve(&scope.module, path, &[]);
                // A path that the checker cannot follow could hide a dependency.
                let is_ours = path.first().is_some_and(|it| it == "crate" || it == "super");
                assert!(!is_ours || !targets.is_empty(), "{}: cannot find {path:?}", scope.file);
                files.extend(targets.into_iter().filter_map(|target| match target {
                    Target::Item(file) if !is_own(&file) => Some(file),
                    _ => None,
                }));
            }
        }
        graph
    }

    /// The imports that do not go down, and the modules that have no row.
    fn misplaced(&self) -> BTreeSet<String> {
        let row = |file| ROWS.iter().position(|row| row.contains(&module_of(file)));
        let (graph, mut faults) = (self.dependencies(), BTreeSet::new());
        for (file, used) in graph.iter().filter(|(file, _)| *file != ROOT) {
            let Some(own) = row(file) else {
                faults.insert(format!("{} is in no row", module_of(file)));
                continue;
            };
            for other in used.iter().filter(|other| module_of(other) != module_of(file)) {
                if !row(other).is_some_and(|row| row > own || row == ROWS.len() - 1) {
                    faults.insert(format!("{file} imports from {other}"));
                }
            }
        }
        faults
    }

    /// The shortest circle through each file that is on one.
    fn circles(&self) -> BTreeSet<String> {
        let (graph, mut circles) = (self.dependencies(), BTreeSet::new());
        for start in graph.keys() {
            let (mut routes, mut seen) = (VecDeque::from([vec![start.as_str()]]), BTreeSet::new());
            while let Some(mut route) = routes.pop_front() {
                let next = &graph[route[route.len() - 1]];
                if next.contains(start) {
                    // Starting at its least file gives a circle one spelling.
                    let least = (0..route.len()).min_by_key(|place| route[*place]).unwrap();
                    route.rotate_left(least);
                    circles.insert(format!("{} -> {}", route.join(" -> "), route[0]));
                    break;
                }
                let unseen = next.iter().filter(|file| seen.insert(*file));
                routes.extend(unseen.map(|file| [&route[..], &[file.as_str()]].concat()));
            }
        }
        circles
    }

    /// The files that name a platform, though they are above the seam.
    fn leaks(&self) -> BTreeSet<String> {
        let (graph, mut faults) = (self.dependencies(), BTreeSet::new());
        let is_simulator =
            |file: &str| module_of(file) == "sim" || file.starts_with("sys/simulated");
        for Scope { file, words, .. } in
            self.scopes.iter().filter(|it| module_of(&it.file) != "sys")
        {
            for word in ["rustix", "target_os"].into_iter().filter(|word| words.contains(*word)) {
                faults.insert(format!("{file} names {word}"));
            }
            let names_simulator = ["Simulated", "simulated"].iter().any(|it| words.contains(*it))
                || graph[file].iter().any(|other| is_simulator(other));
            if names_simulator && !is_simulator(file) && !file.ends_with("/inspect.rs") {
                faults.insert(format!("{file} names the simulator"));
            }
        }
        faults
    }
}

/// `sys/unix/` for `sys/unix/mod.rs`.
fn folder_of(file: &str) -> &str {
    &file[..file.rfind('/').map_or(0, |slash| slash + 1)]
}

/// `sys` for `sys/unix/mod.rs`, and `time` for `time.rs`.
fn module_of(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap()
}

#[track_caller]
fn assert_none(faults: BTreeSet<String>) {
    assert!(faults.is_empty(), "\n{}\n", Vec::from_iter(faults).join("\n"));
}

#[test]
fn a_module_imports_only_from_the_rows_below_it() {
    assert_none(Tree::of_core().misplaced());
}

#[test]
fn the_files_form_no_circle() {
    assert_none(Tree::of_core().circles());
}

#[test]
fn no_platform_is_named_above_the_seam() {
    assert_none(Tree::of_core().leaks());
}

#[test]
fn the_checker_finds_each_fault_of_a_made_up_tree_and_nothing_else() {
    let files = BTreeMap::from([
        ("lib.rs", "mod net; mod stray; mod sys; mod task; pub use task::Runtime as Top;"),
        ("stray.rs", ""),
        // A circle through a re-export, a `path` attribute, an inline module and a macro's body.
        (
            "sys/mod.rs",
            r#"#[cfg_attr(a, path = "linux.rs")] #[cfg_attr(b, path = "bsd.rs")] mod os;
            mod poller; pub mod simulated; pub use os::Fd; pub use poller::*;"#,
        ),
        ("sys/bsd.rs", "pub struct Fd; impl Fd {}"),
        ("sys/linux.rs", "pub struct Fd; impl Fd {} mod inner { m!(super::super::Poller); }"),
        ("sys/poller.rs", "use super::Fd; pub struct Poller(rustix::Fd);"),
        ("sys/simulated.rs", "pub struct Kernel;"),
        // An upward path, and a circle that exists only because a file uses its own re-export.
        ("net/mod.rs", "mod stream; pub use stream::Stream; struct Options(Stream);"),
        ("net/stream.rs", "pub struct Stream(super::Options, crate::Top);"),
        // A bare re-export closes no circle, and tests may import anything.
        (
            "task/mod.rs",
            "mod inspect; mod runtime; pub use runtime::Runtime; struct Id;
            #[cfg(all(test, loom))] mod tests { use super::Runtime; }",
        ),
        ("task/inspect.rs", "use crate::sys::simulated::Kernel;"),
        (
            "task/runtime.rs",
            r#"use super::{Id, inspect::Kernel}; #[cfg(target_os = "linux")] pub struct Runtime;"#,
        ),
    ]);
    let tree = Tree::load(&|file| files.get(file).map(ToString::to_string));
    assert_eq!(
        Vec::from_iter(tree.circles()),
        [
            "net/mod.rs -> net/stream.rs -> net/mod.rs",
            "sys/linux.rs -> sys/poller.rs -> sys/linux.rs"
        ]
    );
    assert_eq!(
        Vec::from_iter(tree.misplaced()),
        ["net/stream.rs imports from task/runtime.rs", "stray is in no row"]
    );
    assert_eq!(
        Vec::from_iter(tree.leaks()),
        ["task/runtime.rs names target_os", "task/runtime.rs names the simulator"]
    );
}
