//! A query's rows as an aligned table. No value is cut short: on a terminal, long ones wrap.

use unicode_width::UnicodeWidthStr;

use super::formats::spell;
use crate::cli::Context;
use crate::error::Result;
use crate::render::text::{self, BOLD, DIM, name, paint};
use crate::store::query::Value;

/// The columns are as wide as this many rows, or bytes, need. The rest is printed as it comes.
const MEASURED_ROWS: usize = 1000;
const MEASURED_BYTES: usize = 4 << 20;

/// A wider value pushes its neighbours aside, where otherwise it would pad every other row.
const WIDEST: usize = 200;

/// No column is narrowed further than this to fit a terminal.
const NARROWEST: usize = 12;

const GAP: &str = "  ";

struct Cell {
    lines: Vec<String>,
    is_number: bool,
    is_null: bool,
}

#[derive(Clone, Copy, Default)]
struct Column {
    width: usize,
    wraps: bool,
    has_text: bool,
}

impl Cell {
    fn new(value: &Value) -> Self {
        let is_null = *value == Value::Null;
        let text = if is_null { "NULL".into() } else { spell(value) };
        Self {
            lines: text.lines().map(|line| name(line.replace('\t', "    "))).collect(),
            is_number: matches!(value, Value::Integer(_) | Value::Real(_)),
            is_null,
        }
    }
}

pub fn print(
    cx: &mut Context,
    names: &[String],
    rows: impl Iterator<Item = Result<Vec<Value>>>,
) -> Result<()> {
    let mut rows = rows.map(|row| row.map(|row| row.iter().map(Cell::new).collect::<Vec<_>>())).fuse();
    let mut measured = Vec::new();
    let mut bytes = 0;
    let mut columns: Vec<Column> =
        names.iter().map(|title| Column { width: name(title).width(), ..Column::default() }).collect();
    while measured.len() < MEASURED_ROWS
        && bytes < MEASURED_BYTES
        && let Some(row) = rows.next().transpose()?
    {
        for (column, cell) in columns.iter_mut().zip(&row) {
            column.has_text |= !cell.is_number && !cell.is_null;
            for line in &cell.lines {
                column.width = column.width.max(line.width());
                bytes += line.len() + size_of::<String>();
            }
            column.width = column.width.min(WIDEST);
        }
        measured.push(row);
    }
    if measured.is_empty() {
        return cx.note("No rows.");
    }
    if cx.is_terminal {
        fit(&mut columns, text::width());
    }
    cx.page();
    let header: Vec<Cell> = names.iter().map(|title| Cell::new(&Value::Text(name(title).into()))).collect();
    for line in lay_out(&columns, header) {
        cx.say(paint(BOLD, line))?;
    }
    cx.say(paint(DIM, columns.iter().map(|column| "-".repeat(column.width)).collect::<Vec<_>>().join(GAP)))?;
    for row in measured.into_iter().map(Ok).chain(rows) {
        for line in lay_out(&columns, row?) {
            cx.say(line)?;
        }
    }
    Ok(())
}

/// Narrows the widest columns of text until the table fits, if it can.
fn fit(columns: &mut [Column], room: usize) {
    let narrowed =
        |column: &Column, most: usize| if column.has_text { column.width.min(most) } else { column.width };
    let total =
        |most| columns.iter().map(|column| narrowed(column, most) + GAP.len()).sum::<usize>() - GAP.len();
    let Some(most) = (NARROWEST..=WIDEST).rfind(|most| total(*most) <= room) else { return };
    for column in columns {
        column.wraps = column.has_text && column.width >= most;
        column.width = narrowed(column, most);
    }
}

/// Returns the lines of one row.
fn lay_out(columns: &[Column], mut cells: Vec<Cell>) -> Vec<String> {
    for (column, cell) in columns.iter().zip(&mut cells).filter(|(column, _)| column.wraps) {
        cell.lines = cell.lines.iter().flat_map(|line| wrap(line, column.width)).collect();
    }
    let height = cells.iter().map(|cell| cell.lines.len()).max().unwrap_or(0).max(1);
    let mut lines = Vec::new();
    for index in 0..height {
        let mut line = String::new();
        for (column, cell) in columns.iter().zip(&cells) {
            let part = cell.lines.get(index).map_or("", String::as_str);
            let filler = " ".repeat(column.width.saturating_sub(part.width()));
            let part = if cell.is_null && index == 0 { &paint(DIM, part) } else { part };
            line.extend(if column.has_text { [part, &filler, GAP] } else { [&filler, part, GAP] });
        }
        line.truncate(line.trim_end_matches(' ').len());
        lines.push(line);
    }
    lines
}

/// Breaks a line between words, and inside those that are too long for that.
fn wrap(line: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(line, options).into_iter().map(String::from).collect()
}
