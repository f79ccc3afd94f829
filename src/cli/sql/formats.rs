//! A query's rows as JSON and as CSV.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{self, Write};

use serde::{Serialize, Serializer};

use crate::cli::Context;
use crate::error::Result;
use crate::render::text::{safe, spell_bytes};
use crate::store::query::Value;

/// What a spreadsheet takes for the start of a formula.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// A value as text, with a blob in hex.
pub fn spell(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::Integer(number) => number.to_string().into(),
        Value::Real(number) => format!("{number:?}").into(),
        Value::Text(bytes) => spell_bytes(bytes),
        Value::Blob(bytes) => {
            let halves = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
            halves.filter_map(|half| char::from_digit(half.into(), 16)).collect()
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => to.serialize_unit(),
            Self::Integer(number) => to.serialize_i64(*number),
            Self::Real(number) if number.is_finite() => to.serialize_f64(*number),
            _ => to.serialize_str(&spell(self)),
        }
    }
}

struct Object<'a> {
    keys: &'a [String],
    values: Vec<Value>,
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.keys.iter().zip(&self.values))
    }
}

/// Prints an array of objects, one a line.
pub fn print_json(
    cx: &mut Context,
    columns: &[String],
    rows: impl Iterator<Item = Result<Vec<Value>>>,
) -> Result<()> {
    let keys = distinct(columns);
    cx.out.write_all(b"[")?;
    for (index, row) in rows.enumerate() {
        let object = Object { keys: &keys, values: row? };
        if index > 0 {
            cx.out.write_all(b",\n ")?;
        }
        cx.write_json(&object)?;
    }
    cx.say("]")
}

/// Prints a header and the rows.
pub fn print_csv(
    cx: &mut Context,
    columns: &[String],
    rows: impl Iterator<Item = Result<Vec<Value>>>,
) -> Result<()> {
    let header = distinct(columns).into_iter().map(|name| Value::Text(name.into())).collect();
    let mut writer = csv::Writer::from_writer(&mut cx.out);
    for row in [Ok(header)].into_iter().chain(rows) {
        writer.write_record(row?.iter().map(csv_cell)).map_err(|cause| match cause.into_kind() {
            csv::ErrorKind::Io(cause) => cause,
            other => io::Error::other(format!("{other:?}")),
        })?;
    }
    Ok(writer.flush()?)
}

fn csv_cell(value: &Value) -> String {
    let text = spell(value).split("\r\n").map(safe).collect::<Vec<_>>().join("\r\n");
    let is_formula = matches!(value, Value::Text(_)) && text.trim_start().starts_with(FORMULA_STARTS);
    if is_formula { format!("'{text}") } else { text }
}

/// Numbers the names that repeat, as in `id`, `id:2`, so that no column hides another.
fn distinct(columns: &[String]) -> Vec<String> {
    let mut taken = HashSet::new();
    let mut names = Vec::new();
    for column in columns {
        let mut name = column.clone();
        let mut number = 1;
        // A numbered name must not be that of a later column either.
        while taken.contains(&name) || (number > 1 && columns.contains(&name)) {
            number += 1;
            name = format!("{column}:{number}");
        }
        taken.insert(name.clone());
        names.push(name);
    }
    names
}
