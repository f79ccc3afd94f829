//! What can be wrong with the user's own SQL, and where in it.

use rusqlite::ErrorCode;
use unicode_width::UnicodeWidthStr;

use crate::error::{Cause, Error, ErrorKind};
use crate::model::BlobId;

/// How many characters of a long line are shown on each side of a mistake.
const SHOWN_AROUND: usize = 36;

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("the query holds a NUL character")]
    HoldsNul,
    #[error("the query is empty")]
    Empty,
    #[error("there is more than one statement")]
    SeveralStatements,
    #[error("`ckpt sql` is read-only, and this statement could change something")]
    Writes,
    /// In SQLite's words, and with the line of the query if that is known.
    #[error("{message}{}", place.as_deref().unwrap_or_default())]
    Mistake { message: String, place: Option<String> },
    #[error("there is no blob {0}")]
    NoBlob(BlobId),
    #[error("content() and diff() take the id of a blob, such as file_changes.new_blob")]
    NotABlobId,
}

impl Cause for QueryError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Writes => ErrorKind::Refused,
            Self::NoBlob(_) => ErrorKind::NotFound,
            _ => ErrorKind::Invalid,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::HoldsNul => "save it as UTF-8 text",
            Self::Empty => "try `ckpt sql 'SELECT * FROM sessions'`",
            Self::SeveralStatements => "run them one at a time",
            Self::Writes => {
                "use SELECT; `ckpt forget SESSION` removes one, and `ckpt backup FILE` makes a copy"
            }
            Self::Mistake { .. } => "`ckpt sql --schema` lists the tables, columns and functions",
            Self::NoBlob(_) | Self::NotABlobId => return None,
        };
        Some(hint.into())
    }
}

/// Words a failure as the query's fault where it is, and not the store's.
pub fn explain(sql: &str, cause: rusqlite::Error) -> Error {
    use rusqlite::Error as Sqlite;
    let (code, message, offset) = match &cause {
        Sqlite::Empty => return QueryError::Empty.into(),
        Sqlite::MultipleStatement => return QueryError::SeveralStatements.into(),
        // The mistake may be in a second statement, which is all that `tail` holds then.
        Sqlite::SqlInputError { error, msg, sql: tail, offset } => {
            (error.code, msg, usize::try_from(*offset).ok().map(|at| at + sql.len() - tail.len()))
        }
        Sqlite::SqliteFailure(error, Some(message)) => (error.code, message, None),
        _ => return cause.into(),
    };
    match code {
        ErrorCode::AuthorizationForStatementDenied | ErrorCode::ReadOnly => QueryError::Writes.into(),
        ErrorCode::Unknown | ErrorCode::TooBig | ErrorCode::TypeMismatch | ErrorCode::ConstraintViolation => {
            let place = offset.or_else(|| guess_offset(sql, message)).map(|offset| point_at(sql, offset));
            QueryError::Mistake { message: message.clone(), place }.into()
        }
        _ => cause.into(),
    }
}

/// SQLite gives no place for a missing table, nor for a query that ends too soon, and only its words tell which.
fn guess_offset(sql: &str, message: &str) -> Option<usize> {
    if message == "incomplete input" {
        return Some(sql.trim_end().len());
    }
    find_word(sql, message.strip_prefix("no such table: ")?)
}

fn find_word(sql: &str, word: &str) -> Option<usize> {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut places = sql.match_indices(word).map(|(at, _)| at);
    places.find(|at| !sql[..*at].ends_with(in_word) && !sql[at + word.len()..].starts_with(in_word))
}

/// Names the line and column of the byte at `offset`, and shows that line with a mark under it.
fn point_at(sql: &str, offset: usize) -> String {
    let (before, after) = sql.split_at(sql.floor_char_boundary(offset));
    let line = before.split('\n').count();
    let before = before.rsplit('\n').next().unwrap_or_default();
    let column = before.chars().count();
    let plain = |c: char| if c.is_control() { ' ' } else { c };
    let before: String = before.chars().skip(column.saturating_sub(SHOWN_AROUND)).map(plain).collect();
    let after: String = after.chars().take_while(|c| *c != '\n').take(SHOWN_AROUND).map(plain).collect();
    format!(" (line {line}, column {})\n  {before}{after}\n  {}^", column + 1, " ".repeat(before.width()))
}
