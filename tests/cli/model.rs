//! Plays random sequences against a plain model that shares no logic with ckpt.
//!
//! `CKPT_TEST_SEQUENCES` sets how many, and `CKPT_TEST_SEED` the seed of the first.

mod disk;
mod oracle;
mod places;
mod spelling;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ckpt::{
    Call, Caller, Ckpt, Event, ForkOptions, Kept, Locations, OnConflict, Point, Request, Restore, Running,
    Session, Way, Writes,
};

use self::disk::Disk;
use self::oracle::{Act, Case};
use crate::support::{Node, Project, Tree, run};

const STEPS: usize = 24;
const SEQUENCES: u64 = 40;
const SETTINGS: [(&str, u64); 2] = [("CKPT_TEST_SEED", 0), ("CKPT_TEST_SEQUENCES", SEQUENCES)];

/// How often each must happen in every `SEQUENCES` sequences: about half of what is usual.
const FLOORS: [(&str, u64); 7] = [
    ("rewinds", 50),
    ("exact rewinds", 18),
    ("reverts", 18),
    ("undos", 55),
    ("redos", 6),
    ("exact inverses", 40),
    ("ways back that wrote files", 140),
];

/// Who led to a tree. With no session it was the user.
#[derive(Clone, Default)]
struct Author {
    /// Those who own it: a session, and its forks.
    sessions: BTreeSet<usize>,

    unsure: bool,
}

/// A checkpoint, or the moment before a step.
#[derive(Clone)]
struct Moment {
    number: u32,
    step: Option<u32>,
    /// An index into the history.
    at: usize,
    is_prompt: bool,
    is_saved: bool,
    /// What the rewind that followed took off the disk.
    displaced: Vec<PathBuf>,
}

struct Player {
    key: String,
    moments: Vec<Moment>,
}

struct Game {
    project: Project,
    ckpt: Ckpt,
    disk: Disk,
    /// Each tree that the folder has held.
    history: Vec<(Author, Tree)>,
    players: BTreeMap<usize, Player>,
    /// Indexes into the history, each with the session that went back.
    undoable: Vec<(usize, usize)>,
    redoable: Vec<(usize, usize)>,
    forgotten: BTreeSet<PathBuf>,
    /// The sessions that were forgotten or have expired.
    removed: BTreeSet<usize>,
    may_ignore: bool,
    story: Vec<String>,
    tally: BTreeMap<&'static str, u64>,
}

impl Drop for Game {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.story.join("\n"));
        }
    }
}

impl Moment {
    fn new(number: u32, at: usize) -> Self {
        Self { number, step: None, at, is_prompt: false, is_saved: false, displaced: Vec::new() }
    }

    fn point(&self) -> Point {
        Point::Number(self.number, self.step)
    }
}

fn describe(node: Option<&Node>) -> String {
    match node {
        Some(Node::File(mode, bytes)) if disk::lines(node).is_empty() => {
            format!("{mode:o} {}", bytes.escape_ascii())
        }
        Some(Node::File(mode, _)) => format!("{mode:o} {}", disk::lines(node).concat().replace("line", "")),
        other => format!("{other:?}"),
    }
}

fn named(list: &[Kept]) -> Vec<&Path> {
    list.iter().map(Kept::path).collect()
}

impl Game {
    fn new(seed: u64, folding_volume: Option<&Path>) -> Self {
        let mut project = Project::new();
        if let Some(volume) = folding_volume {
            project = project.at(volume.join(format!("{seed}/project")));
        }
        let mut game = Self {
            ckpt: Ckpt::open_at(Locations::in_folder(project.store())).unwrap(),
            disk: Disk::new(project.dir.clone(), seed),
            project,
            history: vec![Default::default()],
            players: (0..2)
                .map(|who| (who, Player { key: format!("s{who}"), moments: Vec::new() }))
                .collect(),
            undoable: Vec::new(),
            redoable: Vec::new(),
            forgotten: BTreeSet::new(),
            removed: BTreeSet::new(),
            may_ignore: seed % 2 == 1,
            story: vec![format!("CKPT_TEST_SEED={seed} CKPT_TEST_SEQUENCES=1 replays this:")],
            tally: BTreeMap::new(),
        };
        // Without a `.gitignore`, which the model matches in one spelling only.
        game.disk.respells = folding_volume.is_some() && !game.may_ignore;
        ["a", "b", "c", "d/x", "d/e/c"].into_iter().for_each(|name| game.disk.edit(name));
        game.note("the start".into(), Author::default());
        (0..2).for_each(|who| game.turn(who));
        game
    }

    fn now(&self) -> usize {
        self.history.len() - 1
    }

