//! Bundles and backups, from one store to another.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::json;

use crate::export::{SECRETS, token, with_secrets};
use crate::support::{Output, Project, Tree, paths, run, system::LINK};

/// A session `s` of three turns with an edit by hand between them, and the files at each checkpoint.
fn sender() -> (Project, Vec<Tree>) {
    let project = Project::new();
    project.sh(&format!("mkdir -p src/deep empty; seq 20 > src/a; echo b > src/deep/b; echo k > key; chmod 600 key; {LINK} src/a link"));
    let mut trees = vec![project.tree()];
    project.turn("s", "first", "echo new > c; sed -i s/^1$/one/ src/a");
    project.sh("sed -i s/^10$/ten/ src/a");
    trees.push(project.tree());
    project.turn("s", "second", &format!("rm -r src/deep empty; mv c d; chmod 755 key; {LINK} d link"));
    trees.push(project.tree());
    project.turn("s", "third", "mkdir -p x/y; echo z > x/y/z; sed -i s/^20$/twenty/ src/a");
    trees.push(project.tree());
    (project, trees)
}

fn bundle(project: &Project, arguments: &str) -> PathBuf {
    project.ckpt(&format!("export {arguments} -o ../work.ckpt")).ok();
    project.beside("work.ckpt")
}

/// Another machine, with the same files at another path.
fn checkout_of(project: &Project) -> Project {
    let other = Project::new();
    other.sh(&format!("cp -a {}/. .", project.dir.display()));
    other
}

fn import(project: &Project, file: &Path) -> Output {
    project.ckpt(&format!("import {}", file.display()))
}

/// Asserts that `ckpt check` passes, and that each change starts where its path's last one ended.
#[track_caller]
fn assert_sound(project: &Project) {
    project.ckpt("check").ok();
    let broken = project.column(
        "SELECT path FROM (SELECT *, lag(json_array(new_mode, new_blob, new_left_out))
            OVER (PARTITION BY workspace_id, path ORDER BY snapshot_id) AS before FROM changes)
         WHERE before != json_array(old_mode, old_blob, old_left_out)",
    );
    assert_eq!(broken, [""; 0]);
}

/// All the text and content that a user's store holds.
fn everything_in(project: &Project) -> String {
    let content = project.ckpt("sql 'SELECT CAST(content(id) AS TEXT) FROM blobs' --json").ok().stdout;
    let rows =
        ["ckpt.db", "ckpt.db-wal"].map(|name| fs::read(project.store().join(name)).unwrap_or_default());
    content + &String::from_utf8_lossy(&rows.concat())
}

#[test]
fn a_session_rewinds_forks_and_resumes_at_another_path() {
    let (project, trees) = sender();
    let other = checkout_of(&project);
    other.write("../work.ckpt", project.ckpt("export --format bundle").ok().bytes);
    other.ckpt("import ../work.ckpt").ok().says("Imported 1 session");
    assert_eq!(other.tree(), trees[3]);
    assert_eq!(other.conversation("s"), project.conversation("s"));
    assert_eq!(other.ckpt("show 2").ok().stdout, project.ckpt("show 2").ok().stdout);

    other.ckpt("fork-session s --at 1 --into ../fork").ok();
    assert_eq!(other.at("../fork").tree(), trees[0]);
    other.ckpt("rewind 2 --yes").ok();
    assert_eq!((other.tree(), other.conversation("s").len()), (trees[1].clone(), 2));
    other.ckpt("rewind 1 --yes").ok();
    assert!(other.read("src/a").starts_with("1\n") && other.read("src/a").contains("ten"));
    other.turn("s", "anew", "echo again > e");
    assert_eq!(other.conversation("s"), ["anew", "did anew"]);
    assert_sound(&other);
}

