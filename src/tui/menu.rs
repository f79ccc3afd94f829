//! What the menu shows, and what each key does.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::path::PathBuf;
use std::rc::Rc;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::ListState;

use crate::ckpt::Ckpt;
use crate::error::Result;
use crate::history::log::{LogEntry, Overview};
use crate::model::{Point, Session, Step, Time};
use crate::rewind::plan::Plan;
use crate::rewind::{Request, Restore};

/// What can be done with a checkpoint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Restore(Restore),
    SummarizeFrom,
    SummarizeUpTo,
    Fork,
    NeverMind,
}

pub const ACTIONS: [(Action, &str); 7] = [
    (Action::Restore(Restore::Both), "Restore code and conversation"),
    (Action::Restore(Restore::Conversation), "Restore conversation"),
    (Action::Restore(Restore::Code), "Restore code"),
    (Action::SummarizeFrom, "Summarize from here"),
    (Action::SummarizeUpTo, "Summarize up to here"),
    (Action::Fork, "Fork from here"),
    (Action::NeverMind, "Never mind"),
];

/// What was chosen: a session, and in the rewind menu also what to do where.
pub struct Choice {
    pub session: Session,
    pub action: Option<(Action, Point)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Page {
    Checkpoints,
    Actions,
    Sessions,
}

/// A line of the list: a checkpoint, or one of its turn's steps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Row {
    pub entry: usize,
    pub step: Option<usize>,
}

/// Makes the request that restoring a checkpoint would be.
pub type Requests = Box<dyn Fn(&Session, Point, Restore) -> Request>;

type Flow = ControlFlow<Option<Choice>>;

pub struct Menu {
    ckpt: Rc<Ckpt>,
    dir: PathBuf,
    /// `None` in the menu that only chooses a session.
    requests: Option<Requests>,
    pub colour: bool,
    pub page: Page,
    pub session: Session,
    pub entries: Vec<LogEntry>,
    /// The steps of the turns that are open, by entry.
    pub steps: HashMap<usize, Vec<Step>>,
    pub rows: Vec<Row>,
    pub filter: String,
    pub abandoned: bool,
    pub list: ListState,
    /// The rows that are on the screen.
    pub visible: Range<usize>,
    pub actions: ListState,
    /// Each with its number of prompts and its first prompt.
    pub sessions: Vec<Overview>,
    pub session_list: ListState,
    /// What restoring the selected row would do, or why it cannot be.
    pub preview: Option<Result<Plan>>,
    /// The lines that the plan would change.
    pub patch: Vec<String>,
    pub scroll: u16,
}

impl Menu {
    /// The rewind menu, on `session`.
    pub fn for_rewind(
        ckpt: Rc<Ckpt>,
        dir: PathBuf,
        session: Session,
        requests: Requests,
        colour: bool,
    ) -> Result<Self> {
        let mut menu = Self { requests: Some(requests), ..Self::new(ckpt, dir, session.clone(), colour) };
        menu.open(session).map(|()| menu)
    }

    /// A menu that chooses one of the workspace's sessions, starting on `session`.
    pub fn for_session(ckpt: Rc<Ckpt>, dir: PathBuf, session: Session, colour: bool) -> Result<Self> {
        let mut menu = Self::new(ckpt, dir, session, colour);
        menu.list_sessions().map(|()| menu)
    }

    fn new(ckpt: Rc<Ckpt>, dir: PathBuf, session: Session, colour: bool) -> Self {
        Self {
            ckpt,
            dir,
            requests: None,
            colour,
            page: Page::Checkpoints,
            session,
            entries: Vec::new(),
            steps: HashMap::new(),
            rows: Vec::new(),
            filter: String::new(),
            abandoned: false,
            list: ListState::default(),
            visible: 0..0,
            actions: ListState::default(),
            sessions: Vec::new(),
            session_list: ListState::default(),
            preview: None,
            patch: Vec::new(),
            scroll: 0,
        }
    }

    pub fn now(&self) -> Time {
        self.ckpt.base.now()
    }

    pub fn selected(&self) -> Option<Row> {
        self.rows.get(self.list.selected()?).copied()
    }

    pub fn step(&self, row: Row) -> Option<&Step> {
        self.steps.get(&row.entry)?.get(row.step?)
    }

