//! Draws the menu.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::widgets::{ListItem, ListState, Paragraph};

use super::menu::{ACTIONS, Action, Menu, Page, Preview, Row};
use super::widgets::{inner_width, list};
use crate::history::log::Overview;
use crate::render::preview::{self, Line};
use crate::render::text::{self, BOLD, CYAN, DIM, PLAIN, RED, YELLOW, count, name, one_line};
use crate::render::{diff, layout, turn};
use crate::rewind::Restore;

/// How many lines of a prompt, paths of each kind and lines of diff the preview shows.
const PROMPT_LINES: usize = 4;
const LISTED_PATHS: usize = 200;
const DIFF_LINES: usize = 300;

/// Below this many columns, the preview goes under the list.
const SIDE_BY_SIDE: u16 = 72;

pub fn menu(frame: &mut Frame, menu: &mut Menu) {
    if let Some(chooser) = &mut menu.chooser {
        return chooser.draw(frame, menu.painter);
    }
    let keys: &[(&str, &str)] = match menu.page {
        Page::Checkpoints => &[
            ("enter", "choose"),
            ("type", "filter"),
            ("→", "steps"),
            ("^A", "abandoned"),
            ("tab", "sessions"),
            ("esc", "leave"),
        ],
        Page::Actions if menu.action().changes_files() => &[
            ("enter", "confirm next"),
            ("→", "choose files and hunks"),
            ("shift ↑↓", "scroll"),
            ("esc", "back"),
        ],
        Page::Actions => &[("↑↓", "move"), ("enter", "choose"), ("shift ↑↓", "scroll"), ("esc", "back")],
        Page::Turn => &[("↑↓", "scroll"), ("←→", "earlier and later turns"), ("esc", "back")],
        Page::Sessions => &[("↑↓", "move"), ("enter", "choose"), ("esc", "back")],
    };
    let body = menu.painter.frame(frame, &menu.session, keys);
    match menu.page {
        Page::Sessions => return sessions(frame, menu, body),
        Page::Turn => return turn_page(frame, menu, body),
        Page::Checkpoints | Page::Actions => {}
    }
    let [left, right] = if body.width >= SIDE_BY_SIDE {
        Layout::horizontal([Constraint::Length((body.width * 2 / 5).clamp(37, 60)), Constraint::Fill(1)])
            .areas(body)
    } else {
        Layout::vertical([Constraint::Percentage(50), Constraint::Fill(1)]).areas(body)
    };
    if menu.page == Page::Actions {
        actions(frame, menu, left)
    } else {
        checkpoints(frame, menu, left)
    }
    preview(frame, menu, right);
}

fn checkpoints(frame: &mut Frame, menu: &mut Menu, area: Rect) {
    let title = match menu.filter.as_str() {
        "" if menu.abandoned => "All checkpoints".into(),
        "" => "Go back to before…".into(),
        filter => format!("Filter: {}", name(filter)),
    };
    let block = menu.painter.panel(&title);
    let inner = block.inner(area);
    if menu.rows.is_empty() {
        let words = if menu.filter.is_empty() { "No checkpoint yet." } else { "No prompt matches." };
        frame.render_widget(Paragraph::new(words).block(block), area);
        return;
    }
    // Only the rows that fit are built, however many there are.
    let selected = menu.list.selected().unwrap_or(0);
    let room = usize::from(inner.height);
    let first = first_visible_row(menu, selected, room);
    menu.visible = first..menu.rows.len().min(first + room);
    let digits = menu.entries.last().map_or(1, |entry| entry.checkpoint.number.to_string().len());
    let width = usize::from(inner.width).saturating_sub(digits + 3);
    let items = menu.rows[menu.visible.clone()].iter().map(|row| item(menu, *row, digits, width));
    let mut state = ListState::default().with_selected(Some(selected - first));
    frame.render_stateful_widget(list(items).block(block), area, &mut state);
}

