//! Draws the menu. Stored text reaches the screen only through `render::text`.

use anstyle::{AnsiColor, Effects};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{
    Block, BorderType, HighlightSpacing, List, ListItem, ListState, Padding, Paragraph, Wrap,
};
use unicode_width::UnicodeWidthStr;

use super::menu::{ACTIONS, Action, Menu, Page, Row};
use crate::history::log::Overview;
use crate::render::text::{self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, YELLOW, count, name, one_line, safe};
use crate::render::{preview, turn};
use crate::rewind::Restore;

/// How many lines of a prompt, and how many paths of each kind, the preview shows.
const PROMPT_LINES: usize = 4;
const LISTED_PATHS: usize = 200;

/// Below this many columns, the preview goes under the list.
const SIDE_BY_SIDE: u16 = 72;

pub fn menu(frame: &mut Frame, menu: &mut Menu) {
    let [head, body, foot] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)])
            .areas(frame.area());
    let about = format!(
        "  {} · {} · {}",
        name(menu.session.label()),
        name(&menu.session.agent),
        text::folder(&menu.session.workspace.path)
    );
    frame.render_widget(line(menu, [(BOLD, " ckpt".into()), (DIM, about)]), head);
    let keys: &[(&str, &str)] = match menu.page {
        Page::Checkpoints => &[
            ("enter", "choose"),
            ("type", "filter"),
            ("→", "steps"),
            ("^A", "abandoned"),
            ("tab", "sessions"),
            ("esc", "leave"),
        ],
        Page::Actions => {
            &[("↑↓", "move"), ("enter", "choose, and confirm next"), ("shift ↑↓", "scroll"), ("esc", "back")]
        }
        Page::Sessions => &[("↑↓", "move"), ("enter", "choose"), ("esc", "back")],
    };
    let mut help = Vec::new();
    for (key, effect) in keys {
        help.push((CYAN, format!(" {key} ")));
        help.push((DIM, format!("{effect} ")));
    }
    frame.render_widget(line(menu, help), foot);
    if menu.page == Page::Sessions {
        return sessions(frame, menu, body);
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
    let block = panel(menu, title);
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
        return ListItem::new(line(menu, [(CYAN, format!("{:digits$} {number}", "")), (style, call)]));
    }
    let style = if entry.is_abandoned() { DIM } else { PLAIN };
    let title = line(
        menu,
        [(CYAN, format!("{:digits$} ", entry.checkpoint.number)), (style, one_line(&entry.title(), width))],
    );
    let mut summary = turn::summary(entry);
    if summary.is_empty() && entry.files.is_some() && entry.text.is_some() {
        summary.push((DIM, "no changes".into()));
    }
    let age = (DIM, format!("{:digits$} {}  ", "", text::ago(entry.checkpoint.created_at, menu.now())));
    ListItem::new(vec![title, line(menu, [age].into_iter().chain(summary))])
}

fn actions(frame: &mut Frame, menu: &mut Menu, area: Rect) {
    let title = menu.selected().map(|row| format!("Checkpoint {}", menu.point(row))).unwrap_or_default();
    let items = ACTIONS.iter().zip(1..).map(|((_, label), number)| {
        ListItem::new(line(menu, [(DIM, format!("{number} ")), (PLAIN, (*label).into())]))
    });
    frame.render_stateful_widget(list(items).block(panel(menu, title)), area, &mut menu.actions);
}

fn sessions(frame: &mut Frame, menu: &mut Menu, area: Rect) {
    let items = menu.sessions.iter().map(|Overview { session, prompts, first_prompt }| {
        let first = first_prompt.as_deref().unwrap_or_default();
        let active =
            if session.is_open() { "open".into() } else { text::ago(session.last_active_at, menu.now()) };
        let fork =
            session.parent.as_ref().map(|parent| format!(" · fork of {}", name(parent))).unwrap_or_default();
        let about =
            format!("  {} · {} · {active}{fork}", name(&session.agent), count(*prompts as usize, "prompt"));
        ListItem::new(vec![
            line(menu, [(CYAN, name(session.label())), (DIM, about)]),
            line(menu, [(PLAIN, one_line(first, usize::from(area.width).saturating_sub(6)))]),
        ])
    });
    frame.render_stateful_widget(
        list(items).block(panel(menu, "Choose a session".into())),
        area,
        &mut menu.session_list,
    );
}