    fn note(&mut self, what: String, author: Author) {
        let (old, new) = (&self.history[self.now()].1, self.project.tree());
        self.story.push(what);
        for path in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            if old.get(path) != new.get(path) {
                self.story.push(format!(
                    "    {path:?}: {} -> {}",
                    describe(old.get(path)),
                    describe(new.get(path))
                ));
            }
        }
        self.history.push((author, new));
    }

    fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    fn one_in(&mut self, n: u8) -> bool {
        self.disk.random.u8(..n) == 0
    }

    fn session(&self, who: usize) -> Session {
        self.ckpt.session(&self.project.dir, &self.players[&who].key).unwrap()
    }

    fn moments(&mut self, who: usize) -> &mut Vec<Moment> {
        &mut self.players.get_mut(&who).unwrap().moments
    }

    fn any_moment(&mut self, who: usize, fits: impl Fn(&Moment) -> bool) -> Option<Moment> {
        let fitting: Vec<&Moment> = self.players[&who].moments.iter().filter(|moment| fits(moment)).collect();
        self.disk.random.choice(fitting).cloned()
    }

    fn send(&self, who: usize, event: Event) -> Option<u32> {
        let recorded =
            self.ckpt.record(&Caller::harness(&self.players[&who].key, &self.project.dir), event).unwrap();
        assert!(recorded.unprotected.is_none(), "{:?}", recorded.unprotected);
        recorded.checkpoint
    }

    fn play_one(&mut self) {
        let who = self.disk.random.choice(self.players.keys().copied().collect::<Vec<_>>()).unwrap();
        match self.disk.random.u8(..40) {
            0..12 => self.turn(who),
            12..20 => self.by_hand(),
            20..28 => self.rewind(who),
            28..31 => self.revert(who),
            31..35 => self.reverse(Way::Undo),
            35..37 => self.reverse(Way::Redo),
            37 => self.save(who),
            38 => self.fork(who),
            _ => self.keep_house(who),
        }
    }

    fn by_hand(&mut self) {
        self.disk.change_anything(self.may_ignore);
        self.note("by hand".into(), Author::default());
    }

    fn turn(&mut self, who: usize) {
        let number = self.send(who, Event::Prompt("go on".into())).unwrap();
        let moment = Moment { is_prompt: true, ..Moment::new(number, self.now()) };
        self.moments(who).push(moment.clone());
        for step in 1..=self.disk.random.u32(1..=3) {
            let (key, at) = (format!("{number}.{step}"), self.now());
            let path = self.one_in(3).then(|| self.disk.any_path());
            let writes = path.map_or(Writes::Anything, |path| Writes::Paths(vec![path.into()]));
            self.send(who, Event::ToolStart(Call::new(&key, "tool", "", writes)));
            self.moments(who).push(Moment { step: Some(step), at, ..moment.clone() });
            match path {
                Some(path) => self.disk.edit(path),
                None => (0..2).for_each(|_| self.disk.change_anything(self.may_ignore)),
            }
            let unsure = self.one_in(20);
            let author = Author { sessions: [who].into(), unsure };
            self.note(format!("session {who}, step {key}, naming {path:?}, unsure: {unsure}"), author);
            if unsure {
                self.send(who, Event::End);
                return;
            }
            self.send(who, Event::ToolEnd { key, failed: false });
        }
        self.send(who, Event::TurnEnd(Running::default()));
    }

    fn save(&mut self, who: usize) {
        let number = self.ckpt.save(&self.session(who), None).unwrap().number;
        self.story.push(format!("session {who} saves {number}"));
        let moment = Moment { is_saved: true, ..Moment::new(number, self.now()) };
        self.moments(who).push(moment);
    }

    fn fork(&mut self, who: usize) {
        let at = self.any_moment(who, |_| true).filter(|_| self.one_in(2));
        let options = ForkOptions { at: at.as_ref().map(Moment::point), ..Default::default() };
        let key = self.ckpt.fork(&self.session(who), &options).unwrap().id;
        let fork = 2 + self.story.len();
        self.story.push(format!("session {who} forks as {fork}, at {:?}", options.at));
        let is_copied = |moment: &Moment| {
            at.as_ref().is_none_or(|at| (moment.number, moment.step) < (at.number, at.step))
        };
        let moments = self.players[&who].moments.iter().filter(|moment| is_copied(moment)).cloned();
        let mut moments: Vec<Moment> = moments.collect();
        // The turn that a fork starts at is not all its own, so the model does not revert it.
        moments.extend(at.iter().filter(|at| at.step.is_none()).cloned());
        for moment in &mut moments {
            moment.is_prompt &= at.as_ref().is_none_or(|at| at.number != moment.number);
        }
        for (author, _) in &mut self.history {
            author.sessions.extend(author.sessions.contains(&who).then_some(fork));
        }
        self.players.insert(fork, Player { key: key.into(), moments });
        self.count("forks");
    }

    fn request(&mut self, way: Way) -> Request {
        let mut request = Request::new(&self.project.dir, way);
        let choices = [OnConflict::Stop, OnConflict::Keep, OnConflict::Keep, OnConflict::Overwrite];
        request.on_conflict = self.disk.random.choice(choices).unwrap();
        request
    }

    fn rewind(&mut self, who: usize) {
        let Some(moment) = self.any_moment(who, |_| true) else { return };
        let mut request = self.request(Way::Rewind {
            session: self.session(who),
            to: moment.point(),
            restore: Restore::Both,
        });
        (request.exact, request.unsure) = (self.one_in(4), self.one_in(3));
        // Cleanup may join the user's edits with a removed session's, and then they stay.
        request.exact |= moment.is_saved && !self.removed.is_empty();
        self.story.push(format!(
            "session {who} rewinds to {}, exact: {}, unsure: {}",
            moment.point(),
            request.exact,
            request.unsure
        ));
        let takes = |_, author: &Author| {
            let is_own =
                author.sessions.contains(&who) && (!author.unsure || request.unsure || moment.is_saved);
            request.exact || is_own || moment.is_saved && author.sessions.is_empty()
        };
        if self.go_back(who, &request, moment.at, takes) {
            self.count(if request.exact { "exact rewinds" } else { "rewinds" });
            self.went_back(who);
        }
    }

    fn revert(&mut self, who: usize) {
        let Some(moment) = self.any_moment(who, |moment| moment.is_prompt) else { return };
        let request = self.request(Way::Revert { session: self.session(who), turns: vec![moment.point()] });
        self.story.push(format!("session {who} reverts {}", moment.point()));
        let is_step =
            |other: &&Moment| other.number == moment.number && moment.step.or(other.step) == other.step;
        let steps = self.players[&who].moments.iter().filter(|other| other.step.is_some()).filter(is_step);
        let acts: Vec<usize> = steps.map(|step| step.at + 1).collect();
        if self.go_back(who, &request, moment.at, |index, author| acts.contains(&index) && !author.unsure) {
            self.count("reverts");
            self.went_back(who);
        }
    }

    fn went_back(&mut self, who: usize) {
        self.undoable.push((self.now(), who));
        self.redoable.clear();
        if self.one_in(3) {
            self.reverse(Way::Undo);
        }
    }

    fn reverse(&mut self, way: Way) {
        let is_undo = matches!(way, Way::Undo);
        let request = self.request(way);
        self.story.push(format!("{:?}", request.way));
        let Some(&(act, who)) = if is_undo { &self.undoable } else { &self.redoable }.last() else {
            // A removed session takes its rewinds along, which can leave an older undo on top.
            if is_undo || self.removed.is_empty() {
                assert!(self.ckpt.rewind(&request).unwrap_err().to_string().starts_with("there is no"));
            }
            return;
        };
        let follows_at_once = act == self.now() && self.forgotten.is_empty();
        let went = self.go_back(who, &request, act - 1, |index, _| index == act);
        if follows_at_once {
            assert!(went && self.history[self.now()].1 == self.history[act - 1].1, "this is not the inverse");
            self.count("exact inverses");
        }
        if went {
            let stacks = [&mut self.undoable, &mut self.redoable];
            stacks[usize::from(!is_undo)].pop();
            stacks[usize::from(is_undo)].push((self.history.len() - 1, who));
            self.count(if is_undo { "undos" } else { "redos" });
        }
    }

    /// Has ckpt take back the acts after `since` that `takes`, and judges it. Returns whether it went.
    fn go_back(
        &mut self,
        who: usize,
        request: &Request,
        since: usize,
        takes: impl Fn(usize, &Author) -> bool,
    ) -> bool {
        let (now, preview) = (self.now(), self.ckpt.plan(request).unwrap());
        assert!(self.project.tree() == self.history[now].1, "the preview changed files");
        let outcome = self.ckpt.rewind(request);
        let what = format!(
            "  {:?}; conflicts {:?}, kept {:?}",
            request.on_conflict,
            named(&preview.files.conflicts),
            named(&preview.files.kept)
        );
        self.note(what, Author { sessions: [who].into(), unsure: false });
        let tree = |index: usize| &self.history[index].1;
        let act = |index| Act {
            before: tree(index - 1),
            after: tree(index),
            taken: takes(index, &self.history[index].0),
        };
        let case = Case {
            acts: (since + 1..=now).map(act).collect(),
            then: tree(since),
            now: tree(now),
            result: tree(now + 1),
            conflicts: named(&preview.files.conflicts),
            kept: named(&preview.files.kept),
            overwrites: request.on_conflict == OnConflict::Overwrite,
            forgotten: &self.forgotten,
        };
        case.check_conflicts();
        let plan = match outcome {
            Ok(plan) => plan,
            Err(error) => {
                assert!(case.result == case.now, "it failed, and changed files: {error}");
                let is_unsure = self.history[since..].iter().any(|(author, _)| author.unsure)
                    || self.may_ignore
                    || !self.forgotten.is_empty();
                let may_lose = self.may_ignore || !self.forgotten.is_empty();
                let says = |words| error.to_string().contains(words);
                let has_cause = is_unsure && says("unsure")
                    || may_lose && !preview.files.lost.is_empty() && says("cannot be brought back")
                    || !case.conflicts.is_empty() && says("conflict");
                assert!(has_cause, "{error}");
                self.history.pop();
                self.count("refusals");
                return false;
            }
        };
        case.check_result();
        let differs = |path: &&PathBuf| case.now.get(*path) != case.result.get(*path);
        let written: BTreeSet<&Path> =
            case.now.keys().chain(case.result.keys()).filter(differs).map(PathBuf::as_path).collect();
        let shown =
            preview.files.changes.iter().chain(&preview.files.folders).map(|restored| restored.path());
        // A folder that gets its spelling back takes along what stays in it.
        let has_respelling = case.has_respelling();
        if !has_respelling {
            assert_eq!(written, shown.collect(), "the preview was not what was applied");
        }
        let Some(before) = plan.undo else {
            assert!(written.is_empty(), "it changed files, and cannot be undone");
            self.history.pop();
            return false;
        };
        let displaced = case.now.keys().filter(differs).cloned().collect();
        if !written.is_empty() {
            self.count("ways back that wrote files");
            if has_respelling {
                self.count("ways back across spellings");
            }
        }
        self.moments(who).push(Moment { displaced, ..Moment::new(before, now) });
        true
    }
}