    pub fn point(&self, row: Row) -> Point {
        Point::Number(self.entries[row.entry].checkpoint.number, self.step(row).map(|step| step.step))
    }

    pub fn action(&self) -> Action {
        ACTIONS[self.actions.selected().unwrap_or(0)].0
    }

    /// Works out one thing that the screen still lacks. Returns false if there was none.
    pub fn fill_in(&mut self) -> Result<bool> {
        if self.page == Page::Sessions {
            return Ok(false);
        }
        if let Some((row, requests)) = self
            .selected()
            .zip(self.requests.as_ref())
            .filter(|_| self.preview.is_none() && self.lacking().is_none())
        {
            let plan = self.ckpt.plan(&requests(&self.session, self.point(row), Restore::Both));
            self.patch =
                plan.as_ref().ok().and_then(|plan| self.ckpt.log().patch_of(plan).ok()).unwrap_or_default();
            self.preview = Some(plan);
            return Ok(true);
        }
        let Some(entries) = self.lacking() else { return Ok(false) };
        entries
            .into_iter()
            .try_for_each(|entry| {
                self.ckpt.log().changed_files(&self.session, &mut self.entries[entry..=entry])
            })
            .map(|()| true)
    }

    /// The entries on the screen whose files have not been counted.
    fn lacking(&self) -> Option<Vec<usize>> {
        let shown = self.rows.get(self.visible.clone())?.iter().filter(|row| row.step.is_none());
        Some(shown.map(|row| row.entry).filter(|entry| self.entries[*entry].files.is_none()).collect())
            .filter(|lacking: &Vec<_>| !lacking.is_empty())
    }

    pub fn press(&mut self, key: KeyEvent) -> Result<Flow> {
        let (control, shift) =
            (key.modifiers.contains(KeyModifiers::CONTROL), key.modifiers.contains(KeyModifiers::SHIFT));
        let page = self.visible.len().max(1) as isize;
        match (self.page, key.code) {
            (_, KeyCode::Char('c' | 'd')) if control => return Ok(Flow::Break(None)),
            (_, KeyCode::Up) if shift => self.scroll = self.scroll.saturating_sub(3),
            (_, KeyCode::Down) if shift => self.scroll = self.scroll.saturating_add(3),
            (_, KeyCode::Up) => self.move_by(-1),
            (_, KeyCode::Down) => self.move_by(1),
            (_, KeyCode::Char('p')) if control => self.move_by(-1),
            (_, KeyCode::Char('n')) if control => self.move_by(1),
            (_, KeyCode::PageUp) => self.move_by(-page),
            (_, KeyCode::PageDown) => self.move_by(page),
            (_, KeyCode::Home) => self.move_by(isize::MIN),
            (_, KeyCode::End) => self.move_by(isize::MAX),

            (Page::Checkpoints, KeyCode::Esc) => return Ok(Flow::Break(None)),
            (Page::Checkpoints, KeyCode::Enter) if self.selected().is_some() => {
                self.page = Page::Actions;
                // Where no files were captured, only the conversation can go back.
                self.actions.select(Some(usize::from(matches!(self.preview, Some(Err(_))))));
            }
            (Page::Checkpoints, KeyCode::Right | KeyCode::Left) => self.unfold(key.code == KeyCode::Right)?,
            (Page::Checkpoints, KeyCode::Tab) => self.list_sessions()?,
            (Page::Checkpoints, KeyCode::Char('a')) if control => self.refresh(|menu| menu.abandoned ^= true),
            (Page::Checkpoints, KeyCode::Char('u')) if control => self.refresh(|menu| menu.filter.clear()),
            (Page::Checkpoints, KeyCode::Backspace) => self.refresh(|menu| _ = menu.filter.pop()),
            (Page::Checkpoints, KeyCode::Char(typed)) if !control => {
                self.refresh(|menu| menu.filter.push(typed))
            }

            (Page::Actions, KeyCode::Char(digit @ '1'..='7')) => {
                self.actions.select(Some(digit as usize - '1' as usize))
            }
            (Page::Actions, KeyCode::Enter) if self.action() == Action::NeverMind => {
                return Ok(Flow::Break(None));
            }
            (Page::Actions, KeyCode::Enter) => {
                let action = self.selected().map(|row| (self.action(), self.point(row)));
                return Ok(Flow::Break(Some(Choice { session: self.session.clone(), action })));
            }

            (Page::Sessions, KeyCode::Enter) => {
                let session = self
                    .session_list
                    .selected()
                    .and_then(|index| self.sessions.get(index))
                    .map_or(&self.session, |chosen| &chosen.session);
                let session = self.ckpt.transcript_reader().caught_up(session)?;
                if self.requests.is_none() {
                    return Ok(Flow::Break(Some(Choice { session, action: None })));
                }
                self.open(session)?;
            }
            (Page::Sessions, KeyCode::Esc) if self.requests.is_none() => return Ok(Flow::Break(None)),
            (_, KeyCode::Esc | KeyCode::Left | KeyCode::Tab) if self.requests.is_some() => {
                self.page = Page::Checkpoints
            }
            _ => {}
        }
        Ok(Flow::Continue(()))
    }

