//! Stores that earlier releases wrote, which must go on opening, whole.

use std::fs;

use crate::support::Project;

/// The blake3 of each released migration. refinery refuses a store whose migrations differ by a byte.
const RELEASED: [(&str, &str); 1] =
    [("V1__store.sql", "df390d955f5a92a597d600c38f2960273d9b4db5e9fb961debb04625658227ed")];

#[test]
fn released_migrations_never_change() {
    for (name, checksum) in RELEASED {
        let bytes = fs::read(format!("{}/migrations/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert_eq!(blake3::hash(&bytes).to_string(), checksum, "change the schema in a new migration");
    }
}

/// The fixture holds solid frames, deltas, chunks, a Claude Code conversation with its original
/// lines, a rewind, a summary, a fork and a search index. Its workspace was /tmp/project.
#[test]
fn a_store_of_format_1_opens_whole() {
    let project = Project::new();
    project.write(
        project.store().join("ckpt.db"),
        zstd::decode_all(&include_bytes!("../fixtures/format-1.db.zst")[..]).unwrap(),
    );
    project.configure("retention.ttl = 'never'");
    project.ckpt("check").ok();
    project.ckpt("relink /tmp/project").ok();
    assert_eq!(project.conversation("fork"), ["one", "did one"]);
    assert_eq!(project.conversation("original"), ["the first turn", "two", "did two"]);
    project.ckpt("search three").ok().says("three");

    project.ckpt("rewind original@2 --exact --yes").ok();
    let numbers = |count: u32| (1..=count).map(|number| format!("{number}\n")).collect::<String>();
    assert_eq!(
        (project.read("docs/list"), project.read("big")),
        (numbers(2000) + "one\n", "0123456789abcde\n".repeat(300_000))
    );
    assert_eq!((project.mode("key"), project.read("link")), (0o600, "secret\n".into()));
    project.turn("new", "after the upgrade", "touch a");
    project.ckpt("cleanup --yes").ok();
    project.ckpt("check").ok();
}