#[test]
fn importing_twice_adds_nothing() {
    let (project, _) = sender();
    let (file, other) = (bundle(&project, ""), checkout_of(&project));
    let rows = || {
        ["sessions", "messages", "versions", "changes", "blobs"]
            .map(|table| other.column(&format!("SELECT count(*) FROM {table}")))
    };
    import(&other, &file).ok();
    let before = rows();
    import(&other, &file).ok().says("Imported 0 sessions, 1 known already");
    assert_eq!(rows(), before);
}

#[test]
fn in_an_empty_folder_a_rewind_brings_all_the_files() {
    let (project, trees) = sender();
    let other = Project::new();
    import(&other, &bundle(&project, "")).ok();
    assert_eq!(other.tree(), Tree::new());
    other.ckpt("rewind 4 --yes").ok();
    assert_eq!((other.tree(), other.conversation("s").len()), (trees[3].clone(), 6));
    other.ckpt("undo --yes").ok();
    other.ckpt("rewind 3 --yes").ok();
    assert_eq!(other.tree(), trees[2]);
    assert_sound(&other);
}

#[test]
fn a_history_that_is_there_already_is_not_disturbed() {
    let (project, trees) = sender();
    let other = checkout_of(&project);
    other.turn("local", "mine", "echo mine > mine");
    other.ckpt("save kept").ok();
    let saved = other.tree();
    other.turn("local", "more", "sed -i s/^5$/five/ src/a");
    import(&other, &bundle(&project, "")).ok();
    assert_sound(&other);

    other.ckpt("rewind s@2 --yes").ok();
    assert_eq!(other.read("src/a"), project.sh("ckpt show 2:src/a | sed s/^5$/five/"));
    assert!(other.exists("mine") && other.exists("src/deep/b") && !other.exists("x"));
    other.ckpt("undo --yes").ok();
    other.ckpt("rewind local@kept --yes").ok();
    assert_eq!(other.tree(), saved);
    other.ckpt("rewind s@1 --exact --yes").ok();
    assert_eq!(other.tree(), trees[0]);
    assert_sound(&other);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn an_import_that_is_killed_anywhere_can_be_run_again() {
    let (project, trees) = sender();
    let file = bundle(&project, "");
    for has_history in [false, true] {
        for point in 1.. {
            let other = checkout_of(&project);
            other.ckpt(if has_history { "save" } else { "sessions" }).ok();
            let mut command = other.command(&format!("import {}", file.display()));
            let output = run(command.env("CKPT_FAIL_AT", point.to_string()), "");
            if output.code.is_some() {
                output.ok();
                assert!(point > 10, "it reached only {point} points");
                break;
            }
            other.turn("local", "meanwhile", "true");
            import(&other, &file).ok();
            other.ckpt("rewind s@2 --yes").ok();
            assert_eq!(other.tree(), trees[1], "point {point}");
            assert_sound(&other);
        }
    }
}

#[test]
fn cleanup_keeps_an_imported_history_and_what_it_trimmed_still_travels() {
    let (project, trees) = sender();
    let other = checkout_of(&project);
    other.turn("old", "add", "echo passing > passing");
    other.turn("old", "remove", "rm passing");
    other.ckpt("save").ok();
    other.turn("local", "mine", "true");
    other.ckpt("forget old --yes").ok();
    import(&other, &bundle(&project, "")).ok();
    other.ckpt("cleanup --yes").ok();
    assert_sound(&other);

    let third = checkout_of(&other);
    other.ckpt("backup ../backup.db").ok();
    third.ckpt(&format!("import {} --workspace .", other.beside("backup.db").display())).ok();
    for place in [other, third] {
        place.ckpt("rewind s@2 --yes").ok();
        assert_eq!(place.tree(), trees[1]);
    }
}

#[test]
fn a_bundle_holds_nothing_of_other_sessions() {
    let project = Project::new();
    project.turn("before", "earlier-words", "echo earlier-words > gone");
    project.turn("before", "clear", "rm gone");
    project.turn("s", "first", "echo one > a");
    project.turn("between", "middle-words", "echo middle-words > b");
    project.turn("between", "again", "echo shared > b");
    project.turn("s", "second", "echo two >> a");
    project.turn("after", "later-words", "echo later-words > c");
    let (file, other) = (bundle(&project, "s"), checkout_of(&project));
    import(&other, &file).ok();

    let held = everything_in(&other) + &String::from_utf8_lossy(&fs::read(&file).unwrap());
    let mut foreign = project.column("SELECT session_id FROM transcripts WHERE key != 's'");
    foreign.extend(["earlier-words", "middle-words", "later-words"].map(String::from));
    assert!(held.contains("shared") && foreign.iter().all(|words| !held.contains(words)));
    let blobs =
        Connection::open(&file).unwrap().query_one("SELECT count(*) FROM blobs", [], |row| row.get(0));
    assert_eq!(blobs, Ok(3));
    assert_eq!(paths(&other.json("rewind 1 --yes")["changes"]), ["a"]);
}

#[test]
fn a_fork_travels_with_the_changes_that_it_inherited() {
    let (project, trees) = sender();
    project.ckpt("fork-session --name copy").ok();
    let other = checkout_of(&project);
    import(&other, &bundle(&project, "copy")).ok();
    assert_eq!(other.column("SELECT name || coalesce(parent_id, '') FROM sessions"), ["copy"]);
    assert_eq!(paths(&other.json("show 3")["files"]), ["src/a", "x/y/z"]);
    other.ckpt("rewind copy@2 --yes").ok();
    assert_eq!(other.tree(), trees[1]);
}

#[test]
fn a_large_file_arrives_exactly() {
    let project = Project::new();
    let mut random = fastrand::Rng::with_seed(3);
    let large: Vec<u8> = (0..5 << 20).map(|_| random.u8(..)).collect();
    project.write("large", &large);
    project.turn("s", "remove it", "rm large");
    let other = Project::new();
    import(&other, &bundle(&project, "")).ok();
    assert!(other.ckpt("show 1:large").ok().bytes == large);
}

#[test]
fn private_content_stays_behind_and_no_rewind_touches_those_files() {
    let project = with_secrets();
    project.turn("s", "tidy", "mv .env env.old");
    let other = checkout_of(&project);
    project
        .ckpt("export --all -o ../work.ckpt")
        .ok()
        .says("content of .env, config/keys.yml, deploy.sh, env.old");
    import(&other, &project.beside("work.ckpt")).ok();
    let held =
        everything_in(&other) + &String::from_utf8_lossy(&fs::read(project.beside("work.ckpt")).unwrap());
    assert_eq!(SECRETS.iter().find(|secret| held.contains(*secret)), None);

    other.sh("echo mine > .env; echo mine > config/keys.yml; echo mine > deploy.sh");
    other.ckpt("rewind s@1 --exact --yes").ok();
    assert_eq!(other.sh("cat a .env config/keys.yml deploy.sh"), "one\nmine\nmine\nmine\n");
    other.ckpt("show s@1:.env").fails("not captured");

    other
        .ckpt(&format!(
            "resume {} --no-launch",
            other.column("SELECT id FROM sessions WHERE agent = 'claude'")[0]
        ))
        .ok();
    let transcript = other.sh("cat ~/.claude/projects/*/*.jsonl");
    for words in
        ["Look around", "\"tool_use_id\":\"t4\"", "harmless output", "names a private path", "All read."]
    {
        assert!(transcript.contains(words), "no {words} in {transcript}");
    }
    assert!(!transcript.contains("bypassPermissions") && !transcript.contains("interrupted"), "{transcript}");
}

#[test]
fn everything_moves_when_asked_and_stays_private_there() {
    let project = with_secrets();
    let other = checkout_of(&project);
    import(&other, &bundle(&project, "s --everything")).ok();
    other.ckpt("show 1").ok().says(&token()).says("# config/keys.yml: modified; it is private");
    other.ckpt("rewind 1 --yes").ok();
    assert_eq!(other.read("config/keys.yml"), "old-words\n");
}

#[test]
fn a_backup_finds_the_users_own_folders_again() {
    let (project, trees) = sender();
    project.at("../second").turn("s", "elsewhere", "echo x > x");
    project.ckpt("save pinned").ok();
    project.ckpt("backup ../backup.db").ok();
    let sessions =
        "SELECT s.id || path || pinned FROM sessions s JOIN workspaces w ON w.id = workspace_id ORDER BY 1";
    let before = project.column(sessions);
    fs::rename(project.store(), project.beside("aside")).unwrap();

    // The store that was moved aside has commits that are only in its log.
    for file in ["backup.db", "aside/ckpt.db"] {
        import(&project.at("../home"), &project.beside(file)).ok().says("Imported 2 sessions");
        assert_eq!(project.column(sessions), before);
        project.ckpt("rewind s@2 --yes").ok();
        assert_eq!(project.tree(), trees[1]);
        project.ckpt("undo --yes").ok();
        assert_sound(&project);
        fs::remove_dir_all(project.store()).unwrap();
    }
}

#[test]
fn a_recorded_folder_never_decides_where_sessions_go() {
    let (project, trees) = sender();
    project.at("../second").turn("t", "elsewhere", "echo x > x");
    let (file, other) = (bundle(&project, "--all"), checkout_of(&project));
    let victim = other.at("../victim");
    victim.turn("v", "mine", "echo mine > mine");
    let retarget = "UPDATE workspaces SET path = ?, identity = '1:1' WHERE path LIKE '%second'";
    Connection::open(&file).unwrap().execute(retarget, [victim.dir.to_str()]).unwrap();

    import(&other, &file).ok().says("Imported 2 sessions");
    assert_eq!(victim.json("sessions").as_array().unwrap().len(), 1);
    other.ckpt("rewind s@2 --yes").ok();
    assert_eq!(other.tree(), trees[1]);

    let parked = &other.column("SELECT path FROM workspaces WHERE path LIKE '%/imported/%'")[0];
    let adopted = other.at("../adopted");
    adopted.write("x", "x\n");
    adopted.ckpt(&format!("relink {parked}")).ok();
    adopted.ckpt("rewind t@1 --yes").ok();
    assert!(!adopted.exists("x"));
}

#[test]
fn a_forged_bundle_is_refused_whole() {
    let (project, _) = sender();
    let (genuine, other) = (bundle(&project, ""), Project::new());
    let renamed = |path: &str| format!("UPDATE versions SET path = '{path}' WHERE path = 'key'");
    let forgeries = [
        (renamed("../escape"), "never writes"),
        (renamed("src/../../escape"), "never writes"),
        (renamed("\\x2e\\x2e/escape"), "never writes"),
        (renamed(other.beside("escape").to_str().unwrap()), "never writes"),
        (renamed(".git/hooks/pre-commit"), "never writes"),
        (renamed("src/.GIT"), "never writes"),
        (renamed("nul\\x00"), "never writes"),
        (renamed("link/escape"), "do not form a tree"),
        (renamed("nowhere/file"), "do not form a tree"),
        ("UPDATE blobs SET hash = zeroblob(32) WHERE id = 2".into(), "does not match its hash"),
        ("UPDATE frames SET data = x'00'".into(), "does not match its hash"),
        ("UPDATE blobs SET size = 1 << 40".into(), "not laid out"),
        ("UPDATE blobs SET frame_id = NULL, start = NULL; INSERT INTO chunks VALUES (1, 0, 1)".into(), "not laid out"),
        ("UPDATE sessions SET id = '--help'".into(), "an id that"),
        ("UPDATE sessions SET agent = 'sh -c id'".into(), "an agent that"),
        ("UPDATE entries SET parent_seq = seq".into(), "not a tree"),
        ("UPDATE prompts SET parent_number = 3 WHERE number = 1".into(), "not a tree"),
        ("UPDATE checkpoints SET number = 4294967295 WHERE number = 3".into(), "out of range"),
        ("UPDATE snapshots SET git_commit = '--upload-pack=x'".into(), "not hexadecimal"),
        ("DROP TABLE steps; CREATE VIEW steps AS WITH RECURSIVE r AS (SELECT 1 UNION ALL SELECT * FROM r) SELECT * FROM r".into(), "table steps"),
        ("PRAGMA user_version = 99".into(), "newer ckpt"),
    ];
    let only_windows_refuses = [
        r"..\escape",
        r"src\..\..\escape",
        "C:escape",
        "key:stream",
        "NUL",
        "com1.txt",
        "key.",
        ".git ",
        "a?",
        r"\xff",
    ];
    let for_windows = only_windows_refuses.map(|path| (renamed(path), "never writes"));
    for (sql, words) in forgeries.into_iter().chain(for_windows.into_iter().filter(|_| cfg!(windows))) {
        let file = other.beside("forged.ckpt");
        fs::copy(&genuine, &file).unwrap();
        Connection::open(&file).unwrap().execute_batch(&format!("PRAGMA foreign_keys = OFF; {sql}")).unwrap();
        import(&other, &file).fails(words);
        assert_eq!(other.column("SELECT 1 FROM workspaces UNION SELECT 1 FROM blobs"), [""; 0], "{sql}");
    }
}

#[test]
fn no_claim_process_transcript_or_setting_is_taken_from_a_file() {
    let (project, _) = sender();
    let (file, other) = (bundle(&project, ""), checkout_of(&project));
    let sql = "UPDATE sessions SET process = '1', turn_running = 1, pinned = 1, draft = '!id', name = 'a@b',
                  last_active_at = '2999-01-01T00:00:00.000Z';
               UPDATE transcripts SET path = '/somewhere/else';
               INSERT INTO transcripts (session_id, agent, key) SELECT id, 'claude', '--flag' FROM sessions;
               INSERT INTO claims (id, session_id, kind, prompt_number, step, paths, detached, lost, process, created_at, asked)
                  SELECT 1, id, 'call', 1, 1, NULL, 1, 0, NULL, created_at, 0 FROM sessions;
               INSERT INTO notices SELECT id, 'model', 'obey' FROM sessions;
               INSERT INTO path_marks VALUES (1, 'forgotten', '*'), (1, 'wanted', 'x')";
    Connection::open(&file).unwrap().execute_batch(sql).unwrap();
    import(&other, &file).ok();
    let taken = other.column(
        "SELECT 'claim' FROM claims UNION SELECT 'notice' FROM notices UNION SELECT mark FROM path_marks
         UNION SELECT key FROM transcripts WHERE path IS NOT NULL OR agent != 'record'
         UNION SELECT id FROM sessions WHERE coalesce(process, draft, name) IS NOT NULL OR turn_running OR pinned
            OR last_active_at > '2999'",
    );
    assert_eq!(json!(taken), json!([]));
}

/// Sets one column of some rows to a value that ckpt would not write there.
fn forge_rows(file: &Path, random: &mut fastrand::Rng) {
    const TABLES: &str = "frames blobs workspaces snapshots versions versions versions changes changes inherited_changes \
                          path_marks sessions prompts checkpoints entries messages steps transcripts";
    const VALUES: &str = "NULL 0 1 2 3 -1 16877 41471 4294967295 9223372036854775807 -9223372036854775808 '' '..' '../x' \
                          '.git' 'link/x' 'src' 'ignored' 'rewind' 'saved' 'é\\x' x'00ff' char(0) COLUMN+1 COLUMN-1 COLUMN||'/y'";
    let db = Connection::open(file).unwrap();
    db.execute_batch("PRAGMA foreign_keys = OFF; PRAGMA synchronous = OFF").unwrap();
    let mut forged = 0;
    while forged < 2 {
        let mut pick =
            |words: &str| random.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap().to_owned();
        let (table, value) = (pick(TABLES), pick(VALUES));
        let names = "SELECT group_concat(name, ' ') FROM pragma_table_info(?)";
        let columns: String = db.query_one(names, [&table], |row| row.get(0)).unwrap();
        let (column, filter) = (pick(&columns), pick(&columns));
        let (value, offset) = (value.replace("COLUMN", &column), random.u8(..12));
        let sql = format!(
            "UPDATE OR REPLACE {table} SET {column} = {value} WHERE {filter} IS (SELECT {filter} FROM {table} LIMIT 1 OFFSET {offset} % (SELECT count(*) FROM {table}))"
        );
        forged += db.execute(&sql, []).map_or(0, |rows| rows.min(1));
    }
}

#[test]
fn a_fuzzed_bundle_is_refused_or_harmless() {
    let (project, _) = sender();
    project.ckpt("fork-session --name copy").ok();
    let genuine = fs::read(bundle(&project, "--all")).unwrap();
    let used: Vec<usize> = (16..genuine.len()).filter(|&at| genuine[at] != 0).collect();
    let [mut taken, mut refused] = [0, 0];
    crate::fuzz::run("bundles", 20, |mutator| {
        let (random, other, mut bytes) = (&mut mutator.random, Project::new(), genuine.clone());
        let (file, kind) = (other.beside("work.ckpt"), random.u8(..10));
        match kind {
            0 => bytes.truncate(random.usize(16..bytes.len())),
            1..4 => (0..random.u8(1..4)).for_each(|_| bytes[*random.choice(&used).unwrap()] = random.u8(..)),
            _ => {}
        }
        fs::write(&file, bytes).unwrap();
        if kind >= 4 {
            forge_rows(&file, random);
        }
        let survives = |line: &str| {
            // An endless loop ends by a signal.
            let output =
                run(other.program("/bin/sh").args(["-c", &format!("ulimit -t 20; exec ckpt {line}")]), "");
            assert!(matches!(output.code, Some(0 | 1)), "{line}: {}", output.stderr);
            output.code == Some(0)
        };
        let is_taken = survives("import ../work.ckpt");
        assert_eq!(other.tree(), Tree::new());
        if is_taken {
            taken += 1;
            assert!(survives("check"), "{:?}", other.ckpt("check"));
            ["log", "export", "rewind 2 --exact --yes", "resume --json"]
                .into_iter()
                .for_each(|line| _ = survives(line));
        } else {
            refused += 1;
        }
        assert_eq!(
            other.sh("ls -A .. ../home; ls -d .git 2> /dev/null || :"),
            "..:\nhome\nproject\nwork.ckpt\n\n../home:\n.local\n"
        );
    });
    assert!(taken > 0 && refused > 0);
}

#[test]
fn a_backup_is_not_put_under_the_log_of_another_store() {
    let project = Project::new();
    project.turn("s", "one", "touch one");
    project.sh("mkdir ../copy; ckpt backup ../copy/ckpt.db; CKPT_HOME=../copy ckpt save there");
    project.turn("s", "two", "seq 100000 > two");
    project.ckpt("backup ../copy/ckpt.db").fails("has been used as a store");
    project.sh("export CKPT_HOME=../copy; ckpt check; ckpt show there:one");
}

#[test]
#[cfg_attr(windows, ignore = "needs names that Windows refuses")]
fn a_backup_goes_into_a_folder_whose_name_sql_would_escape() {
    let project = Project::new();
    project.turn("s", "one", "touch one");
    project.sh(r"mkdir '../a\xb'; ckpt backup '../a\xb/ckpt.db'; CKPT_HOME='../a\xb' ckpt log s");
}