/// Scrolls as little as keeps the selected row within `room` lines, and leaves no gap at the end.
fn first_visible_row(menu: &Menu, selected: usize, room: usize) -> usize {
    let height = |rows: &[Row]| rows.iter().map(|row| if row.step.is_some() { 1 } else { 2 }).sum::<usize>();
    let mut first = menu.visible.start.clamp(selected.saturating_sub(room), selected);
    while first < selected && height(&menu.rows[first..=selected]) > room {
        first += 1;
    }
    while first > 0 && menu.rows.len() - first < room && height(&menu.rows[first - 1..]) <= room {
        first -= 1;
    }
    first
}

fn item(menu: &Menu, row: Row, digits: usize, width: usize) -> ListItem<'static> {
    let entry = &menu.entries[row.entry];
    if let Some(step) = menu.step(row) {
        let number = format!("{} ", menu.point(row));
        let call = one_line(&format!("{} {}", step.name, step.summary), width.saturating_sub(number.len()));
        let style = if step.failed == Some(true) { RED } else { PLAIN };
        return ListItem::new(menu.painter.line([(CYAN, format!("{:digits$} {number}", "")), (style, call)]));
    }
    let style = if entry.is_abandoned() { DIM } else { PLAIN };
    let title = menu.painter.line([
        (CYAN, format!("{:digits$} ", entry.checkpoint.number)),
        (style, one_line(&entry.title(), width)),
    ]);
    let mut summary = turn::summary(entry);
    if summary.is_empty() && entry.files.is_some() && entry.text.is_some() {
        summary.push((DIM, "no changes".into()));
    }
    let age = (DIM, format!("{:digits$} {}  ", "", text::ago(entry.checkpoint.created_at, menu.now())));
    ListItem::new(vec![title, menu.painter.line([age].into_iter().chain(summary))])
}

fn actions(frame: &mut Frame, menu: &mut Menu, area: Rect) {
    let title = menu.selected().map_or_default(|row| format!("Checkpoint {}", menu.point(row)));
    let items = ACTIONS.iter().zip(1..).map(|((_, label), number)| {
        ListItem::new(menu.painter.line([(DIM, format!("{number} ")), (PLAIN, (*label).into())]))
    });
    frame.render_stateful_widget(list(items).block(menu.painter.panel(&title)), area, &mut menu.actions);
}

fn sessions(frame: &mut Frame, menu: &mut Menu, area: Rect) {
    let items = menu.sessions.iter().map(|Overview { session, prompts, first_prompt, .. }| {
        let first = first_prompt.as_deref().unwrap_or_default();
        let active =
            if session.is_open() { "open".into() } else { text::ago(session.last_active_at, menu.now()) };
        let fork = session.parent.as_ref().map_or_default(|parent| format!(" · fork of {}", name(parent)));
        let about =
            format!("  {} · {} · {active}{fork}", name(&session.agent), count(*prompts as usize, "prompt"));
        ListItem::new(vec![
            menu.painter.line([(CYAN, name(session.label())), (DIM, about)]),
            menu.painter.line([(PLAIN, one_line(first, usize::from(area.width).saturating_sub(6)))]),
        ])
    });
    frame.render_stateful_widget(
        list(items).block(menu.painter.panel("Choose a session")),
        area,
        &mut menu.session_list,
    );
}

fn turn_page(frame: &mut Frame, menu: &mut Menu, area: Rect) {
    let painter = menu.painter;
    let width = inner_width(area);
    menu.page_height = usize::from(area.height).saturating_sub(2);
    match &mut menu.turn {
        None => frame.render_widget(painter.panel("Turn"), area),
        Some(Err(error)) => {
            painter.scrolled(frame, area, "Turn", &wrapped(YELLOW, &name(error), width), &mut 0)
        }
        Some(Ok(page)) => {
            let title = page.title.clone();
            painter.scrolled(frame, area, &title, page.lines(width), &mut menu.scroll);
        }
    }
}

