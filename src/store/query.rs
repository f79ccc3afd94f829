//! Runs the user's own SQL, on a connection that cannot write.

mod error;
pub mod evidence;
mod functions;
pub mod paths;
pub mod schema;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rusqlite::OpenFlags;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::{Assign, ValueRef};

pub use functions::Differ;
pub use rusqlite::InterruptHandle;

use self::error::{QueryError, explain};
use super::{Db, Store};
use crate::error::{OnPath, Result};

/// Pragmas that only read, whatever their argument.
const INSPECTING_PRAGMAS: &str = "table_info table_xinfo table_list index_info index_xinfo index_list \
    foreign_key_list foreign_key_check integrity_check quick_check";

/// Pragmas that only read as long as they are given no value.
const REPORTING_PRAGMAS: &str = "application_id auto_vacuum collation_list compile_options data_version \
    database_list encoding foreign_keys freelist_count function_list journal_mode module_list page_count \
    page_size pragma_list query_only schema_version user_version";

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
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Real(number) => ValueRef::Real(*number),
            Self::Text(bytes) => ValueRef::Text(bytes),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(parameter)
    }
}

impl From<ValueRef<'_>> for Value {
    fn from(value: ValueRef<'_>) -> Self {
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
    /// It reads the requests to models, by whatever name.
    pub reads_usage: bool,
}

impl Query {
    /// Checks `sql` against the store in the folder `dir`.
    pub fn new(dir: &Path, sql: &str, differ: Differ) -> Result<Self> {
        let mut db = open_to_read(dir)?;
        // A function cannot use the connection that calls it.
        functions::add(&db, open_to_read(dir)?, differ)?;
        db.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        let reads_usage = Arc::new(AtomicBool::new(false));
        let noted = Arc::clone(&reads_usage);
        db.authorizer(Some(move |context: AuthContext<'_>| {
            if matches!(context.action, AuthAction::Read { table_name: "model_requests", .. }) {
                noted.store(true, Ordering::Relaxed);
            }
            authorize(context)
        }))?;
        if sql.contains('\0') {
            return Err(QueryError::HoldsNul.into());
        }
        let statement = db.prepare(sql).map_err(|cause| explain(sql, cause))?;
        // VACUUM is prepared without a word to the authorizer.
        if !statement.readonly() && statement.column_count() == 0 {
            return Err(QueryError::Writes.into());
        }
        let columns = statement.column_names().map(String::from).collect();
        let parameters = (1..=statement.parameter_count())
            .map(|index| statement.parameter_name(index).map(String::from))
            .collect();
        drop(statement);
        Ok(Self {
            db,
            sql: sql.to_owned(),
            columns,
            parameters,
            reads_usage: reads_usage.load(Ordering::Relaxed),
        })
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
