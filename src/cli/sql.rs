//! `ckpt sql`.

mod formats;
mod table;

use std::io::{self, IsTerminal, Read};
use std::iter;
use std::time::{Duration, Instant};

use clap::Args;

use super::Context;
use crate::error::{Error, Result};
use crate::locate::Intent;
use crate::render::text::{count, safe};
use crate::store::query::Value;

const MAX_QUERY_BYTES: u64 = 16 << 20;

/// At an agent's prompt nothing can stop a query, and little of its result is shown.
const TIME_IN_AGENT: Duration = Duration::from_secs(10);
const ROWS_IN_AGENT: usize = 250;

const SCHEMA_HEAD: &str = "\
-- Times are UTC, like 2027-01-02T06:00:00.000Z. Paths are relative to the workspace.
-- In `ckpt sql` there are also:
--   content(blob)             its bytes; text unless they hold a NUL
--   diff(old_blob, new_blob)  the hunks of a unified diff; NULL stands for no file
--   :session, :workspace      the ids of the current session and workspace";

/// Ask about the history in read-only SQL
///
/// Queries can use content(blob) and diff(old_blob, new_blob). Unless they are given, :session and
/// :workspace are the ids of the current ones.
#[derive(Args)]
#[command(after_help = "Examples:
  ckpt sql 'SELECT number, text FROM prompts WHERE session_id = :session'
  ckpt sql 'SELECT * FROM file_changes WHERE path = :path' -p path=src/main.rs
  ckpt sql --csv < report.sql")]
pub struct Sql {
    /// One statement; without it, or with -, it is read from stdin
    query: Option<String>,
    /// A value for each ? in the query
    #[arg(value_name = "VALUE", allow_negative_numbers = true)]
    values: Vec<String>,
    /// A value for :NAME in the query
    #[arg(long = "param", short, value_name = "NAME=VALUE", value_parser = name_and_value)]
    params: Vec<(String, String)>,
    /// Print CSV
    #[arg(long)]
    csv: bool,
    /// Print the tables and views, with a comment on each column
    #[arg(long, conflicts_with_all = ["query", "params", "csv"])]
    schema: bool,
}

impl Sql {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        cx.stop_with_reader();
        if self.schema {
            return print_schema(cx);
        }
        if self.csv && cx.json {
            return Err(Error::new("--csv and --json exclude each other").with_hint("leave one out"));
        }
        let sql = self.text(cx)?;
        let ckpt = cx.ckpt()?;
        cx.catch_up_on_transcripts()?;
        let query = ckpt.prepare_query(sql.trim_start_matches('\u{feff}'))?;
        let values = self.bind(cx, &query.parameters)?;
        let columns = query.columns.clone();
        let mut running = ckpt.querier().run(query, values)?;
        if cx.typed_in.is_some() {
            running.deadline = Some(Instant::now() + TIME_IN_AGENT);
        }
        // A query that fails at once prints nothing, not even a header.
        let Some(first) = running.next_row()? else { return self.print(cx, &columns, iter::empty()) };
        let later = iter::from_fn(|| running.next_row().transpose());
        let rows = iter::once(Ok(first)).chain(later);
        if cx.typed_in.is_some() {
            return self.print(cx, &columns, rows.take(ROWS_IN_AGENT));
        }
        self.print(cx, &columns, rows)
    }

    fn print(
        &self,
        cx: &mut Context,
        columns: &[String],
        rows: impl Iterator<Item = Result<Vec<Value>>>,
    ) -> Result<()> {
        if cx.json {
            formats::print_json(cx, columns, rows)
        } else if self.csv {
            formats::print_csv(cx, columns, rows)
        } else {
            table::print(cx, columns, rows)
        }
    }

    fn text(&self, cx: &Context) -> Result<String> {
        if let Some(sql) = &self.query
            && sql != "-"
        {
            return Ok(sql.clone());
        }
        let would_wait_for_typing = self.query.is_none() && io::stdin().is_terminal();
        if cx.typed_in.is_some() || would_wait_for_typing {
            return Err(Error::new("there is no query")
                .with_hint("try `ckpt sql 'SELECT * FROM sessions'`; `ckpt sql --schema` lists the tables"));
        }
        let mut bytes = Vec::new();
        io::stdin().take(MAX_QUERY_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_QUERY_BYTES {
            return Err(Error::new("the query is over 16 MiB").with_hint("shorten it"));
        }
        String::from_utf8(bytes)
            .map_err(|_| Error::new("the query is not UTF-8 text").with_hint("save it as UTF-8"))
    }

    /// Finds a value for each of the query's `parameters`.
    fn bind(&self, cx: &mut Context, parameters: &[Option<String>]) -> Result<Vec<Value>> {
        let names: Vec<Option<&str>> =
            parameters.iter().map(|spelled| spelled.as_deref()?.strip_prefix([':', '@', '$'])).collect();
        if let Some((name, _)) = self.params.iter().find(|(name, _)| !names.contains(&Some(name))) {
            return Err(Error::new(format!("the query has no parameter :{name}"))
                .with_hint("check its spelling; inside quotes it is only text"));
        }
        let unnamed = names.iter().filter(|name| name.is_none()).count();
        if unnamed != self.values.len() {
            return Err(Error::new(format!(
                "the query needs {}, and is followed by {}",
                count(unnamed, "value"),
                self.values.len()
            ))
            .with_hint("put the query in quotes, and then one value for each ?"));
        }
        let mut unnamed_values = self.values.iter();
        let mut values = Vec::new();
        for name in names {
            values.push(match name {
                Some(name) => self.named_value(cx, name)?,
                None => unnamed_values.next().map_or(Value::Null, |text| typed(text)),
            });
        }
        Ok(values)
    }

    fn named_value(&self, cx: &mut Context, name: &str) -> Result<Value> {
        if let Some((_, text)) = self.params.iter().rfind(|(given, _)| given == name) {
            return Ok(typed(text));
        }
        match name {
            "session" => Ok(Value::Text(cx.session(None, Intent::Look)?.id.as_bytes().to_vec())),
            "workspace" => Ok(Value::Integer(cx.ckpt()?.locator().workspace(&cx.dir)?.id.0)),
            _ => Err(Error::new(format!("the parameter :{name} has no value"))
                .with_hint(format!("add -p {name}=VALUE"))),
        }
    }
}

fn name_and_value(argument: &str) -> Result<(String, String), &'static str> {
    let (name, value) = argument.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.trim_start_matches([':', '@', '$']).to_owned(), value.to_owned()))
}

/// A number if it is written as SQLite would write it, so that 007 and 1e3 stay text.
fn typed(text: &str) -> Value {
    match (text.parse::<i64>(), text.parse::<f64>()) {
        (Ok(number), _) if number.to_string() == text => Value::Integer(number),
        (_, Ok(number)) if text.contains('.') && format!("{number:?}") == text => Value::Real(number),
        _ => Value::Text(text.into()),
    }
}

fn print_schema(cx: &mut Context) -> Result<()> {
    let tables = cx.ckpt()?.querier().public_schema()?;
    if cx.json {
        return cx.print_json(&tables);
    }
    cx.page();
    cx.say(SCHEMA_HEAD)?;
    for table in &tables {
        cx.say(format!("\n{};", safe(&table.sql)))?;
    }
    Ok(())
}
