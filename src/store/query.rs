//! Runs the user's own SQL, on a connection that cannot write.

pub mod evidence;
mod functions;
pub mod paths;
pub mod schema;

use std::path::Path;
use std::time::Duration;

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::{ErrorCode, OpenFlags};
use unicode_width::UnicodeWidthStr;

pub use functions::Differ;
pub use rusqlite::InterruptHandle;

use super::{Db, Store};
use crate::error::{Error, OnPath, Result};

/// Pragmas that only read, whatever their argument.
const INSPECTING_PRAGMAS: &str = "table_info table_xinfo table_list index_info index_xinfo index_list \
    foreign_key_list foreign_key_check integrity_check quick_check";

/// Pragmas that only read as long as they are given no value.
const REPORTING_PRAGMAS: &str = "application_id auto_vacuum collation_list compile_options data_version \
    database_list encoding foreign_keys freelist_count function_list journal_mode module_list page_count \
    page_size pragma_list query_only schema_version user_version";

/// How many characters of a long line are shown on each side of a mistake.
const SHOWN_AROUND: usize = 36;

/// One value of a row or a parameter.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Integer(i64),
    Real(f64),
    /// SQLite does not insist on UTF-8.
    Text(Vec<u8>),
    Blob(Vec<u8>),
}

impl rusqlite::ToSql for Value {
    fn to_sql(&self) -> rusqlite::Result<rusqlite::types::ToSqlOutput<'_>> {
        use rusqlite::types::ValueRef;
        Ok(rusqlite::types::ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Real(number) => ValueRef::Real(*number),
            Self::Text(bytes) => ValueRef::Text(bytes),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        }))
    }
}

impl From<rusqlite::types::ValueRef<'_>> for Value {
    fn from(value: rusqlite::types::ValueRef<'_>) -> Self {
        use rusqlite::types::ValueRef;
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(number) => Self::Integer(number),
            ValueRef::Real(number) => Self::Real(number),
            ValueRef::Text(bytes) => Self::Text(bytes.to_vec()),
            ValueRef::Blob(bytes) => Self::Blob(bytes.to_vec()),
        }
    }
}

/// One statement that is known to be valid and to only read.
pub struct Query {
    db: Db,
    sql: String,
    /// The names of the result's columns, which may repeat.
    pub columns: Vec<String>,
    /// Each parameter as it is spelled, such as `:path`; `None` for a bare `?`.
    pub parameters: Vec<Option<String>>,
}

impl Query {
    /// Checks `sql` against the store in the folder `dir`.
    pub fn new(dir: &Path, sql: &str, differ: Differ) -> Result<Self> {
        let mut db = open_to_read(dir)?;
        // A function cannot use the connection that calls it.
        functions::add(&db, open_to_read(dir)?, differ)?;
        db.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        db.authorizer(Some(authorize))?;
        if sql.contains('\0') {
            return Err(Error::new("the query holds a NUL character").with_hint("save it as UTF-8 text"));
        }
        let statement = db.prepare(sql).map_err(|cause| explain(sql, cause))?;
        // VACUUM is prepared without a word to the authorizer.
        if !statement.readonly() && statement.column_count() == 0 {
            return Err(only_reads());
        }
        let columns = statement.column_names().map(String::from).collect();
        let parameters = (1..=statement.parameter_count())
            .map(|index| statement.parameter_name(index).map(String::from))
            .collect();
        drop(statement);
        Ok(Self { db, sql: sql.to_owned(), columns, parameters })
    }

    /// Something to stop [`Self::run`] with, from another thread.
    pub fn stopper(&self) -> InterruptHandle {
        self.db.get_interrupt_handle()
    }

    /// Hands over each row. There is one of `values` for each parameter.
    pub fn run(self, values: &[Value], mut visit: impl FnMut(Vec<Value>) -> Result<()>) -> Result<()> {
        let explain = |cause| explain(&self.sql, cause);
        let mut statement = self.db.prepare(&self.sql).map_err(explain)?;
        let mut rows = statement.query(rusqlite::params_from_iter(values)).map_err(explain)?;
        while let Some(row) = rows.next().map_err(explain)? {
            let values = (0..self.columns.len()).map(|index| row.get_ref(index).map(Value::from));
            visit(values.collect::<rusqlite::Result<_>>()?)?;
        }
        Ok(())
    }
}

