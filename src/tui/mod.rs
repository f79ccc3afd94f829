//! The menus. They only choose: what was chosen is previewed and confirmed on the command line.
//!
//! No database read stays open while they wait for a key.

mod draw;
mod keys;
mod menu;

use std::io::{self, Write};
use std::time::Duration;

use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyEventKind};
use ratatui::crossterm::{cursor, execute, terminal};

use keys::Outcome;
use menu::Progress;
pub use menu::{Action, Choice, Menu};

use crate::error::Result;

/// Puts the terminal back as it was, however the menu ends.
struct Screen;

impl Screen {
    fn enter() -> Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            drop(Screen);
            report(panic);
        }));
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(io::stdout(), terminal::EnterAlternateScreen, event::EnableBracketedPaste)?;
        Ok(screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(
            io::stdout(),
            event::DisableBracketedPaste,
            terminal::LeaveAlternateScreen,
            cursor::Show
        );
        let _ = terminal::disable_raw_mode();
        let _ = io::stdout().flush();
    }
}

/// Shows a menu until something is chosen, or it is left.
pub fn run(mut menu: Menu) -> Result<Option<Choice>> {
    let _screen = Screen::enter()?;
    let mut terminal = Terminal::new(CrosstermBackend::new(io::BufWriter::new(io::stdout())))?;
    loop {
        terminal.draw(|frame| draw::menu(frame, &mut menu))?;
        // Keys come first. Counts and the preview are filled in, one at a time, when none waits.
        if !event::poll(Duration::ZERO)? && menu.fill_in()? == Progress::Made {
            continue;
        }
        match event::read()? {
            Event::Key(key) if key.kind != KeyEventKind::Release => match keys::press(&mut menu, key)? {
                Outcome::Stay => {}
                Outcome::Leave => return Ok(None),
                Outcome::Choose(choice) => return Ok(Some(*choice)),
            },
            Event::Paste(text) => keys::paste(&mut menu, &text),
            _ => {}
        }
    }
}
