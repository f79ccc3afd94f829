//! `ckpt sessions` and `relink`.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::Context;
use crate::error::Result;
use crate::history::log::Overview;
use crate::model::{Session, SessionId, Time, Tokens, WorkspaceId, path_to_text};
use crate::render::text::{self, BOLD, CYAN, DIM, count, folder, name, one_line, pad, paint};

/// List the sessions of this workspace and its worktrees, with forks under their parents
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt sessions --all")]
pub struct Sessions {
    /// Those of every workspace
    #[arg(long)]
    all: bool,
    /// Those that have expired and wait for deletion
    #[arg(long)]
    trashed: bool,
}

/// Give this folder the history that it had at another path
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt relink ~/old/place")]
pub struct Relink {
    /// Where the folder was
    old_path: PathBuf,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    session: Session,
    open: bool,
    prompts: u32,
    first_prompt: Option<String>,
    /// What its agent calls it.
    title: Option<String>,
    tokens: Option<Tokens>,
    /// When it goes to the trash or, once there, is deleted.
    expires_at: Option<Time>,
    #[serde(skip)]
    depth: usize,
}

impl Sessions {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let ckpt = cx.ckpt()?;
        let mut all = if self.all {
            ckpt.log().all_sessions()?
        } else {
            ckpt.locator().sessions_in_and_below(&cx.dir)?
        };
        let ids: HashSet<SessionId> = all.iter().map(|session| session.id.clone()).collect();
        let others = all.extract_if(.., |session| session.trashed_at.is_some() != self.trashed).count();
        let (depths, listed): (Vec<usize>, Vec<Session>) = as_tree(all).into_iter().unzip();
        let mut rows = Vec::new();
        for (overview, depth) in ckpt.overviews(listed)?.into_iter().zip(depths) {
            let Overview { session, prompts, first_prompt, tokens } = overview;
            let title = session.title.clone();
            let expires_at = ckpt.expiry().expires_at(&session);
            rows.push(Row {
                open: session.is_open(),
                session,
                prompts,
                first_prompt,
                title,
                tokens,
                expires_at,
                depth,
            });
        }
        if cx.json {
            return cx.print_json(&rows);
        }
        if others > 0 && !self.trashed {
            cx.hint(format!(
                "`ckpt sessions --trashed` lists {} in the trash",
                count(others, "more session")
            ))?;
        }
        if !self.all && !self.trashed {
            hint_at_forks_elsewhere(cx, &ids)?;
        }
        if rows.is_empty() && others > 0 && !self.trashed {
            return cx.note("Every session is in the trash.");
        }
        if rows.is_empty() {
            cx.note(if self.trashed { "The trash is empty." } else { "No session has been recorded here." })?;
            if !self.trashed && !self.all {
                cx.hint("`ckpt status` says whether this folder is protected, and --all lists other folders' sessions")?;
            }
            return Ok(());
        }
        cx.page();
        self.print(cx, &rows)
    }

    fn print(&self, cx: &mut Context, rows: &[Row]) -> Result<()> {
        let width = rows.iter().map(|row| row.label().width()).max().unwrap_or(0);
        let expiry = if self.trashed { "DELETION" } else { "EXPIRES" };
        let agent_width = rows.iter().map(|row| row.session.agent.len()).fold(6, usize::max);
        let has_tokens = rows.iter().any(|row| row.tokens.is_some());
        let tokens_column = |text: &str| if has_tokens { format!("{text:>6}  ") } else { String::new() };
        let heading = format!(
            "{}  {:agent_width$}  PROMPTS  {}ACTIVE  {expiry:10}  ",
            pad("SESSION", width),
            "AGENT",
            tokens_column("TOKENS")
        );
        let room = text::width().saturating_sub(heading.len() + 1).max(20);
        cx.say(paint(DIM, heading + "TITLE OR FIRST PROMPT"))?;
        let (_, here) = cx.ckpt()?.locator().find_workspace(&cx.dir)?;
        let mut current_workspace = if self.all { None } else { here.map(|workspace| workspace.id) };
        for row @ Row { session, .. } in rows {
            if current_workspace != Some(session.workspace.id) {
                current_workspace = Some(session.workspace.id);
                let state = if session.workspace.is_gone() { " (gone)" } else { "" };
                cx.say(paint(BOLD, folder(&session.workspace.path)) + &paint(DIM, state))?;
            }
            let active = if row.open { "open".into() } else { text::age(session.last_active_at, cx.now()) };
            let expires = match row.expires_at {
                Some(time) => time.local_date(),
                None if session.pinned => "pinned".into(),
                None => "never".into(),
            };
            let about =
                one_line(row.title.as_deref().or(row.first_prompt.as_deref()).unwrap_or_default(), room);
            let tokens = row.tokens.map_or_default(|tokens| text::rounded(tokens.total()));
            let tokens = tokens_column(&tokens);
            cx.say(format!(
                "{}  {:agent_width$}  {:7}  {tokens}{active:6}  {expires:10}  {about}",
                paint(CYAN, pad(&row.label(), width)),
                name(&session.agent),
                row.prompts
            ))?;
        }
        if let Some(row) = rows.iter().find(|row| row.session.workspace.is_gone()) {
            let command = cx.adapt(&format!("`ckpt fork-session {} --into DIR`", row.session.id));
            cx.say(paint(
                DIM,
                format!("{} rebuilds a folder that is gone, as its session left it", name(command)),
            ))?;
        }
        Ok(())
    }
}

