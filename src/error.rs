//! The one error type: what went wrong, and what to do about it.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use rusqlite::ErrorCode;

/// The result of anything that ckpt does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, worded for the user.
#[derive(Debug)]
pub struct Error {
    message: String,
    hint: Option<String>,
    closed_pipe: bool,
}

impl Error {
    /// A failure with this cause.
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), hint: None, closed_pipe: false }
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
        self.message = format!("{doing}: {}", self.message);
        self
    }

    /// The next step, if one is known.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// Whether the reader of our output went away, as `head` does.
    pub fn is_closed_pipe(&self) -> bool {
        self.closed_pipe
    }

    pub(crate) fn damaged(what: impl Display) -> Self {
        Self::new(format!("the store is damaged: {what}")).with_hint(
            "`ckpt check` names what is affected; to start afresh, move the store's folder aside \
             and `ckpt import` a backup",
        )
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

const FREE_SPACE: &str = "free some disk space, then try again";

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        use io::ErrorKind::*;
        let error = Self::new(&cause);
        match cause.kind() {
            BrokenPipe => Self { closed_pipe: true, ..error },
            StorageFull | QuotaExceeded | FileTooLarge => error.with_hint(FREE_SPACE),
            PermissionDenied | ReadOnlyFilesystem => {
                error.with_hint("check its owner and permissions, then try again")
            }
            NotFound => error.with_hint("check the name"),
            _ => error,
        }
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(cause: rustix::io::Errno) -> Self {
        io::Error::from(cause).into()
    }
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        if cause.is_io() { io::Error::from(cause).into() } else { Self::new(cause) }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        use ErrorCode::*;
        match cause.sqlite_error_code() {
            Some(DatabaseCorrupt | NotADatabase) => Self::damaged(cause),
            Some(DiskFull | SystemIoFailure) => {
                Self::new(format!("cannot write the store: {cause}")).with_hint(FREE_SPACE)
            }
            Some(DatabaseBusy | DatabaseLocked) => Self::new("another program is holding the store")
                .with_hint("close any sqlite3 shell that has a transaction open, then try again"),
            Some(ReadOnly | CannotOpen | PermissionDenied) => {
                Self::new(format!("cannot write the store: {cause}")).with_hint(
                    "check the permissions of its folder; inside an agent's sandbox, \
                     type the command at the agent's prompt instead",
                )
            }
            _ => Self::new(format!("the store failed: {cause}")).with_hint("`ckpt check` verifies the store"),
        }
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