fn open_to_read(dir: &Path) -> Result<Db> {
    let path = Store::file_in(dir);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Db::open_with_flags(&path, flags).cannot("open", &path)?;
    db.busy_timeout(Duration::from_secs(8))?;
    db.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -16000")?;
    Ok(db)
}

fn authorize(context: AuthContext<'_>) -> Authorization {
    let is_in = |list: &str, name: &str| list.split(' ').any(|known| known.eq_ignore_ascii_case(name));
    let allowed = match context.action {
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Recursive => true,
        // These two take the address of code to run.
        AuthAction::Function { function_name } => !is_in("load_extension fts3_tokenizer", function_name),
        AuthAction::Pragma { pragma_name, pragma_value } => {
            is_in(INSPECTING_PRAGMAS, pragma_name)
                || pragma_value.is_none() && is_in(REPORTING_PRAGMAS, pragma_name)
        }
        _ => false,
    };
    if allowed { Authorization::Allow } else { Authorization::Deny }
}

fn only_reads() -> Error {
    Error::new("`ckpt sql` is read-only, and this statement could change something")
        .with_hint("use SELECT; `ckpt forget SESSION` removes one, and `ckpt backup FILE` makes a copy")
}

/// Words a failure as the query's fault where it is, and not the store's.
fn explain(sql: &str, cause: rusqlite::Error) -> Error {
    use ErrorCode::*;
    use rusqlite::Error::*;
    let (code, message, offset) = match &cause {
        Empty => {
            return Error::new("the query is empty").with_hint("try `ckpt sql 'SELECT * FROM sessions'`");
        }
        MultipleStatement => {
            return Error::new("there is more than one statement").with_hint("run them one at a time");
        }
        // The mistake may be in a second statement, which is all that `rest` holds then.
        SqlInputError { error, msg, sql: rest, offset } => {
            (error.code, msg, usize::try_from(*offset).ok().map(|at| at + sql.len() - rest.len()))
        }
        SqliteFailure(error, Some(message)) => (error.code, message, None),
        _ => return cause.into(),
    };
    match code {
        AuthorizationForStatementDenied | ReadOnly => only_reads(),
        Unknown | TooBig | TypeMismatch | ConstraintViolation => {
            // SQLite gives no place for a missing table, nor for a query that ends too soon.
            let missing = message.strip_prefix("no such table: ").and_then(|name| find_word(sql, name));
            let end = (message == "incomplete input").then(|| sql.trim_end().len());
            let place = offset.or(missing).or(end).map(|offset| point_at(sql, offset));
            Error::new(format!("{message}{}", place.unwrap_or_default()))
                .with_hint("`ckpt sql --schema` lists the tables, columns and functions")
        }
        _ => cause.into(),
    }
}

fn find_word(sql: &str, word: &str) -> Option<usize> {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut places = sql.match_indices(word).map(|(at, _)| at);
    places.find(|at| !sql[..*at].ends_with(in_word) && !sql[at + word.len()..].starts_with(in_word))
}

/// Names the line and column of the byte at `offset`, and shows that line with a mark under it.
fn point_at(sql: &str, offset: usize) -> String {
    let (before, after) = sql.split_at(sql.floor_char_boundary(offset));
    let (line, before) = (before.split('\n').count(), before.rsplit('\n').next().unwrap_or_default());
    let column = before.chars().count();
    let plain = |c: char| if c.is_control() { ' ' } else { c };
    let before: String = before.chars().skip(column.saturating_sub(SHOWN_AROUND)).map(plain).collect();
    let after: String = after.chars().take_while(|c| *c != '\n').take(SHOWN_AROUND).map(plain).collect();
    format!(" (line {line}, column {})\n  {before}{after}\n  {}^", column + 1, " ".repeat(before.width()))
}