    /// Pasted text is only ever a filter, even if it holds line breaks.
    pub fn paste(&mut self, text: &str) -> Flow {
        if self.page == Page::Checkpoints {
            self.refresh(|menu| {
                menu.filter.extend(text.chars().map(|c| if c.is_control() { ' ' } else { c }))
            });
        }
        Flow::Continue(())
    }

    fn move_by(&mut self, distance: isize) {
        let before = self.selected();
        let (state, length) = match self.page {
            Page::Checkpoints => (&mut self.list, self.rows.len()),
            Page::Actions => (&mut self.actions, ACTIONS.len()),
            Page::Sessions => (&mut self.session_list, self.sessions.len()),
        };
        state.select(
            length
                .checked_sub(1)
                .map(|last| state.selected().unwrap_or(0).saturating_add_signed(distance).min(last)),
        );
        if self.selected() != before {
            (self.preview, self.scroll) = (None, 0);
        }
    }

    fn open(&mut self, session: Session) -> Result<()> {
        self.entries = self.ckpt.log().log(&session)?;
        // A session that was rewound to its start has nothing else to show.
        self.abandoned = self.entries.iter().all(LogEntry::is_abandoned);
        (self.session, self.page, self.preview) = (session, Page::Checkpoints, None);
        (self.rows, self.steps, self.filter, self.list) = Default::default();
        self.refresh(|_| {});
        Ok(())
    }

    fn list_sessions(&mut self) -> Result<()> {
        let live = self
            .ckpt
            .sessions(&self.dir)?
            .into_iter()
            .filter(|session| session.trashed_at.is_none() || session.id == self.session.id);
        self.sessions = self.ckpt.log().overviews(live)?;
        self.session_list.select(Some(
            self.sessions.iter().position(|each| each.session.id == self.session.id).unwrap_or(0),
        ));
        self.page = Page::Sessions;
        Ok(())
    }

    fn unfold(&mut self, open: bool) -> Result<()> {
        let Some(Row { entry, .. }) = self.selected() else { return Ok(()) };
        let steps = self.ckpt.log().steps(&self.session, self.entries[entry].checkpoint.number)?;
        self.refresh(|menu| {
            _ = if open { menu.steps.insert(entry, steps) } else { menu.steps.remove(&entry) }
        });
        Ok(())
    }

    /// Makes a change to what is listed, and keeps the selection if it is still there.
    fn refresh(&mut self, change: impl FnOnce(&mut Self)) {
        let before = self.selected();
        change(self);
        let filter = self.filter.to_lowercase();
        let matches = |entry: &LogEntry| {
            let text = if filter.is_empty() { String::new() } else { entry.title().to_lowercase() };
            filter
                .split_whitespace()
                .all(|word| text.contains(word) || word == entry.checkpoint.number.to_string())
        };
        let listed = self
            .entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| (self.abandoned || !entry.is_abandoned()) && matches(entry));
        let with_steps = |entry| {
            [None]
                .into_iter()
                .chain((0..self.steps.get(&entry).map_or(0, Vec::len)).map(Some))
                .map(move |step| Row { entry, step })
        };
        self.rows = listed.flat_map(|(entry, _)| with_steps(entry)).collect();
        let find = |wanted: Option<Row>| self.rows.iter().position(|row| Some(*row) == wanted);
        self.list.select(
            find(before)
                .or(find(before.map(|row| Row { step: None, ..row })))
                .or(self.rows.len().checked_sub(1)),
        );
        if self.selected() != before {
            (self.preview, self.scroll) = (None, 0);
        }
    }
}