#[test]
fn random_sequences_lose_nothing() {
    play("model::random_sequences_lose_nothing", None);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root and mfusepy"]
fn random_sequences_lose_nothing_where_case_is_ignored() {
    let name = "model::random_sequences_lose_nothing_where_case_is_ignored";
    if let Some(volume) = std::env::var_os(INSIDE) {
        return play(name, Some(volume.as_ref()));
    }
    let project = Project::new();
    let _mount = crate::files::volumes::Mount::folding(&project, "../volume");
    play(name, Some(&project.beside("volume")));
}

/// Set once a test has started again. It holds the volume, if there is one.
const INSIDE: &str = "CKPT_TEST_WIPED";

/// The library reads git's settings from the environment, so the test starts again without it.
fn start_again(test: &str, folding_volume: Option<&Path>, settings: [u64; 2]) {
    let project = Project::new();
    let mut again = project.program(std::env::current_exe().unwrap());
    again.args(["--exact", test, "--include-ignored", "--nocapture"]);
    again.env(INSIDE, folding_volume.unwrap_or("1".as_ref()));
    again.env("GIT_CONFIG_NOSYSTEM", "1").env("TMPDIR", std::env::temp_dir());
    again.envs(SETTINGS.iter().zip(settings).map(|((name, _), value)| (name, value.to_string())));
    print!("{}", run(&mut again, "").ok().says("sequences passed").stdout);
}

fn play(test: &str, folding_volume: Option<&Path>) {
    let [first, count] =
        SETTINGS.map(|(name, default)| std::env::var(name).map_or(default, |set| set.parse().unwrap()));
    if std::env::var_os(INSIDE).is_none() {
        // A sequence often waits, so a long run has more processes than cores.
        let cores = std::thread::available_parallelism().unwrap().get() as u64;
        let share = count.div_ceil(2 * cores).max(SEQUENCES);
        return std::thread::scope(|scope| {
            for start in (0..count).step_by(share as usize) {
                scope.spawn(move || {
                    start_again(test, folding_volume, [first + start, share.min(count - start)])
                });
            }
        });
    }
    let mut tally = BTreeMap::<&str, u64>::new();
    for seed in first..first + count {
        let mut game = Game::new(seed, folding_volume);
        (0..STEPS).for_each(|_| game.play_one());
        game.restore_every_checkpoint();
        game.tally.iter().for_each(|(what, count)| *tally.entry(what).or_default() += count);
    }
    // The oracle has little to judge if every way back is refused or idle. A short replay has no floor.
    for (what, floor) in FLOORS {
        let seen = tally.get(what).copied().unwrap_or(0);
        assert!(seen >= floor * (count / SEQUENCES), "too few {what}: {tally:?}");
    }
    let across_spellings = tally.get("ways back across spellings").copied().unwrap_or(0);
    assert!(folding_volume.is_none() || across_spellings >= 50 * (count / SEQUENCES), "{tally:?}");
    println!("{count} sequences passed: {tally:?}");
}
