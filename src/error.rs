//! The error that every operation returns: its kind, its cause and what to do about it.
//!
//! Each part of ckpt lists its own failures in an enum that implements [`Cause`]. Code that
//! has to tell failures apart goes by [`Error::kind`], and never by the words.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use rusqlite::ErrorCode;

/// The result of anything that ckpt does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument, a setting or an input file is not valid.
    Invalid,
    /// What was named does not exist.
    NotFound,
    /// Several sessions could be meant.
    Ambiguous,
    /// No files were captured for that checkpoint.
    Unprotected,
    /// ckpt will not do this, as it could cost work or is past a limit.
    Refused,
    /// Something else is at work, or time ran out. Trying again may succeed.
    Busy,
    /// A disk is full.
    NoSpace,
    /// A file may not be read or written.
    Permission,
    /// The store does not hold what it should.
    Damaged,
    /// A newer ckpt wrote the store or the file.
    NewerFormat,
    /// The reader of the output went away, as `head` does.
    ClosedPipe,
    /// Anything else, such as another program's failure.
    Other,
}

/// One way to fail.
pub(crate) trait Cause: std::error::Error + Send + Sync + 'static {
    fn kind(&self) -> ErrorKind;

    /// The next step. The command line adapts the commands in it to where the user is.
    fn hint(&self) -> Option<String>;
}

/// A failure.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    cause: Box<dyn std::error::Error + Send + Sync>,
    /// What was being done, innermost first.
    context: Vec<String>,
    hint: Option<String>,
}

impl Error {
    /// A failure that is only words, for a program that reports its own.
    pub fn new(message: impl Display) -> Self {
        Self { kind: ErrorKind::Other, cause: message.to_string().into(), context: Vec::new(), hint: None }
    }

    /// Adds the next step, best as something to type.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    /// Says what was being done, in front of the cause.
    #[must_use]
    pub fn context(mut self, doing: impl Display) -> Self {
        self.context.push(doing.to_string());
        self
    }

    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The next step, if one is known.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// Whether the reader of our output went away, as `head` does.
    pub fn is_closed_pipe(&self) -> bool {
        self.kind == ErrorKind::ClosedPipe
    }

    /// The failure itself, without what was being done.
    pub(crate) fn failure(&self) -> &(dyn std::error::Error + 'static) {
        &*self.cause
    }

    /// Its words for a bundle or backup, which is opened as a store and is not the user's own.
    pub(crate) fn said_of_a_file(&self) -> String {
        if let Some(Damage(what)) = self.cause.downcast_ref() {
            return format!("it is damaged: {what}");
        }
        match self.cause.downcast_ref() {
            Some(SqliteError::Corrupt(cause)) => format!("it is damaged: {cause}"),
            Some(SqliteError::Other(cause)) => format!("it failed: {cause}"),
            _ => self.to_string(),
        }
    }

    pub(crate) fn damaged(what: impl Display) -> Self {
        Damage(what.to_string()).into()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for doing in self.context.iter().rev() {
            write!(f, "{doing}: ")?;
        }
        write!(f, "{}", self.cause)
    }
}

impl std::error::Error for Error {
    /// The failure of the system or of a library that lies behind this one.
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self.cause.downcast_ref::<io::Error>() {
            Some(cause) => Some(cause),
            None => self.cause.source(),
        }
    }
}

impl<C: Cause> From<C> for Error {
    fn from(cause: C) -> Self {
        Self { kind: cause.kind(), hint: cause.hint(), cause: Box::new(cause), context: Vec::new() }
    }
}

const FREE_SPACE: &str = "free some disk space, then try again";

const START_AFRESH: &str = "`ckpt check` names what is affected; to start afresh, move the store's folder \
    aside and import a backup";

impl Cause for io::Error {
    fn kind(&self) -> ErrorKind {
        use io::ErrorKind as Io;
        match io::Error::kind(self) {
            Io::BrokenPipe => ErrorKind::ClosedPipe,
            Io::StorageFull | Io::QuotaExceeded | Io::FileTooLarge => ErrorKind::NoSpace,
            Io::PermissionDenied | Io::ReadOnlyFilesystem => ErrorKind::Permission,
            Io::NotFound => ErrorKind::NotFound,
            _ => ErrorKind::Other,
        }
    }

    fn hint(&self) -> Option<String> {
        match Cause::kind(self) {
            ErrorKind::NoSpace => Some(FREE_SPACE.into()),
            ErrorKind::Permission => Some("check its owner and permissions, then try again".into()),
            ErrorKind::NotFound => Some("check the name".into()),
            _ => None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the store is damaged: {0}")]
struct Damage(String);

impl Cause for Damage {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Damaged
    }

    fn hint(&self) -> Option<String> {
        Some(START_AFRESH.into())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadJson(#[source] serde_json::Error);

impl Cause for BadJson {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Invalid
    }

    fn hint(&self) -> Option<String> {
        None
    }
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        if cause.is_io() { io::Error::from(cause).into() } else { BadJson(cause).into() }
    }
}

#[derive(Debug, thiserror::Error)]
enum SqliteError {
    #[error("the store is damaged: {0}")]
    Corrupt(#[source] rusqlite::Error),
    #[error("cannot write the store: {0}")]
    Full(#[source] rusqlite::Error),
    #[error("another program is holding the store")]
    Busy(#[source] rusqlite::Error),
    #[error("cannot write the store: {0}")]
    ReadOnly(#[source] rusqlite::Error),
    #[error("the store failed: {0}")]
    Other(#[source] rusqlite::Error),
}

impl Cause for SqliteError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Corrupt(_) => ErrorKind::Damaged,
            Self::Full(_) => ErrorKind::NoSpace,
            Self::Busy(_) => ErrorKind::Busy,
            Self::ReadOnly(_) => ErrorKind::Permission,
            Self::Other(_) => ErrorKind::Other,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Corrupt(_) => START_AFRESH,
            Self::Full(_) => FREE_SPACE,
            Self::Busy(_) => "close any sqlite3 shell that has a transaction open, then try again",
            Self::ReadOnly(_) => {
                "check the permissions of its folder; inside an agent's sandbox, \
                 type the command at the agent's prompt instead"
            }
            Self::Other(_) => "`ckpt check` verifies the store",
        };
        Some(hint.into())
    }
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        use ErrorCode as Code;
        let error = match cause.sqlite_error_code() {
            Some(Code::DatabaseCorrupt | Code::NotADatabase) => SqliteError::Corrupt(cause),
            Some(Code::DiskFull | Code::SystemIoFailure) => SqliteError::Full(cause),
            Some(Code::DatabaseBusy | Code::DatabaseLocked) => SqliteError::Busy(cause),
            Some(Code::ReadOnly | Code::CannotOpen | Code::PermissionDenied) => SqliteError::ReadOnly(cause),
            _ => SqliteError::Other(cause),
        };
        error.into()
    }
}

/// Names the file that an operation failed on.
pub trait OnPath<T> {
    /// Words a failure as "cannot `verb` `path`: cause".
    fn cannot(self, verb: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<Error>> OnPath<T> for Result<T, E> {
    fn cannot(self, verb: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| cause.into().context(format!("cannot {verb} {}", path.as_ref().display())))
    }
}
