//! Holds the imports of `src` to one direction: no circle among sibling modules, no import from a
//! parent, and none that points upward in the layers that ARCHITECTURE.md lists.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};

/// A path from the crate's root, such as `["planner", "timeline"]`.
type ModulePath = Vec<String>;

/// What one source file declares and names.
#[derive(Default)]
struct Module {
    children: Vec<String>,
    /// Every path that it names, as written. A glob ends in `*`.
    paths: Vec<Vec<String>>,
    items: BTreeSet<String>,
    /// The paths of its `pub use` lines.
    exports: Vec<Vec<String>>,
}

fn is_test_only(attributes: &[syn::Attribute]) -> bool {
    attributes.iter().any(|it| it.meta.require_list().is_ok_and(|list| list.tokens.to_string() == "test"))
}

fn flatten(tree: &syn::UseTree) -> Vec<Vec<String>> {
    match tree {
        syn::UseTree::Path(path) => flatten(&path.tree)
            .into_iter()
            .map(|rest| [vec![path.ident.to_string()], rest].concat())
            .collect(),
        syn::UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        syn::UseTree::Rename(rename) => vec![vec![rename.ident.to_string()]],
        syn::UseTree::Glob(_) => vec![vec!["*".into()]],
        syn::UseTree::Group(group) => group.items.iter().flat_map(flatten).collect(),
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &syn::Item) {
        match item {
            syn::Item::Mod(it) if is_test_only(&it.attrs) => return,
            syn::Item::Mod(it) if it.content.is_none() => self.children.push(it.ident.to_string()),
            syn::Item::Use(it) if matches!(it.vis, syn::Visibility::Inherited) => {
                self.paths.extend(flatten(&it.tree));
            }
            syn::Item::Use(it) => {
                self.paths.extend(flatten(&it.tree));
                self.exports.extend(flatten(&it.tree));
            }
            syn::Item::Struct(syn::ItemStruct { ident, .. })
            | syn::Item::Enum(syn::ItemEnum { ident, .. })
            | syn::Item::Type(syn::ItemType { ident, .. })
            | syn::Item::Const(syn::ItemConst { ident, .. })
            | syn::Item::Trait(syn::ItemTrait { ident, .. })
            | syn::Item::Fn(syn::ItemFn { sig: syn::Signature { ident, .. }, .. }) => {
                self.items.insert(ident.to_string());
            }
            // `define_index_type!` declares a struct.
            syn::Item::Macro(it) => {
                let tokens: Vec<_> = it.mac.tokens.clone().into_iter().map(|it| it.to_string()).collect();
                self.items
                    .extend(tokens.windows(2).filter(|two| two[0] == "struct").map(|two| two[1].clone()));
            }
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

struct Crate(BTreeMap<ModulePath, Module>);

impl Crate {
    /// Follows the `mod` lines from the root. `source` gives a module's text.
    fn read(source: impl Fn(&[String]) -> String) -> Self {
        let (mut modules, mut unread) = (BTreeMap::new(), vec![ModulePath::new()]);
        while let Some(path) = unread.pop() {
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(&source(&path)).unwrap());
            unread.extend(
                module.children.iter().map(|child| [&path[..], std::slice::from_ref(child)].concat()),
            );
            modules.insert(path, module);
        }
        Self(modules)
    }

    /// The module that defines what `path` names in `from`, through any re-exports.
    fn resolve(&self, from: &[String], path: &[String]) -> ModulePath {
        let Some((first, rest)) = path.split_first() else { return from.to_vec() };
        let module = &self.0[from];
        match first.as_str() {
            "crate" => self.resolve(&[], rest),
            "super" => self.resolve(&from[..from.len() - 1], rest),
            "self" => self.resolve(from, rest),
            _ if module.children.contains(first) => self.resolve(&[from, &path[..1]].concat(), rest),
            _ => {
                let defines = |export: &Vec<String>| {
                    let (last, parent) = export.split_last()?;
                    let is_ours =
                        parent.first().is_some_and(|it| it == "super" || module.children.contains(it));
                    let found = (is_ours && (last == first || last == "*"))
                        .then(|| self.resolve(from, &[parent, &path[..1]].concat()))?;
                    (last == first || self.0[&found].items.contains(first)).then_some(found)
                };
                module.exports.iter().find_map(defines).unwrap_or_else(|| from.to_vec())
            }
        }
    }

    /// What is wrong with the imports. `layers` lists the children of some modules from the top down.
    fn faults(&self, layers: &BTreeMap<ModulePath, Vec<String>>) -> BTreeSet<String> {
        let mut faults = BTreeSet::new();
        let mut sibling_imports: BTreeMap<&[String], BTreeSet<ModulePath>> = BTreeMap::new();
        for (from, module) in &self.0 {
            for path in &module.paths {
                let to = self.resolve(from, path);
                let depth = from.iter().zip(&to).take_while(|(one, other)| one == other).count();
                let mut fault =
                    |what| faults.insert(format!("{} imports {}, {what}", from.join("::"), path.join("::")));
                match (from.get(depth), to.get(depth)) {
                    (None, _) => {}
                    (Some(_), None) => _ = fault("from a parent"),
                    (Some(importer), Some(imported)) => {
                        sibling_imports.entry(&from[..=depth]).or_default().insert(to[..=depth].to_vec());
                        let layer = |name| layers.get(&from[..depth])?.iter().position(|it| it == name);
                        if layer(imported) < layer(importer) {
                            fault("from a layer above");
                        }
                    }
                }
            }
        }
        for (&start, imported) in &sibling_imports {
            let (mut seen, mut next) = (BTreeSet::new(), Vec::from_iter(imported));
            while let Some(module) = next.pop() {
                if seen.insert(&module[..]) {
                    next.extend(sibling_imports.get(&module[..]).into_iter().flatten());
                }
            }
            if seen.contains(start) {
                faults.insert(format!("{} is in a circle", start.join("::")));
            }
        }
        faults
    }
}

/// The rows of ARCHITECTURE.md's tables that begin with paths below `src/`, in order.
fn layers_of(architecture: &str) -> BTreeMap<ModulePath, Vec<String>> {
    let mut layers: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let first_cells = architecture.lines().filter_map(|row| row.strip_prefix('|')?.split('|').next());
    for path in first_cells.flat_map(|cell| cell.split('`')).filter_map(|it| it.strip_prefix("src/")) {
        let mut module: ModulePath =
            path.trim_end_matches(".rs").split_terminator('/').map(Into::into).collect();
        let name = module.pop().unwrap();
        layers.entry(module).or_default().push(name);
    }
    layers
}

#[test]
fn imports_point_down_the_layers_of_the_architecture() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let source = Crate::read(|module| {
        let path = root.join("src").join(module.join("/"));
        let file = if module.is_empty() { "lib.rs" } else { "mod.rs" };
        fs::read_to_string(if path.is_dir() { path.join(file) } else { path.with_extension("rs") }).unwrap()
    });
    let layers = layers_of(&fs::read_to_string(root.join("ARCHITECTURE.md")).unwrap());
    let faults = Vec::from_iter(source.faults(&layers));
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
    for parent in [vec![], vec!["planner".to_owned()], vec!["enforce".to_owned()]] {
        let (listed, declared) = (&layers[&parent], &source.0[&parent].children);
        assert_eq!(
            BTreeSet::from_iter(listed),
            BTreeSet::from_iter(declared),
            "ARCHITECTURE.md is out of date"
        );
    }
}

#[test]
fn each_kind_of_wrong_import_is_found() {
    let source = Crate::read(|module| {
        let text = match module.join("::").as_str() {
            "" => "mod top; mod bottom;",
            "top" => "mod a; mod b; pub use a::*; pub use b::B; struct Parent;",
            "top::a" => "use super::B; use crate::bottom; pub struct A;",
            "top::b" => "use super::{A, Parent}; pub struct B;",
            _ => "fn f() { crate::top::A::new() } #[cfg(test)] mod tests { use crate::top::B; }",
        };
        text.to_owned()
    });
    let expected = [
        "bottom imports crate::top::A::new, from a layer above",
        "bottom is in a circle",
        "top is in a circle",
        "top::a is in a circle",
        "top::b imports super::Parent, from a parent",
        "top::b is in a circle",
    ];
    assert_eq!(Vec::from_iter(source.faults(&layers_of("| `src/top/` |\n| `src/bottom.rs` |"))), expected);
}
