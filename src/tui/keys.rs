//! What each key does.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::menu::{ACTIONS, Action, Choice, Menu, Page};
use crate::error::Result;
use crate::rewind::Restore;

/// How many lines the preview scrolls at a time.
const SCROLL_LINES: u16 = 3;

/// What comes of a key.
pub enum Outcome {
    Stay,
    Leave,
    Choose(Box<Choice>),
}

pub fn press(menu: &mut Menu, key: KeyEvent) -> Result<Outcome> {
    let control = key.modifiers.contains(KeyModifiers::CONTROL);
    let shift = key.modifiers.contains(KeyModifiers::SHIFT);
    let screenful = menu.visible.len().max(1) as isize;
    match key.code {
        KeyCode::Char('c' | 'd') if control => return Ok(Outcome::Leave),
        KeyCode::Up if shift => menu.scroll = menu.scroll.saturating_sub(SCROLL_LINES),
        KeyCode::Down if shift => menu.scroll = menu.scroll.saturating_add(SCROLL_LINES),
        KeyCode::Up => menu.move_by(-1),
        KeyCode::Down => menu.move_by(1),
        KeyCode::Char('p') if control => menu.move_by(-1),
        KeyCode::Char('n') if control => menu.move_by(1),
        KeyCode::PageUp => menu.move_by(-screenful),
        KeyCode::PageDown => menu.move_by(screenful),
        KeyCode::Home => menu.move_by(isize::MIN),
        KeyCode::End => menu.move_by(isize::MAX),
        _ => {
            return match menu.page {
                Page::Checkpoints => on_checkpoints(menu, key),
                Page::Actions => Ok(on_actions(menu, key)),
                Page::Sessions => on_sessions(menu, key),
            };
        }
    }
    Ok(Outcome::Stay)
}

/// Pasted text is only ever a filter, even if it holds line breaks.
pub fn paste(menu: &mut Menu, text: &str) {
    if menu.page == Page::Checkpoints {
        menu.filter += &text.replace(char::is_control, " ");
        menu.rebuild_rows();
    }
}

fn on_checkpoints(menu: &mut Menu, key: KeyEvent) -> Result<Outcome> {
    let control = key.modifiers.contains(KeyModifiers::CONTROL);
    match key.code {
        KeyCode::Esc => return Ok(Outcome::Leave),
        KeyCode::Enter if menu.selected().is_some() => {
            menu.page = Page::Actions;
            // Where no files were captured, only the conversation can go back.
            let can_restore_code = !matches!(menu.preview, Some(Err(_)));
            let restore = if can_restore_code { Restore::Both } else { Restore::Conversation };
            menu.actions.select(ACTIONS.iter().position(|(action, _)| *action == Action::Restore(restore)));
        }
        KeyCode::Right => menu.unfold()?,
        KeyCode::Left => menu.fold(),
        KeyCode::Tab => menu.list_sessions()?,
        KeyCode::Char('a') if control => {
            menu.abandoned = !menu.abandoned;
            menu.rebuild_rows();
        }
        KeyCode::Char('u') if control => {
            menu.filter.clear();
            menu.rebuild_rows();
        }
        KeyCode::Backspace => {
            menu.filter.pop();
            menu.rebuild_rows();
        }
        KeyCode::Char(typed) if !control => {
            menu.filter.push(typed);
            menu.rebuild_rows();
        }
        _ => {}
    }
    Ok(Outcome::Stay)
}

fn on_actions(menu: &mut Menu, key: KeyEvent) -> Outcome {
    match key.code {
        KeyCode::Char(digit @ '1'..='7') => menu.actions.select(Some(digit as usize - '1' as usize)),
        KeyCode::Enter if menu.action() == Action::NeverMind => return Outcome::Leave,
        KeyCode::Enter => {
            let action = menu.selected().map(|row| (menu.action(), menu.point(row)));
            return Outcome::Choose(Box::new(Choice { session: menu.session.clone(), action }));
        }
        KeyCode::Esc | KeyCode::Left | KeyCode::Tab => menu.page = Page::Checkpoints,
        _ => {}
    }
    Outcome::Stay
}

fn on_sessions(menu: &mut Menu, key: KeyEvent) -> Result<Outcome> {
    match key.code {
        KeyCode::Enter => {
            let session = menu.selected_session()?;
            if menu.only_chooses_session() {
                return Ok(Outcome::Choose(Box::new(Choice { session, action: None })));
            }
            menu.open(session)?;
        }
        KeyCode::Esc if menu.only_chooses_session() => return Ok(Outcome::Leave),
        KeyCode::Esc | KeyCode::Left | KeyCode::Tab if !menu.only_chooses_session() => {
            menu.page = Page::Checkpoints
        }
        _ => {}
    }
    Ok(Outcome::Stay)
}