fn preview(frame: &mut Frame, menu: &mut Menu, area: Rect) {
    let action = menu.previewed_action();
    if action == Action::Show {
        return turn_page(frame, menu, area);
    }
    let width = inner_width(area);
    let Some(row) = menu.selected() else { return frame.render_widget(menu.painter.panel("Preview"), area) };
    let title = match menu.step(row) {
        Some(step) => format!("{} {}", step.name, step.summary).into(),
        None => menu.entries[row.entry].title(),
    };
    let mut lines: Vec<Line> = Vec::new();
    for text in start_of(&title, width.saturating_sub(2)) {
        lines.push(vec![(DIM, "> ".into()), (PLAIN, text)]);
    }
    lines.push(Vec::new());
    match explanation(action) {
        Some(words) => lines.extend(wrapped(PLAIN, words, width)),
        None => lines.extend(restoring(menu, width)),
    }
    menu.painter.scrolled(frame, area, "Preview", &lines, &mut menu.scroll);
}

fn wrapped(style: anstyle::Style, words: &str, width: usize) -> Vec<Line> {
    layout::paragraphs(words, width).into_iter().map(|row| vec![(style, row)]).collect()
}

/// What an action does, unless a plan or a turn shows that better.
fn explanation(action: Action) -> Option<&'static str> {
    let words = match action {
        Action::Restore(Restore::Conversation) => {
            "The conversation goes back to just before this, and the prompt is offered again. Files stay as they are."
        }
        Action::Restore(_) | Action::Revert | Action::Show => return None,
        Action::SummarizeFrom => {
            "This prompt and all after it give way to a summary. Files stay, and undo brings the messages back."
        }
        Action::SummarizeUpTo => {
            "All before this prompt gives way to a summary. Files stay, and undo brings the messages back."
        }
        Action::Fork => {
            "A copy of the session starts just before this. The original and the files stay as they are."
        }
        Action::NeverMind => "Leave, and change nothing.",
    };
    Some(words)
}

/// What a restore or a revert would do to files.
fn restoring(menu: &Menu, width: usize) -> Vec<Line> {
    let Preview { plan, subjects } = match &menu.preview {
        None => return vec![vec![(DIM, "Comparing…".into())]],
        Some(Err(error)) => return wrapped(YELLOW, &name(error), width),
        Some(Ok(preview)) => preview,
    };
    let mut lines = Vec::new();
    for warning in plan.dangers.iter().chain(&plan.warnings) {
        lines.extend(wrapped(YELLOW, &name(warning), width));
    }
    if plan.files.writes_nothing() {
        lines.push(vec![(DIM, "No file would change.".into())]);
    }
    let options = preview::Options { limit: Some(LISTED_PATHS), dir: &menu.dir, adapt: &str::to_owned };
    // Sentences wrap. A path's line is cut, so that the list stays a list.
    for line in preview::files(plan, &options) {
        match &line[..] {
            [(style, words)] => lines.extend(wrapped(*style, words, width)),
            [indent, (style, reason)] => {
                for row in layout::paragraphs(reason, width.saturating_sub(indent.1.len())) {
                    lines.push(vec![indent.clone(), (*style, row)]);
                }
            }
            _ => lines.push(layout::cut(line, width)),
        }
    }
    let end = lines.len() + DIFF_LINES;
    for subject in subjects {
        if lines.len() >= end {
            break;
        }
        lines.push(Vec::new());
        lines.push(layout::cut(vec![subject.mark(), (BOLD, subject.name())], width));
        lines.extend(diff::fitted(subject.diff(width, DIFF_LINES), width));
    }
    lines
}

/// The first few lines of a prompt, wrapped to `width` columns.
fn start_of(prompt: &str, width: usize) -> Vec<String> {
    let mut lines = layout::paragraphs(&prompt[..prompt.floor_char_boundary(4096)], width);
    if lines.len() > PROMPT_LINES {
        lines.truncate(PROMPT_LINES);
        lines[PROMPT_LINES - 1] = text::cut(&format!("{} …", lines[PROMPT_LINES - 1]), width);
    }
    lines
}
