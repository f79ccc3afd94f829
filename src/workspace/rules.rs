//! Decides which names a snapshot takes: git's ignore rules, and ckpt's exceptions to them.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use bstr::ByteSlice;
use gix_ignore::glob::{Pattern, pattern::Case, wildmatch};

use super::git::{self, Git};
use crate::model::{LeftOut, RelPath};
use crate::sys::quick_hash;

/// What a pattern says about a path that it matches.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Match {
    Selects,
    /// It starts with `!`.
    BringsBack,
}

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
        self.decide(path, is_folder, Case::Sensitive) == Some(Match::Selects)
    }

    /// Whether they select the file `path` or a folder above it.
    pub fn covers(&self, path: &RelPath) -> bool {
        self.selects(path, false) || path.ancestors().any(|folder| self.selects(&folder, true))
    }

    /// What the deciding pattern says, if any matches.
    fn decide(&self, path: &RelPath, is_folder: bool, case: Case) -> Option<Match> {
        let patterns = self
            .parsed
            .get_or_init(|| gix_ignore::parse(&self.text, false).map(|(pattern, ..)| pattern).collect());
        let inner = path.below(&self.base)?.as_bstr();
        let name_at = inner.rfind_byte(b'/').map(|slash| slash + 1);
        let deciding = patterns.iter().rfind(|pattern| {
            pattern.matches_repo_relative_path(
                inner,
                name_at,
                Some(is_folder),
                case,
                wildmatch::Mode::NO_MATCH_SLASH_LITERAL,
            )
        });
        match deciding {
            Some(pattern) if pattern.is_negative() => Some(Match::BringsBack),
            Some(_) => Some(Match::Selects),
            None => self.below.as_ref()?.decide(path, is_folder, case),
        }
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

/// The repository whose rules hold in a folder.
struct Repository {
    top: RelPath,
    git: Git,
}

/// The rules in force in one folder.
#[derive(Clone)]
pub struct Rules {
    repository: Arc<Repository>,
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
        let excludes = git.excludes();
        let ignores_case = git.ignores_case;
        let mut rules = Self {
            repository: Arc::new(Repository { top: top.clone(), git }),
            case: if ignores_case { Case::Fold } else { Case::Sensitive },
            gitignore: None,
            ckptignore,
            in_ignored_folder: false,
            hash: quick_hash((hash, top, ignores_case)),
        };
        for text in excludes {
            rules.add_gitignore(top, text);
        }
        rules
    }

    /// The repository that these rules belong to.
    pub fn git(&self) -> &Git {
        &self.repository.git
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

    /// The rules inside an ignored folder, where only exceptions are taken.
    pub fn in_ignored_folder(&self) -> Self {
        Self { hash: quick_hash((self.hash, "ignored")), in_ignored_folder: true, ..self.clone() }
    }

    /// Decides on `path`, which is in the folder that these rules are for.
    pub fn judge(&self, path: &RelPath, is_folder: bool, exceptions: &Exceptions) -> Verdict {
        if git::is_reserved(path.name()) {
            return Verdict::Skip(LeftOut::Repository);
        }
        if exceptions.forgotten.selects(path, is_folder) {
            return Verdict::Skip(LeftOut::Forgotten);
        }
        let by_ckptignore = self.decide(&self.ckptignore, path, is_folder);
        if by_ckptignore == Some(Match::Selects) {
            return Verdict::Skip(LeftOut::Excluded);
        }
        let is_ignored =
            self.in_ignored_folder || self.decide(&self.gitignore, path, is_folder) == Some(Match::Selects);
        if !is_ignored {
            Verdict::Take
        } else if by_ckptignore == Some(Match::BringsBack) || self.is_excepted(path, is_folder, exceptions) {
            Verdict::TakeIgnored
        } else {
            Verdict::Skip(LeftOut::Ignored)
        }
    }

    /// Whether an ignored path is taken all the same.
    fn is_excepted(&self, path: &RelPath, is_folder: bool, exceptions: &Exceptions) -> bool {
        let is_included = if self.in_ignored_folder {
            // A folder that `.ckptignore` brings back comes with all that is in it.
            path.ancestors()
                .any(|folder| self.decide(&self.ckptignore, &folder, true) == Some(Match::BringsBack))
        } else {
            !is_folder && exceptions.include.selects(path, false)
        };
        let Repository { top, git } = &*self.repository;
        is_included || exceptions.wants(path) || path.below(top).is_some_and(|inner| git.tracks(inner))
    }

    fn decide(&self, stack: &Option<Arc<Patterns>>, path: &RelPath, is_folder: bool) -> Option<Match> {
        stack.as_ref()?.decide(path, is_folder, self.case)
    }
}
