//! Decides which names a snapshot takes: git's ignore rules, and ckpt's exceptions to them.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use bstr::ByteSlice;
use gix_ignore::glob::{Pattern, pattern::Case, wildmatch};

use super::git::{self, Git};
use crate::model::{LeftOut, RelPath};
use crate::sys::quick_hash;

/// Patterns in gitignore syntax, which outrank those of the layer below.
#[derive(Default)]
pub struct Patterns {
    below: Option<Arc<Patterns>>,
    base: RelPath,
    text: Vec<u8>,
    /// Most scans list no folder anew, and never need these.
    parsed: OnceLock<Vec<Pattern>>,
}

impl Patterns {
    /// Patterns that apply to the paths below `base`.
    pub fn new(base: RelPath, text: Vec<u8>) -> Self {
        Self { base, text, ..Self::default() }
    }

    /// One pattern a line, for the whole workspace.
    pub fn from_lines<T: ToString>(lines: impl IntoIterator<Item = T>) -> Self {
        let text: String = lines.into_iter().map(|line| line.to_string() + "\n").collect();
        Self::new(RelPath::ROOT, text.into())
    }

    /// Whether the patterns select `path` itself.
    pub fn selects(&self, path: &RelPath, is_folder: bool) -> bool {
        self.verdict(path, is_folder, Case::Sensitive) == Some(true)
    }

    /// Whether they select the file `path` or a folder above it.
    pub fn covers(&self, path: &RelPath) -> bool {
        self.selects(path, false) || path.ancestors().any(|folder| self.selects(&folder, true))
    }

    /// `Some(false)` if the deciding pattern starts with `!`.
    fn verdict(&self, path: &RelPath, is_folder: bool, case: Case) -> Option<bool> {
        let patterns = self
            .parsed
            .get_or_init(|| gix_ignore::parse(&self.text, false).map(|(pattern, ..)| pattern).collect());
        let rest = path.below(&self.base)?.as_bstr();
        let name_at = rest.rfind_byte(b'/').map(|slash| slash + 1);
        let deciding = patterns.iter().rfind(|pattern| {
            pattern.matches_repo_relative_path(
                rest,
                name_at,
                Some(is_folder),
                case,
                wildmatch::Mode::NO_MATCH_SLASH_LITERAL,
            )
        });
        deciding
            .map(|pattern| !pattern.is_negative())
            .or_else(|| self.below.as_ref()?.verdict(path, is_folder, case))
    }

    fn push(stack: &mut Option<Arc<Self>>, base: &RelPath, text: Vec<u8>) {
        *stack = Some(Arc::new(Self { below: stack.take(), ..Self::new(base.clone(), text) }));
    }
}

/// ckpt's own exceptions, the same in every folder.
#[derive(Default)]
pub struct Exceptions {
    /// Ignored files that are captured anyway, outside ignored folders.
    pub include: Patterns,
    /// What is never captured again.
    pub forgotten: Patterns,
    /// Paths that an edit tool or a rewind writes, captured even if ignored.
    pub wanted: BTreeSet<RelPath>,
}

impl Exceptions {
    /// Whether `path` is wanted, or leads to a path that is.
    pub fn wants(&self, path: &RelPath) -> bool {
        let inside = path.join(b"");
        self.wanted.contains(path)
            || self.wanted.range(inside..).next().is_some_and(|next| next.below(path).is_some())
    }
}

/// What becomes of one name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Take,
    /// Taken although git's rules ignore it.
    TakeIgnored,
    Skip(LeftOut),
}

/// The rules in force in one folder.
#[derive(Clone)]
pub struct Rules {
    git: Arc<(RelPath, Git)>,
    case: Case,
    gitignore: Option<Arc<Patterns>>,
    ckptignore: Option<Arc<Patterns>>,
    in_ignored_folder: bool,
    /// Differs whenever the rules do, apart from what git tracks and what is wanted.
    pub hash: u64,
}

impl Rules {
    /// The rules at the top of a workspace, before its own ignore files.
    pub fn new(git: Git, exceptions: &Exceptions) -> Self {
        Self::of_repository(
            git,
            &RelPath::ROOT,
            None,
            quick_hash((&exceptions.include.text, &exceptions.forgotten.text)),
        )
    }

    /// The rules at the top of a nested repository, where git's start afresh.
    pub fn in_repository(&self, git: Git, top: &RelPath) -> Self {
        Self::of_repository(git, top, self.ckptignore.clone(), self.hash)
    }

    fn of_repository(git: Git, top: &RelPath, ckptignore: Option<Arc<Patterns>>, hash: u64) -> Self {
        let (excludes, fold) = (git.excludes(), git.ignores_case);
        let mut rules = Self {
            git: Arc::new((top.clone(), git)),
            case: if fold { Case::Fold } else { Case::Sensitive },
            gitignore: None,
            ckptignore,
            in_ignored_folder: false,
            hash: quick_hash((hash, top, fold)),
        };
        excludes.into_iter().for_each(|text| rules.add_gitignore(top, text));
        rules
    }

    /// The repository that these rules belong to.
    pub fn git(&self) -> &Git {
        &self.git.1
    }

    /// Adds the `.gitignore` of `folder`.
    pub fn add_gitignore(&mut self, folder: &RelPath, text: Vec<u8>) {
        self.hash = quick_hash((self.hash, "git", folder, &text));
        Patterns::push(&mut self.gitignore, folder, text);
    }

    /// Adds the `.ckptignore` of `folder`.
    pub fn add_ckptignore(&mut self, folder: &RelPath, text: Vec<u8>) {
        self.hash = quick_hash((self.hash, "ckpt", folder, &text));
        Patterns::push(&mut self.ckptignore, folder, text);
    }

    /// Goes into an ignored folder, where only exceptions are taken.
    pub fn enter_ignored_folder(&mut self) {
        self.hash = quick_hash((self.hash, "ignored"));
        self.in_ignored_folder = true;
    }

    /// Decides on `path`, which is in the folder that these rules are for.
    pub fn judge(&self, path: &RelPath, is_folder: bool, exceptions: &Exceptions) -> Verdict {
        let verdict = |stack: &Option<Arc<Patterns>>| stack.as_ref()?.verdict(path, is_folder, self.case);
        if git::is_reserved(path.name()) {
            return Verdict::Skip(LeftOut::Repository);
        }
        if exceptions.forgotten.selects(path, is_folder) {
            return Verdict::Skip(LeftOut::Forgotten);
        }
        let own = verdict(&self.ckptignore);
        if own == Some(true) {
            return Verdict::Skip(LeftOut::Excluded);
        }
        if !self.in_ignored_folder && verdict(&self.gitignore) != Some(true) {
            return Verdict::Take;
        }
        // A folder that `.ckptignore` brings back comes with all that is in it.
        let brought_back = || {
            let own = self.ckptignore.as_ref();
            path.ancestors()
                .any(|folder| own.and_then(|own| own.verdict(&folder, true, self.case)) == Some(false))
        };
        let (top, git) = &*self.git;
        let excepted = own == Some(false)
            || self.in_ignored_folder && brought_back()
            || !is_folder && !self.in_ignored_folder && exceptions.include.selects(path, false)
            || exceptions.wants(path)
            || path.below(top).is_some_and(|path| git.tracks(path));
        if excepted { Verdict::TakeIgnored } else { Verdict::Skip(LeftOut::Ignored) }
    }
}
