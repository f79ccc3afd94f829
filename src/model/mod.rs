//! Plain data: what the layers above say to each other.

/// Declares an enum whose variants have one spelling in SQL and JSON.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$about])* #[serde(rename = $text)] $variant,)* }

        impl $name {
            /// Its spelling in SQL and JSON.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            /// The variant with this spelling.
            #[allow(dead_code, reason = "not every one is read back from SQL")]
            pub fn parse(text: &str) -> Option<Self> {
                match text { $($text => Some(Self::$variant),)* _ => None }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

mod claim;
mod conversation;
mod event;
mod evidence;
mod file;
#[cfg(test)]
mod fuzz;
mod git_ref;
mod id;
mod owner;
mod path;
mod rewind;
mod session;
mod time;
mod turns;
mod usage;
mod wording;

pub use claim::*;
pub use conversation::*;
pub use event::*;
pub use evidence::*;
pub use file::*;
pub use git_ref::*;
pub use id::*;
pub use owner::*;
pub use path::*;
pub use rewind::*;
pub use session::*;
pub use time::*;
pub use turns::*;
pub use usage::*;
pub use wording::*;
