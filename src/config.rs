//! Settings, and their defaults.

pub mod edit;
mod error;
#[cfg(test)]
mod fuzz;
pub mod locations;
pub mod narrowing;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

pub use locations::Locations;
pub use values::{Size, Span};

use error::ConfigError;

use crate::error::{OnPath, Result};
use crate::workspace::rules::LOCAL_SETTINGS;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The contents of `config.toml`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub capture: Capture,
    pub retention: Retention,
    pub summarizer: Summarizer,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Capture {
    pub include: Vec<String>,
    pub data: bool,
    pub data_size: Size,
    pub outside: bool,
    pub watcher: bool,
}

impl Default for Capture {
    fn default() -> Self {
        Self {
            include: LOCAL_SETTINGS.map(String::from).into(),
            data: true,
            data_size: Size(Some(1 << 30)),
            outside: true,
            watcher: true,
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(deserialize_with = "values::period")]
    pub ttl: Span,
    #[serde(deserialize_with = "values::period")]
    pub grace: Span,
    pub max_size: Size,
    /// A different `ttl` for the workspaces at or below each folder.
    #[serde(deserialize_with = "values::periods_by_folder", skip_serializing)]
    pub workspaces: BTreeMap<PathBuf, Span>,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            ttl: Span(Some(30 * DAY)),
            grace: Span(Some(7 * DAY)),
            max_size: Size(None),
            workspaces: BTreeMap::new(),
        }
    }
}

impl Retention {
    /// How long a session may be idle in the workspace at `folder`.
    pub fn ttl_of(&self, folder: &Path) -> Span {
        *folder.ancestors().find_map(|folder| self.workspaces.get(folder)).unwrap_or(&self.ttl)
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Summarizer {
    /// A shell command that reads a conversation on stdin and prints its summary.
    pub command: Option<String>,
    pub timeout: Span,
}

impl Default for Summarizer {
    fn default() -> Self {
        Self { command: None, timeout: Span(Some(Duration::from_secs(300))) }
    }
}

impl Settings {
    /// Reads the file at `path`. A missing one gives the defaults.
    pub fn load(path: &Path) -> Result<Self> {
        let text = read_with_lf(path)?;
        if text.is_empty() {
            return Ok(Self::default());
        }
        toml_edit::de::from_str(&text)
            .map_err(|cause| ConfigError::invalid_line(path, &text, cause.span(), cause.message()).into())
    }

    /// What stands in for a file that is not valid. It never captures more than the file might allow.
    pub fn salvage(path: &Path) -> Self {
        /// Any other table may be `capture` misspelled.
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Part {
            #[serde(default)]
            capture: Capture,
            #[serde(rename = "retention")]
            _retention: Option<IgnoredAny>,
            #[serde(rename = "summarizer")]
            _summarizer: Option<IgnoredAny>,
        }
        let part = read_with_lf(path).ok().and_then(|text| toml_edit::de::from_str::<Part>(&text).ok());
        let capture = match part {
            Some(part) => part.capture,
            None => Capture { include: Vec::new(), data: false, outside: false, ..Capture::default() },
        };
        Self { capture, ..Self::default() }
    }
}

/// A value of several lines, such as a command, would otherwise keep the file's CRs.
fn read_with_lf(path: &Path) -> Result<String> {
    Ok(read(path)?.replace("\r\n", "\n"))
}

/// Returns the text of the settings file, which is empty if there is none.
fn read(path: &Path) -> Result<String> {
    match fs::read_to_string(path) {
        // A link to a file that is gone stood for settings, which the defaults may not replace.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(String::new()),
        text => text.cannot("read", path).map_err(|error| error.with_hint("make it a readable UTF-8 file")),
    }
}
