//! The rules of ARCHITECTURE.md that the compiler does not check.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

/// The text of each source file without its comments and unit tests, by its module's path.
fn modules() -> BTreeMap<String, String> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let not_code = Regex::new(r"(?ms)^\s*//.*?$|^#\[cfg\(test\)\]\nmod tests \{.*").unwrap();
    let mut modules = BTreeMap::new();
    let mut folders = vec![source.clone()];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
                continue;
            }
            let file = path.strip_prefix(&source).unwrap().with_extension("");
            let module =
                file.to_str().unwrap().replace('\\', "/").trim_end_matches("/mod").replace('/', "::");
            modules.insert(module, not_code.replace_all(&fs::read_to_string(path).unwrap(), "").into_owned());
        }
    }
    modules.retain(|module, _| {
        module != "lib" && module != "main" && !module.split("::").any(|name| name == "fuzz")
    });
    assert!(modules.len() > 100);
    modules
}

/// The paths from the crate's root that a module names.
fn paths_named_in(module: &str, code: &str) -> Vec<String> {
    let path = Regex::new(r"\b(crate::|(?:super::)+)((?:\w+::)*)(\w+|\{[^}]*\})").unwrap();
    let mut paths = Vec::new();
    for found in path.captures_iter(code) {
        let mut start: Vec<&str> = module.split("::").collect();
        let kept = if &found[1] == "crate::" { 0 } else { start.len() - found[1].matches("super").count() };
        start.truncate(kept);
        let start: String = start.iter().map(|name| format!("{name}::")).collect();
        for last in
            found[3].trim_matches(['{', '}']).split(',').map(str::trim).filter(|last| !last.is_empty())
        {
            paths.push(format!("{start}{}{last}", &found[2]));
        }
    }
    paths
}

fn is_inside(path: &str, module: &str) -> bool {
    path == module || path.starts_with(&format!("{module}::"))
}

fn top_of(path: &str) -> &str {
    path.split("::").next().unwrap()
}

#[test]
fn imports_run_down_the_table_in_the_architecture_page() {
    let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("ARCHITECTURE.md")).unwrap();
    let row = Regex::new(r"(?m)^\| `src/(\w+)").unwrap();
    let layers: Vec<&str> = row.captures_iter(&page).map(|found| found.get(1).unwrap().as_str()).collect();
    let depth = |path: &str| {
        layers.iter().position(|layer| *layer == top_of(path)).unwrap_or_else(|| panic!("{path} has no row"))
    };
    let mut upward = Vec::new();
    for (module, code) in modules() {
        for path in paths_named_in(&module, &code) {
            if depth(&path) < depth(&module) {
                upward.push(format!("{module} imports {path}"));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let modules = modules();
    let mut imports: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (module, code) in &modules {
        for path in paths_named_in(module, code) {
            let Some(home) = modules.keys().rfind(|other| is_inside(&path, other)) else { continue };
            // A folder's files share the types of its `mod.rs`.
            if !is_inside(module, home) {
                imports.entry(module).or_default().insert(home);
            }
        }
    }
    // A file is in no circle if it imports none of those that are left, or none of them imports it.
    loop {
        let left: BTreeSet<&str> = imports.keys().copied().collect();
        let imported: BTreeSet<&str> = imports.values().flatten().copied().collect();
        imports.retain(|module, others| {
            others.retain(|other| left.contains(other));
            !others.is_empty() && imported.contains(module)
        });
        if imports.len() == left.len() {
            break;
        }
    }
    assert!(imports.is_empty(), "these import each other: {imports:#?}");
}

#[test]
fn what_belongs_to_one_folder_is_named_in_no_other() {
    let rules = [
        (r"\b(rustix|libc|windows_sys|std::os)::|\.canonicalize\(", &["sys"][..]),
        (
            r"\b(SELECT .* FROM|INSERT INTO|DELETE FROM|UPDATE \w+ SET)\b",
            &["store", "cli::sql", "cli::args", "agents::opencode::database"],
        ),
        (r"\be?print(ln)?!", &["cli"]),
        (r"\bError::new\(", &["cli"]),
        (r"\bmodel::\*", &[]),
    ];
    let mut strays = Vec::new();
    for (pattern, homes) in rules {
        let pattern = Regex::new(pattern).unwrap();
        for (module, code) in modules() {
            let code = code.replace("io::Error::new", "");
            if let Some(found) = pattern.find(&code)
                && !homes.iter().any(|home| is_inside(&module, home))
            {
                strays.push(format!("{module}: {}", found.as_str()));
            }
        }
    }
    assert!(strays.is_empty(), "{strays:#?}");
}
