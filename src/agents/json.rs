//! Lenient reading of JSON, since agents change their formats often.

use std::path::Path;

use serde_json::Value;

use super::jsonl;

/// The JSON in a file, or null if there is none.
pub fn read_json(path: &Path) -> Value {
    let Ok(json) = std::fs::read(path) else { return Value::Null };
    jsonl::parse(&json).unwrap_or_default()
}

/// The items of a JSON list, or none if it is anything else.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a JSON string, or `None` if it is anything else.
pub fn string(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}

/// The title in a JSON value, if it is one.
pub fn title_in(value: &Value) -> Option<String> {
    let title = value.as_str()?.trim();
    if title.is_empty() { None } else { Some(title.to_owned()) }
}