impl Row {
    /// Its id and name, indented under its parent.
    fn label(&self) -> String {
        let mut label = String::new();
        if self.depth > 0 {
            label += &"  ".repeat(self.depth.min(8) - 1);
            label += "└ ";
        }
        label += self.session.id.as_str();
        if let Some(given) = &self.session.name {
            label += &format!(" {}", one_line(given, 20));
        }
        label
    }
}

fn hint_at_forks_elsewhere(cx: &mut Context, here: &HashSet<SessionId>) -> Result<()> {
    let mut forks = cx.ckpt()?.log().all_sessions()?;
    forks.retain(|fork| {
        let has_parent_here = fork.parent.as_ref().is_some_and(|parent| here.contains(parent));
        has_parent_here && !here.contains(&fork.id) && fork.trashed_at.is_none()
    });
    if !forks.is_empty() {
        cx.hint(format!("`ckpt sessions --all` also lists {} in other folders", count(forks.len(), "fork")))?;
    }
    Ok(())
}

/// Groups sessions by workspace, and puts each fork under its parent, with its depth.
fn as_tree(mut sessions: Vec<Session>) -> Vec<(usize, Session)> {
    let mut order = HashMap::new();
    sessions.sort_by_cached_key(|session| {
        let next = order.len();
        *order.entry(session.workspace.id).or_insert(next)
    });
    let listed: HashSet<(SessionId, WorkspaceId)> =
        sessions.iter().map(|session| (session.id.clone(), session.workspace.id)).collect();
    let mut children: HashMap<Option<SessionId>, Vec<Session>> = HashMap::new();
    for session in sessions.into_iter().rev() {
        let parent =
            session.parent.clone().filter(|parent| listed.contains(&(parent.clone(), session.workspace.id)));
        children.entry(parent).or_default().push(session);
    }
    let mut tree = Vec::new();
    let roots = children.remove(&None).unwrap_or_default();
    let mut stack: Vec<(usize, Session)> = roots.into_iter().map(|root| (0, root)).collect();
    while let Some((depth, session)) = stack.pop() {
        for fork in children.remove(&Some(session.id.clone())).unwrap_or_default() {
            stack.push((depth + 1, fork));
        }
        tree.push((depth, session));
    }
    tree
}

impl Relink {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let ckpt = cx.ckpt()?;
        let (workspace, displaced) = ckpt.registry().relink(&cx.dir, &self.old_path)?;
        let sessions = ckpt.sessions(&cx.dir)?.len();
        if displaced {
            cx.warn("the sessions that were recorded here meanwhile have a timeline of their own, and are now listed under the old path; the same command swaps them back")?;
        }
        if cx.json {
            return cx.print_json(&json!({"workspace": path_to_text(&workspace.path), "sessions": sessions}));
        }
        cx.note(format!("{} now has {}", folder(&workspace.path), count(sessions, "session")))
    }
}
