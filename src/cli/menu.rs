//! Opens the menus, and carries out what was chosen in them.

use super::args::Consent;
use super::resume::Resume;
use super::summarize::Summarize;
use super::{Context, fork, log, rewind};
use crate::error::{Error, Result};
use crate::locate::Intent;
use crate::model::{Session, Target};
use crate::rewind::fork::ForkOptions;
use crate::rewind::{Request, Way};
use crate::tui::{self, Action, Choice, Menu};

/// Two sessions that were active this close together are both likely to be meant.
const CLOSE_IN_TIME: std::time::Duration = std::time::Duration::from_secs(60 * 60);

/// `ckpt rewind` with no checkpoint. `request` adds the command's options to a way back.
pub fn rewind(
    cx: &mut Context,
    request: impl Fn(Way) -> Request + Clone + 'static,
    consent: Consent,
) -> Result<()> {
    let session = cx.session(None, Intent::Look)?;
    if !cx.has_terminal() {
        log::Log::default().print(cx, &session)?;
        if cx.typed_in.is_some() {
            return Ok(());
        }
        return Err(Error::new("nothing was changed, because the menu needs a terminal")
            .with_hint("`ckpt rewind N --yes` goes back to just before prompt N; add --code or --conversation for only one of them"));
    }
    let (ckpt, previewed) = (cx.ckpt()?, request.clone());
    let requests = Box::new(move |session: &Session, to, restore| {
        previewed(Way::Rewind { session: session.clone(), to, restore })
    });
    let menu = Menu::for_rewind(ckpt.clone(), cx.dir.clone(), session, requests, cx.has_colour())?;
    let Some(Choice { session, action: Some((action, point)) }) = tui::run(menu)? else { return Ok(()) };
    // A slip of the finger in the menu must not be a yes.
    let consent = Consent { yes: false, ..consent };
    let target = Some(Target { session: None, point: point.clone() });
    let moved = match action {
        Action::Restore(restore) => {
            let plan = rewind::go(
                cx,
                request(Way::Rewind { session: session.clone(), to: point, restore }),
                consent,
            )?;
            plan.head.and(plan.undo).map(|_| session)
        }
        Action::SummarizeFrom | Action::SummarizeUpTo => {
            let (from, up_to) = if action == Action::SummarizeFrom { (target, None) } else { (None, target) };
            Summarize { from, up_to, consent, ..Summarize::default() }.summarize(cx, &session)?;
            Some(session)
        }
        Action::Fork if !consent.dry_run => {
            Some(fork::fork(cx, &session, &ForkOptions { at: Some(point), ..ForkOptions::default() })?)
        }
        Action::Fork | Action::NeverMind => None,
    };
    let Some(session) = moved.filter(|_| !consent.dry_run) else { return Ok(()) };
    match ckpt.resumer().agent_of(&session)? {
        Some(agent) if cx.ask(&format!("Resume it in {} now?", agent.title()), !session.is_open())? => {
            Resume::default().resume(cx, session)
        }
        _ => Ok(()),
    }
}

/// Returns the session to resume, asking where several are likely. `None` if the user left.
pub fn session_to_resume(cx: &mut Context, name: Option<&str>) -> Result<Option<Session>> {
    if !cx.has_terminal() || cx.named_session(name)?.is_some() {
        return cx.session(name, Intent::Change).map(Some);
    }
    let (ckpt, latest) = (cx.ckpt()?, cx.session(None, Intent::Look)?);
    let mut likely = ckpt.sessions(&cx.dir)?;
    likely.retain(|session| {
        session.trashed_at.is_none()
            && (session.is_open() || session.last_active_at.plus(CLOSE_IN_TIME) > Some(latest.last_active_at))
    });
    // A conversation that was just rewound or forked has no transcript yet, and is what is meant.
    let is_waiting = latest.transcript.is_none() && ckpt.resumer().agent_of(&latest)?.is_some();
    if likely.len() < 2 || is_waiting {
        return Ok(Some(latest));
    }
    Ok(tui::run(Menu::for_session(ckpt, cx.dir.clone(), latest, cx.has_colour())?)?
        .map(|choice| choice.session))
}
