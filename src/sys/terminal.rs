//! The terminal.

use super::system;

/// The number of columns, if standard output is a terminal.
pub fn width() -> Option<usize> {
    system::terminal_width()
}

/// Throws away what was typed and not yet read.
pub fn discard_typed_ahead() {
    system::discard_typed_ahead();
}
