//! The places outside all workspaces whose files are never captured.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use bstr::ByteSlice;
use etcetera::BaseStrategy;

use crate::base::Base;
use crate::model::{RelPath, Workspace};
use crate::workspace::rules::Patterns;
use crate::workspace::{git, rebuildable};
use crate::{agents, sys};

const SYSTEM_FOLDERS: [&str; 8] =
    ["/tmp", "/var/tmp", "/var/cache", "/var/folders", "/dev", "/proc", "/sys", "/run"];

pub struct Unkept {
    /// The agents' folders and ckpt's, and the system's temporary and cache folders.
    folders: Vec<PathBuf>,
    home: Option<PathBuf>,
    /// The `.ckptignore` beside the settings, for paths from the root.
    excluded: Patterns,
}

impl Unkept {
    pub fn new(base: &Base) -> Self {
        let home = env::home_dir().map(|home| sys::resolve(&home));
        let mut folders: Vec<PathBuf> = SYSTEM_FOLDERS.map(PathBuf::from).into();
        folders.extend([env::temp_dir(), base.store.dir.clone(), base.settings_dir.clone()]);
        folders.extend(etcetera::base_strategy::Xdg::new().map(|places| places.cache_dir()));
        folders.extend(home.iter().flat_map(|home| [home.join("Library/Caches"), home.join(".claude.json")]));
        folders.extend(agents::ALL.iter().filter_map(|agent| agent.home().ok()));
        let mut folders: Vec<PathBuf> = folders.iter().map(|folder| sys::resolve(folder)).collect();
        folders.retain(|folder| Some(folder) != home.as_ref());
        let excluded = read_rules(&base.settings_dir.join(".ckptignore"), home.as_deref());
        let excluded = excluded.for_names_in(home.as_deref().unwrap_or(&base.settings_dir));
        Self { folders, home, excluded }
    }

    /// Whether `path`, which has no symlink above it, is nobody's work. The innermost folder decides, so
    /// the home folder and the neighbours of the session's `own` workspace count wherever they are.
    pub fn is_scratch(&self, path: &Path, own: &Workspace) -> bool {
        for folder in path.ancestors() {
            if self.is_scratch_itself(folder) {
                return true;
            }
            if Some(folder) == self.home.as_deref() || Some(folder) == own.path.parent() {
                return false;
            }
        }
        false
    }

    /// Likewise, given that the folder above it is not.
    pub fn is_scratch_itself(&self, path: &Path) -> bool {
        let names = RelPath::from_root(path);
        self.folders.iter().any(|unkept| unkept == path)
            || rebuildable::is_known_inside_data(&names)
            || rebuildable::is_transient(names.name())
    }

    /// Whether `path` is work that must not be captured: the user has said so, or it is in a `.git`.
    pub fn is_excluded(&self, path: &RelPath, is_folder: bool) -> bool {
        self.is_named_by_rules(path, is_folder) || path.names().any(git::is_reserved)
    }

    /// Whether the `.ckptignore` beside the settings names `path`, or a folder above it.
    pub fn is_named_by_rules(&self, path: &RelPath, is_folder: bool) -> bool {
        self.excluded.covers(path) || self.excluded.selects(path, is_folder)
    }
}

/// A file that cannot be understood excludes everything, as the user meant to keep something out.
fn read_rules(file: &Path, home: Option<&Path>) -> Patterns {
    let text = match fs::read(file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !file.is_symlink() => Vec::new(),
        Ok(text) if !text.contains(&0) => text.replace("\u{feff}", "").replace("\r", "\n"),
        _ => b"*".to_vec(),
    };
    let home = [b"/", home.map_or_default(RelPath::from_root).as_bytes()].concat();
    let home = home.trim_suffix(b"/");
    let from_root = [b"\n", &text[..]].concat().replace("\n~/", [b"\n", home, b"/"].concat());
    Patterns::new(RelPath::ROOT, from_root.replace("\n!~/", [b"\n!", home, b"/"].concat()))
}
