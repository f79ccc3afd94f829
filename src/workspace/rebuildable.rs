//! Knows the ignored things that a tool can make again: dependencies, build output, caches and logs.
//!
//! Such a path is never captured. A missing name only costs space, and a wrong one loses data, so `out`,
//! `bin`, `tmp`, `env` and `coverage` count only by what is in them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use bstr::ByteSlice;

use crate::model::RelPath;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Dependencies,
    /// Build output, a cache or a report.
    Output,
    Log,
    /// It has a meaning only while some program runs.
    Transient,
}

/// Where a name counts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// Only a tool gives such a name.
    Anywhere,
    /// People use it too, so it does not count inside a folder of data, as in `uploads/build`.
    OutsideData,
}

/// Names of files and folders. A `*` stands for any text, and a name has at most one.
#[rustfmt::skip]
const NAMES: [(Kind, Reach, &[&str]); 7] = [
    (Kind::Dependencies, Reach::Anywhere, &[
        "node_modules", "bower_components", "jspm_packages", ".pnpm-store", ".pnp.cjs", ".pnp.loader.mjs",
        ".venv", "site-packages", "__pypackages__", ".eggs", ".tox", ".nox", ".pixi",
        "elm-stuff", "lua_modules", ".dart_tool", "vcpkg_installed",
    ]),
    (Kind::Dependencies, Reach::OutsideData, &["venv", "vendor", "Pods", "Carthage"]),
    (Kind::Output, Reach::Anywhere, &[
        "dist-newstyle", ".stack-work", "zig-out", "cmake-build-*", "CMakeFiles", "CMakeCache.txt", "buck-out",
        "DerivedData", ".next", ".nuxt", ".svelte-kit", ".astro", ".docusaurus", "storybook-static", "*.egg-info",
        "__pycache__", "*.pyc", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis",
        ".parcel-cache", ".sass-cache", ".turbo", ".vite", ".angular", ".gradle", ".kotlin", ".ccls-cache",
        ".zig-cache", "zig-cache", ".direnv", ".jekyll-cache", ".eslintcache", ".stylelintcache",
        ".phpunit.cache", ".phpunit.result.cache", "*.tsbuildinfo", ".DS_Store", "Thumbs.db",
        ".coverage", ".coverage.*", "htmlcov", ".nyc_output", "autom4te.cache",
    ]),
    (Kind::Output, Reach::OutsideData, &[
        "target", "dist", "dist-ssr", "build", "_build", ".build", "bazel-*", "_site", ".cache", "staticfiles",
        "*.o", "*.a", "*.so", "*.lo", "*.la", "*.dylib", "*.rlib", "*.class", "*.beam", "*.hi", "*.pyo", "*.dSYM",
        "*.gcda", "*.gcno", "*.profraw", "*.js.map", "*.css.map", "*.synctex.gz", "*.fdb_latexmk",
        "coverage.xml", "lcov.info", "playwright-report", "compile_commands.json", "cmake_install.cmake",
        ".deps", ".libs", "aclocal.m4", "config.status", "config.guess", "config.sub", "depcomp", "install-sh",
        "libtool", "ltmain.sh", "stamp-h1", "Makefile.in", "config.h.in",
    ]),
    (Kind::Log, Reach::OutsideData, &["*.log", "nohup.out"]),
    (Kind::Log, Reach::Anywhere, &["npm-debug.log", "pnpm-debug.log", "yarn-debug.log", "yarn-error.log"]),
    // Not nano's `.save`, which is all that is left of an edit. Not vim's `4913`, which is empty and gone in
    // an instant, while uploads and database files are named by number too.
    (Kind::Transient, Reach::Anywhere, &[
        "*.pid", "*.pid.lock", "*.sock.lock", ".s.PGSQL.*.lock",
        ".*.swp", ".*.swo", ".*.swn", ".*.swx", ".*.swpx", ".swp", ".*.kate-swp", "*~", ".#*", "#*#",
        "*___jb_tmp___", "*___jb_old___", ".goutputstream-*", ".~lock.*#", ".fuse_hidden*", ".nfs0*",
    ]),
];

/// Names that count only in a certain folder, as that folder's name and theirs.
#[rustfmt::skip]
const PAIRS: [(&str, &str, Kind); 12] = [
    (".yarn", "cache", Kind::Dependencies), (".yarn", "unplugged", Kind::Dependencies),
    (".terraform", "providers", Kind::Dependencies), (".terraform", "modules", Kind::Dependencies),
    ("bin", "Debug", Kind::Output), ("bin", "Release", Kind::Output),
    ("obj", "Debug", Kind::Output), ("obj", "Release", Kind::Output),
    ("tmp", "cache", Kind::Output), ("var", "cache", Kind::Output),
    ("bootstrap", "cache", Kind::Output), ("framework", "cache", Kind::Output),
];

#[rustfmt::skip]
pub const LOCKFILES: &[&str] = &[
    "package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock", "bun.lockb", "deno.lock",
    "uv.lock", "poetry.lock", "Pipfile.lock", "pdm.lock", "pixi.lock", "pylock.toml", "Cargo.lock", "go.sum",
    "Gemfile.lock", "composer.lock", "mix.lock", "pubspec.lock", "Podfile.lock", "Package.resolved",
    "gradle.lockfile", "packages.lock.json", "flake.lock", "conan.lock", "renv.lock", ".terraform.lock.hcl",
];

