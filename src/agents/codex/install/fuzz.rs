use std::fs;

use super::hooks_file::{add_hooks, remove_hooks};
use crate::fuzz;

#[test]
fn installing_into_any_settings_and_uninstalling_leaves_every_byte() {
    let files = [
        "{\n  \"hooks\": {\n    \"Stop\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"say done\"}]}],\n    \"PreToolUse\": [ ]\n  }\n}\n",
        "{\"description\":\"é \\u00e9\",\r\n\"hooks\":{\"Other\":[{\"matcher\":\"*\",\"hooks\":[]}]},\"n\":1.50}",
        "{ }",
        "\n",
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("hooks.json");
    fuzz::run("edits of Codex's hooks.json", 100, |mutator| {
        let before = mutator.text(&files);
        fs::write(&path, &before).unwrap();
        if add_hooks(&path, "/bin/ckpt hook codex").is_ok() {
            assert!(remove_hooks(&path).unwrap());
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), before);
    });
}
