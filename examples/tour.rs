//! ckpt's main job in a temporary folder, with no agent: record, wreck, rewind, fork and query.
//!
//! It is also how a harness embeds ckpt: it reports what its agent does, and asks for a rewind.

use std::error::Error;
use std::fs;
use std::path::Path;

use ckpt::{
    Call, Caller, Ckpt, Event, ForkOptions, Locations, Place, Point, Request, Restore, Role, Running, Way,
    Writes,
};

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> Outcome {
    let sandbox = tempfile::tempdir()?;
    let [store, project, other] = ["store", "project", "other"].map(|name| sandbox.path().join(name));
    fs::create_dir_all(project.join("docs"))?;
    fs::write(project.join("docs/guide.md"), "A week of writing.\n")?;
    let ckpt = Ckpt::open_at(Locations::in_folder(&store))?;
    let caller = Caller::harness("tour", &project);

    println!("1. Record a turn");
    turn(&ckpt, &caller, "Add a parser", "touch parser.rs", || {
        Ok(fs::write(project.join("parser.rs"), "fn parse() {}\n")?)
    })?;
    list(&project)?;

    println!("2. The agent wrecks the project, and then you add a file of your own");
    turn(&ckpt, &caller, "Tidy up", "rm -rf docs", || Ok(fs::remove_dir_all(project.join("docs"))?))?;
    fs::write(project.join("notes.txt"), "Mine.\n")?;
    list(&project)?;

    println!("3. Rewind to just before prompt 2");
    let session = ckpt.session(&project, "tour")?;
    let way = Way::Rewind { session: session.clone(), to: Point::Number(2, None), restore: Restore::Both };
    let plan = ckpt.rewind(&Request::new(&project, way))?;
    plan.files.changes.iter().for_each(|file| println!("   restored {}", file.path().display()));
    plan.files.kept.iter().for_each(|file| println!("   kept {}", file.path().display()));
    ckpt.messages(&session)?.iter().for_each(|message| println!("   {}: {}", message.role, message.text));
    list(&project)?;

    println!("4. Fork the moment before prompt 1 into a new folder");
    ckpt.fork(
        &session,
        &ForkOptions { at: Some(Point::Number(1, None)), place: Place::Folder(other.clone()), name: None },
    )?;
    list(&other)?;

    println!("5. Ask any SQLite client who changed what");
    let db = rusqlite::Connection::open(store.join("ckpt.db"))?;
    let mut query = db.prepare(
        "SELECT format('%-7s %-8s %s', source, change, path) FROM file_changes ORDER BY snapshot_id",
    )?;
    for row in query.query_map([], |row| row.get::<_, String>(0))? {
        println!("   {}", row?);
    }
    Ok(())
}

/// Reports a turn in which the agent runs one command, which `work` stands in for.
fn turn(
    ckpt: &Ckpt,
    caller: &Caller,
    prompt: &str,
    command: &str,
    work: impl FnOnce() -> Outcome,
) -> Outcome {
    if let Some(problem) = ckpt.record(caller, Event::Prompt(prompt.into()))?.unprotected {
        return Err(format!("this turn would be unprotected: {problem}").into());
    }
    ckpt.record(caller, Event::ToolStart(Call::new(command, "shell", command, Writes::Anything)))?;
    let failed = work().is_err();
    ckpt.record(caller, Event::ToolEnd { key: command.into(), failed })?;
    ckpt.record(caller, Event::Message(Role::Assistant, "Done.".into()))?;
    ckpt.record(caller, Event::TurnEnd(Running::default()))?;
    Ok(())
}

fn list(folder: &Path) -> Outcome {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names: Vec<String> = names.collect::<std::io::Result<_>>()?;
    names.sort();
    println!("   the folder holds: {}\n", names.join(", "));
    Ok(())
}
