//! How people name one turn or several.

use std::fmt;
use std::str::FromStr;

use super::{Point, Target};

/// A TURNS argument: a [`Span`], optionally after `SESSION@`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turns {
    /// The session, if one was named.
    pub session: Option<String>,
    /// The turns in it.
    pub span: Span,
}

/// Some of a session's turns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Span {
    /// The turn or step that follows a checkpoint.
    One(Point),
    /// `3..5`, which includes both ends.
    Range(Option<TurnName>, Option<TurnName>),
}

/// One end of a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TurnName {
    /// The turn with this number.
    Number(u32),
    /// The latest turn.
    Last,
}

impl From<TurnName> for Point {
    fn from(name: TurnName) -> Self {
        match name {
            TurnName::Number(number) => Self::Number(number, None),
            TurnName::Last => Self::Last,
        }
    }
}

impl From<Target> for Turns {
    fn from(target: Target) -> Self {
        Self { session: target.session, span: Span::One(target.point) }
    }
}

impl FromStr for Turns {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Ok(target) = text.parse::<Target>() else {
            return Err(
                "expected a number, N.S, `last` or a range such as 3..5, optionally after SESSION@".into()
            );
        };
        let Point::Name(name) = &target.point else { return Ok(target.into()) };
        let Some((first, last)) = name.split_once("..") else { return Ok(target.into()) };
        let first = read_end(first)?;
        let last = read_end(last)?;
        if let (Some(TurnName::Number(first)), Some(TurnName::Number(last))) = (first, last)
            && first > last
        {
            return Err(format!("the earlier turn goes first: {last}..{first}"));
        }
        Ok(Self { session: target.session, span: Span::Range(first, last) })
    }
}

fn read_end(text: &str) -> Result<Option<TurnName>, String> {
    if text.is_empty() {
        return Ok(None);
    }
    if text.eq_ignore_ascii_case("last") {
        return Ok(Some(TurnName::Last));
    }
    match text.parse() {
        Ok(number) => Ok(Some(TurnName::Number(number))),
        Err(_) => {
            Err("each end of a range is a turn's number, `last` or nothing: 3..5, 2..last, 3.. or ..".into())
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = |name: &Option<TurnName>| name.map_or_default(|name| Point::from(name).to_string());
        match self {
            Self::One(point) => point.fmt(f),
            Self::Range(first, last) => f.pad(&format!("{}..{}", end(first), end(last))),
        }
    }
}