fn preview(frame: &mut Frame, menu: &mut Menu, area: Rect) {
    let block = panel(menu, "Preview".into());
    let width = usize::from(block.inner(area).width);
    let Some(row) = menu.selected() else { return frame.render_widget(block, area) };
    let title = match menu.step(row) {
        Some(step) => format!("{} {}", step.name, step.summary).into(),
        None => menu.entries[row.entry].title(),
    };
    let mut lines: Vec<preview::Line> = Vec::new();
    for text in start_of(&title, width.saturating_sub(2)) {
        lines.push(vec![(DIM, "> ".into()), (PLAIN, text)]);
    }
    lines.push(Vec::new());
    let action = if menu.page == Page::Actions { menu.action() } else { Action::Restore(Restore::Both) };
    match explanation(action) {
        Some(words) => lines.push(vec![(PLAIN, words.into())]),
        None => lines.extend(restoring(menu, width)),
    }
    let paragraph = Paragraph::new(lines.into_iter().map(|spans| line(menu, spans)).collect::<Vec<_>>())
        .wrap(Wrap { trim: false });
    menu.scroll = menu.scroll.min((menu.patch.len() + LISTED_PATHS).try_into().unwrap_or(u16::MAX));
    frame.render_widget(paragraph.scroll((menu.scroll, 0)).block(block), area);
}

/// What an action does, unless it changes files, which a plan shows better.
fn explanation(action: Action) -> Option<&'static str> {
    let words = match action {
        Action::Restore(Restore::Conversation) => {
            "The conversation goes back to just before this, and the prompt is offered again. Files stay as they are."
        }
        Action::Restore(_) => return None,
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

/// What restoring the code would do.
fn restoring(menu: &Menu, width: usize) -> Vec<preview::Line> {
    let plan = match &menu.preview {
        None => return vec![vec![(DIM, "Comparing…".into())]],
        Some(Err(error)) => return vec![vec![(YELLOW, name(error))]],
        Some(Ok(plan)) => plan,
    };
    let mut lines: Vec<preview::Line> =
        plan.dangers.iter().chain(&plan.warnings).map(|warning| vec![(YELLOW, name(warning))]).collect();
    let files = preview::files(plan, Some(LISTED_PATHS));
    if plan.files.changes.is_empty() && plan.files.folders.is_empty() {
        lines.push(vec![(DIM, "No file would change.".into())]);
    }
    // A heading may wrap. A path's line is cut, so that the list stays a list.
    for spans in files {
        let is_heading = spans.len() <= 1;
        lines.push(if is_heading { spans } else { fit(spans, width) });
    }
    for patch_line in &menu.patch {
        let mut text = patch_line.as_str();
        let style = match text.bytes().next() {
            Some(b'+') => GREEN,
            Some(b'-') => RED,
            Some(b' ' | b'@' | b'\\') => DIM,
            // Any other mark is followed by the name of the next file.
            _ => {
                lines.push(Vec::new());
                text = &text[1..];
                BOLD
            }
        };
        lines.push(fit(vec![(style, name(text.replace('\t', "    ")))], width));
    }
    lines
}

/// Cuts a line to `width` columns.
fn fit(mut spans: preview::Line, width: usize) -> preview::Line {
    let mut room = width;
    for (_, span) in &mut spans {
        *span = text::cut(span, room);
        room = room.saturating_sub(span.width());
    }
    spans
}

/// The first few lines of a prompt, wrapped to `width` columns.
fn start_of(prompt: &str, width: usize) -> Vec<String> {
    let start = prompt[..prompt.floor_char_boundary(4096)].replace("\r\n", "\n").replace('\t', " ");
    let start = safe(&start);
    let wrapped = textwrap::wrap(start.trim(), width.max(2));
    let mut lines: Vec<String> = wrapped.iter().take(PROMPT_LINES).map(|line| line.to_string()).collect();
    if wrapped.len() > PROMPT_LINES
        && let Some(last) = lines.last_mut()
    {
        *last = text::cut(&format!("{last} …"), width);
    }
    lines
}

fn panel(menu: &Menu, title: String) -> Block<'static> {
    let title = line(menu, [(BOLD, format!(" {title} "))]).style(Style::new().remove_modifier(Modifier::DIM));
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(Modifier::DIM)
        .title(title)
        .padding(Padding::horizontal(1))
}

fn list<'a>(items: impl IntoIterator<Item = ListItem<'a>>) -> List<'a> {
    List::new(items)
        .highlight_symbol("❯ ")
        .highlight_spacing(HighlightSpacing::Always)
        .highlight_style(Modifier::BOLD)
}

/// Turns the command line's styled text into ratatui's.
fn line(menu: &Menu, spans: impl IntoIterator<Item = (anstyle::Style, String)>) -> Line<'static> {
    let convert = |(from, text): (anstyle::Style, String)| {
        let mut style = Style::new();
        if menu.colour {
            style.fg = from.get_fg_color().map(|colour| match colour {
                anstyle::Color::Ansi(AnsiColor::Red) => Color::Red,
                anstyle::Color::Ansi(AnsiColor::Green) => Color::Green,
                anstyle::Color::Ansi(AnsiColor::Yellow) => Color::Yellow,
                _ => Color::Cyan,
            });
        }
        style.add_modifier.set(Modifier::BOLD, from.get_effects().contains(Effects::BOLD));
        style.add_modifier.set(Modifier::DIM, from.get_effects().contains(Effects::DIMMED));
        Span::styled(text, style)
    };
    spans.into_iter().map(convert).collect()
}
