//! Names and describes each setting, and changes one without disturbing the rest of the file.

use std::path::Path;

use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::{Settings, invalid, read, values};
use crate::error::{Error, Result};

/// One setting.
pub struct Setting {
    pub key: &'static str,
    pub meaning: &'static str,
}

/// The one setting that a workspace can have its own value for.
pub const TTL: &str = "retention.ttl";

/// The list of ignored files that are captured anyway.
pub const INCLUDE: &str = "capture.include";

pub const SETTINGS: [Setting; 7] = [
    Setting { key: INCLUDE, meaning: "Ignored files that are captured anyway, outside ignored folders" },
    Setting {
        key: "capture.watcher",
        meaning: "Whether a large workspace is watched, to make its checkpoints quicker",
    },
    Setting { key: TTL, meaning: "How long a session may be idle before it goes to the trash, or never" },
    Setting {
        key: "retention.grace",
        meaning: "How long it stays in the trash after you were told, or never",
    },
    Setting {
        key: "retention.max_size",
        meaning: "Above this size, cleanup deletes the oldest unpinned sessions",
    },
    Setting {
        key: "summarizer.command",
        meaning: "A shell command that writes summaries in place of the session's agent",
    },
    Setting { key: "summarizer.timeout", meaning: "How long writing a summary may take" },
];

impl Setting {
    pub fn named(key: &str) -> Result<&'static Self> {
        SETTINGS.iter().find(|setting| setting.key.eq_ignore_ascii_case(key.trim())).ok_or_else(|| {
            let keys: Vec<&str> = SETTINGS.iter().map(|setting| setting.key).collect();
            Error::new(format!("there is no setting \"{key}\""))
                .with_hint(format!("the settings are {}", keys.join(", ")))
        })
    }

    pub fn value_in(&self, settings: &Settings) -> Result<serde_json::Value> {
        let (table, name) = self.names();
        Ok(serde_json::to_value(settings)?[table][name].take())
    }

    fn names(&self) -> (&'static str, &'static str) {
        self.key.split_once('.').unwrap_or_default()
    }

    /// Reads what was typed for this setting, and checks it as the file's would be.
    pub fn parse(&self, words: &[String]) -> Result<Value> {
        let text = words.join(" ");
        let value = match (self.value_in(&Settings::default())?, text.parse::<Value>()) {
            (serde_json::Value::Array(_), Ok(list @ Value::Array(_))) => list,
            (serde_json::Value::Array(_), _) => {
                Array::from_iter(words.iter().filter(|word| !word.is_empty())).into()
            }
            (serde_json::Value::Bool(_), _) => {
                text.to_lowercase().parse::<bool>().map_or(text.into(), Value::from)
            }
            _ => text.into(),
        };
        match toml_edit::de::from_str::<Settings>(&format!("{} = {value}", self.key)) {
            Ok(_) => Ok(value),
            Err(cause) => Err(Error::new(format!("cannot set {}: {}", self.key, cause.message()))
                .with_hint("nothing was changed; `ckpt config` describes each setting")),
        }
    }

    /// Returns the text of the file at `path` with this setting changed or, without a value, removed.
    ///
    /// With a `folder`, it is that workspace's own `ttl`. Other mistakes in the file are left alone.
    pub fn edited(&self, path: &Path, folder: Option<&Path>, value: Option<Value>) -> Result<String> {
        let text = read(path)?;
        let mut document: DocumentMut = text
            .parse()
            .map_err(|cause: toml_edit::TomlError| invalid(path, &text, cause.span(), cause.message()))?;
        let (section, name) = self.names();
        let mut table = table_in(document.as_table_mut(), section)?;
        let mut name = name.to_owned();
        if let Some(folder) = folder {
            table = table_in(table, "workspaces")?;
            let spelled =
                table.iter().map(|(key, _)| key).find(|key| values::folder(key).as_deref() == Some(folder));
            name = spelled.or(folder.to_str()).map(String::from).ok_or_else(|| {
                Error::new(format!("the name of {} is not UTF-8", folder.display()))
                    .with_hint("`ckpt pin SESSION` keeps a session")
            })?;
        }
        match (value, table.get_mut(&name).and_then(Item::as_value_mut)) {
            (Some(mut value), Some(old)) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            (Some(value), None) => {
                table.insert(&name, value.into());
            }
            (None, _) => {
                table.remove(&name);
            }
        }
        // In a file that is all comments, they would otherwise end up below the new lines.
        let is_all_comments = !text.is_empty() && document.trailing().as_str() == Some(&text);
        let edited = if is_all_comments {
            document.set_trailing("");
            format!("{}\n\n{document}", text.trim_end())
        } else {
            document.to_string()
        };
        Ok(if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
    }
}

fn table_in<'a>(parent: &'a mut dyn TableLike, name: &str) -> Result<&'a mut dyn TableLike> {
    let mut empty = Table::new();
    empty.set_implicit(true);
    parent.entry(name).or_insert(Item::Table(empty)).as_table_like_mut().ok_or_else(|| {
        Error::new(format!("`{name}` in the settings file is not a table")).with_hint("remove that line")
    })
}
