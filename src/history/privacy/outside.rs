//! Tells whether a command, or a tool's input, names a file of the user's that is in no workspace.

use std::collections::HashSet;
use std::env;
use std::path::{Component, Path, PathBuf};

use crate::model::{RelPath, Workspace, with_drive, with_slashes};
use crate::sys;

/// How a command names the home folder. PowerShell's `$env:` is a word of its own here.
const HOME_SPELLINGS: [&str; 7] =
    ["~/", "$HOME/", "${HOME}/", "$USERPROFILE/", "USERPROFILE/", "USERPROFILE}/", "%USERPROFILE%/"];

pub struct OutsideMentions {
    home: Option<PathBuf>,
    /// The outside files that are stored, wherever they are, and their folders.
    stored: HashSet<PathBuf>,
}

impl OutsideMentions {
    pub fn new(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut stored = HashSet::new();
        for file in files.into_iter().map(|file| comparable(&file)) {
            stored.extend(file.parent().map(Path::to_owned));
            stored.insert(file);
        }
        Self { home: env::home_dir().map(|home| comparable(&sys::resolve(&home))), stored }
    }

    /// A relative path starts at the first of the session's `workspaces`.
    pub fn are_in(&self, text: &str, workspaces: &[&Workspace]) -> bool {
        let folders: Vec<PathBuf> = workspaces
            .iter()
            .filter(|workspace| !workspace.is_outside())
            .map(|workspace| comparable(&workspace.path))
            .collect();
        let unquoted = with_slashes(text).replace(['"', '\''], "");
        unquoted.split(|c: char| c.is_whitespace() || ";|&<>()=:,`".contains(c)).any(|word| {
            let path = comparable(&self.path_of(word, folders.first().map(PathBuf::as_path)));
            let is_at_home = self.home.as_ref().is_some_and(|home| path.starts_with(home));
            let is_around_a_workspace =
                folders.iter().any(|folder| path.starts_with(folder) || folder.starts_with(&path));
            (is_at_home || self.stored.contains(&path)) && !is_around_a_workspace
        })
    }

    fn path_of(&self, word: &str, start: Option<&Path>) -> PathBuf {
        let inside_home = HOME_SPELLINGS.iter().find_map(|spelling| word.strip_prefix(spelling));
        let (start, rest) = match inside_home {
            Some(rest) => (self.home.as_deref(), rest),
            None => (start, word),
        };
        // JSON doubles each backslash, and two slashes would start a server's name.
        let rest = &rest.replace("//", "/");
        let mut path = start.map_or_default(Path::to_owned);
        for component in Path::new(&*with_drive(rest)).components() {
            if component == Component::ParentDir {
                path.pop();
            } else {
                path.push(component);
            }
        }
        path
    }
}

/// On Windows, drops the drive, which splitting into words cuts off, and letter case.
fn comparable(path: &Path) -> PathBuf {
    if !cfg!(windows) {
        return path.to_owned();
    }
    Path::new("/").join(RelPath::from_root(path).to_text().to_lowercase())
}