/// Files by which a tool says that it made the folder around them, each with how that folder's name
/// must start. A project that was built among its sources has a `CMakeCache.txt` too.
#[rustfmt::skip]
const MARKERS: [(&str, &str); 13] = [
    ("", "CACHEDIR.TAG"), ("", "pyvenv.cfg"), ("", "conda-meta/history"),
    ("build", "CMakeCache.txt"), ("build", "build.ninja"), ("out", "CMakeCache.txt"), ("out", "build.ninja"),
    ("debug", "CMakeCache.txt"), ("release", "CMakeCache.txt"), ("obj", "project.assets.json"),
    ("coverage", "lcov.info"), ("coverage", "coverage-final.json"), ("coverage", ".resultset.json"),
];

/// [`NAMES`], arranged for look-ups.
#[derive(Default)]
struct Table {
    whole: HashMap<&'static [u8], (Kind, Reach)>,
    extensions: HashMap<&'static [u8], (Kind, Reach)>,
    /// The other patterns, as their starts and ends.
    ends: Vec<(&'static str, &'static str, (Kind, Reach))>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    for (kind, reach, patterns) in NAMES {
        for pattern in patterns {
            match pattern.split_once('*') {
                None => {
                    table.whole.insert(pattern.as_bytes(), (kind, reach));
                }
                Some(("", end)) if end.rfind('.') == Some(0) => {
                    table.extensions.insert(end.as_bytes(), (kind, reach));
                }
                Some((start, end)) => table.ends.push((start, end, (kind, reach))),
            }
        }
    }
    table
});

/// Whether an ignored `path`, or a folder above it, has the name of something rebuildable.
/// For a path inside an ignored folder of data, ask [`is_known_inside_data`].
pub fn has_known_name(path: &RelPath) -> bool {
    kinds_along(path).next().is_some()
}

/// Whether the last name of `path` is that of something rebuildable even among people's data.
pub fn is_known_inside_data(path: &RelPath) -> bool {
    let parent = path.parent();
    match look_up(parent.name(), path.name()) {
        Some((_, Reach::Anywhere)) => true,
        Some((Kind::Log, Reach::OutsideData)) => matches!(parent.name(), b"log" | b"logs"),
        _ => false,
    }
}

/// Whether an ignored `path` is, or lies in, something that is installed rather than built.
pub fn is_dependencies(path: &RelPath) -> bool {
    kinds_along(path).any(|kind| kind == Kind::Dependencies)
}

/// Whether a file of this name has a meaning only while some program runs, unless git tracks it.
pub fn is_transient(name: &[u8]) -> bool {
    look_up(b"", name).is_some_and(|(kind, _)| kind == Kind::Transient)
}

/// Whether a package manager writes a file of this name to pin the versions of dependencies.
pub fn is_lockfile(name: &[u8]) -> bool {
    LOCKFILES.iter().any(|lockfile| lockfile.as_bytes() == name)
}

/// Whether `folder` says of itself that a tool made it.
pub fn has_marker(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    MARKERS.iter().any(|(start, marker)| name.starts_with_str(start) && folder.join(marker).is_file())
}

fn kinds_along(path: &RelPath) -> impl Iterator<Item = Kind> {
    let folders = std::iter::once(&b""[..]).chain(path.names());
    folders.zip(path.names()).filter_map(|(folder, name)| Some(look_up(folder, name)?.0))
}

fn look_up(folder: &[u8], name: &[u8]) -> Option<(Kind, Reach)> {
    let name = without_version(name);
    // LevelDB, RocksDB and Kafka keep their newest data in files such as 000003.log.
    if name.strip_suffix(b".log").is_some_and(|stem| stem.iter().all(u8::is_ascii_digit)) {
        return None;
    }
    let table = &*TABLE;
    if let Some(found) = table.whole.get(name) {
        return Some(*found);
    }
    for &(start, end, found) in &table.ends {
        if name.len() > start.len() + end.len() && name.starts_with_str(start) && name.ends_with_str(end) {
            return Some(found);
        }
    }
    if let Some(pair) = PAIRS.iter().find(|pair| pair.0.as_bytes() == folder && pair.1.as_bytes() == name) {
        return Some((pair.2, Reach::Anywhere));
    }
    table.extensions.get(&name[name.rfind_byte(b'.')?..]).copied()
}

/// Turns `libz.so.1.3` into `libz.so`, and `app.log.2.gz` into `app.log`.
fn without_version(name: &[u8]) -> &[u8] {
    let mut stem = name.trim_suffix(b".gz");
    while let [shorter @ .., b'0'..=b'9' | b'.'] = stem {
        stem = shorter;
    }
    let is_versioned =
        (stem.ends_with(b".so") || stem.ends_with(b".log")) && name.get(stem.len()) == Some(&b'.');
    if is_versioned { stem } else { name }
}

#[cfg(test)]
mod tests;
