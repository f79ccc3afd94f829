use serde_json::{Value, json};

use super::glob;
use super::secret::Secret;
use crate::model::{RelPath, Workspace, WorkspaceId};
use crate::store::Store;
use crate::workspace::rules::Patterns;
use crate::{fuzz, sys};

#[test]
fn a_text_to_forget_is_found_and_removed_however_it_was_escaped() {
    let texts = ["zq7-Xv93kfPw", "pa\"ss\\wo/rd", "first\nsecond\tline", "пароль🔑"];
    let around = ["KEY=", " was printed…", "\\", ""];
    fuzz::run("texts to forget", 60, |mutator| {
        let text: String = mutator.text(&texts).chars().take(40).collect();
        let Ok(secret) = Secret::new(&text) else { return };
        let message = format!("{}{text}{}", mutator.text(&around), mutator.text(&around));
        let line = json!({"text": message, "arguments": json!({"key": message}).to_string()}).to_string();
        assert!(secret.is_in(message.as_bytes()) && secret.is_in(json!(message).to_string().as_bytes()));
        assert!(!secret.is_in(secret.redact(&message).unwrap().as_bytes()));
        if let Some(clean) = secret.redact_line(line.as_bytes()) {
            let clean: Value = serde_json::from_slice(&clean).unwrap();
            assert!(!clean["text"].as_str().unwrap().contains(&text));
            assert!(
                !clean["arguments"].as_str().unwrap().contains(json!(text).to_string().trim_matches('"'))
            );
        }
        secret.is_cut_in(&mutator.bytes(line));
    });
}

#[test]
fn the_glob_of_a_path_selects_it_and_a_typed_one_is_one_pattern() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), sys::open_private).unwrap();
    let workspace = Workspace { id: WorkspaceId(1), path: sys::resolve(folder.path()) };
    let paths = ["config/key.pem", "[id]/page?.tsx", "!odd", "#1/ends in space ", "keys/", "./*.env", "**/é"];
    fuzz::run("globs to forget", 2_000, |mutator| {
        let valid = mutator.pick(&paths);
        let path = RelPath::ROOT.join(&mutator.bytes(valid));
        if path.is_root() || !path.names().all(crate::model::is_plain_name) {
            return;
        }
        assert!(Patterns::from_lines([glob::of_path(&path)]).selects(&path, false));
        if let Ok(glob) = glob::parse(&store.db, &workspace, &workspace.path, &mutator.text(&paths)) {
            assert!(!glob.as_bytes().contains(&b'\n') && !glob.as_bytes().starts_with(b"!"), "{glob}");
            Patterns::from_lines([glob]).covers(&path);
        }
    });
}
