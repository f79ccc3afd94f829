//! Settings, their defaults, and where ckpt keeps its files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use etcetera::BaseStrategy;
use serde::{Deserialize, Deserializer, de};

use crate::error::{Error, OnPath, Result};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Where the store and the settings are.
#[derive(Clone, Debug)]
pub struct Locations {
    /// The folder of `ckpt.db`.
    pub store: PathBuf,
    /// The settings file, which need not exist.
    pub settings: PathBuf,
}

impl Locations {
    /// Keeps both in one folder, as `CKPT_HOME` does.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        let store = folder.into();
        Self { settings: store.join("config.toml"), store }
    }

    /// The user's: `CKPT_HOME`, or else the XDG folders.
    pub fn of_user() -> Result<Self> {
        if let Some(home) = env::var_os("CKPT_HOME").filter(|home| !home.is_empty()) {
            return Ok(Self::in_folder(std::path::absolute(home)?));
        }
        let base = etcetera::choose_base_strategy()
            .map_err(|cause| Error::new(cause).with_hint("set HOME or CKPT_HOME"))?;
        Ok(Self { store: base.data_dir().join("ckpt"), settings: base.config_dir().join("ckpt/config.toml") })
    }
}

/// The contents of `config.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub capture: Capture,
    pub retention: Retention,
    pub summarizer: Summarizer,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Capture {
    pub include: Vec<String>,
    pub watcher: bool,
}

impl Default for Capture {
    fn default() -> Self {
        Self {
            include: [".env", ".env.*", ".envrc", "*.local", "*.local.*"].map(String::from).into(),
            watcher: true,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub ttl: Span,
    pub grace: Span,
    /// A different `ttl` for the workspace at each path.
    pub workspaces: BTreeMap<PathBuf, Span>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { ttl: Span(Some(30 * DAY)), grace: Span(Some(7 * DAY)), workspaces: BTreeMap::new() }
    }
}

#[derive(Clone, Debug, Deserialize)]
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

/// A length of time, or `None` for `never`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub Option<Duration>);

impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match humantime::parse_duration(text.trim()) {
            Ok(duration) if !duration.is_zero() => Ok(Self(Some(duration))),
            _ if text.trim().eq_ignore_ascii_case("never") => Ok(Self(None)),
            _ => Err(format!(
                "\"{text}\" is not a length of time above zero, such as \"30d\" or \"12h\", or \"never\""
            )),
        }
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}

impl Settings {
    /// Reads the file at `path`. A missing one gives the defaults.
    pub fn load(path: &Path) -> Result<Self> {
        let text = match fs::read_to_string(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            text => text.cannot("read", path)?,
        };
        toml_edit::de::from_str(&text).map_err(|cause| {
            Error::new(format!("{} is not valid: {}", path.display(), cause.to_string().trim_end()))
                .with_hint("correct or remove that line")
        })
    }
}
