//! What git does not hold, and what lies beyond one folder.

use ckpt::{Point, Restore, Way};

use super::Scene;
use crate::trees::code;

/// Starts a repository that ignores `uploads`, with `size` files in folders of ten there.
fn with_uploads(scene: &mut Scene) {
    scene.sh("git init -q; echo '*.bin' > .gitignore");
    for index in 0..scene.size {
        let content = code(&mut scene.random, 40);
        scene.write(format!("uploads/{}/{index}.bin", index / 10), content);
    }
    scene.prompt();
}

pub fn losses(scene: &mut Scene) {
    scene.desk.configure("capture.data = false");
    with_uploads(scene);
    scene.run("save", "");
    scene.prompt();
    let took = scene.call("rm uploads/*/*.bin; echo 1 > notes");
    scene.note("The hooks of the call that deletes them", took);
    scene.end_turn();
    scene.look("log", "");
    scene.look("show last", ".bin");
    scene.look("rewind last --dry-run", ".bin");
}

pub fn data(scene: &mut Scene) {
    with_uploads(scene);
    scene.look("status --json", "uploads");
    let took = scene.call("rm -r uploads");
    scene.note("The hooks of the call that deletes them", took);
    scene.end_turn();
    scene.look("log", "");
    scene.look("rewind last --dry-run", "uploads");
    scene.plan("that", |session| Way::Rewind { session, to: Point::Last, restore: Restore::Both });
    scene.once("rewind last --yes", "");
    scene.read(format!("uploads/0/{}.bin", 9));
    scene.once("undo --yes", "");
}

pub fn workspaces(scene: &mut Scene) {
    for index in 0..scene.size {
        for file in 0..100 {
            let content = code(&mut scene.random, 40);
            scene.write(format!("../lib{index}/{file}.js"), content);
        }
        scene.sh(&format!("git init -q ../lib{index}"));
    }
    scene.prompt();
    let mut took = 0.0;
    for index in 0..scene.size {
        took = scene.call(&format!("cd ../lib{index} && rm 1?.js"));
    }
    scene.note("The hooks of the first call in the last one", took);
    scene.note("The end of the turn", scene.end_turn());
    scene.note("The next prompt", scene.prompt());
    let took = scene.call("echo 1 > notes");
    scene.note("The hooks of a call in its own", took);
    scene.end_turn();
    scene.look("log", "");
    scene.look("show 1", "lib0");
    scene.look("rewind 1 --dry-run", "lib0");
    scene.plan("that", |session| Way::Rewind { session, to: Point::Number(1, None), restore: Restore::Both });
    scene.once("rewind 1 --yes", "");
    scene.read("../lib0/10.js");
    scene.once("undo --yes", "");
}

pub fn outside_files(scene: &mut Scene) {
    for index in 0..scene.size {
        scene.write(scene.desk.home.join(format!(".config/tool{index}/settings")), "color = red\n");
    }
    scene.prompt();
    let took = scene.call("sed -i s/red/blue/ ~/.config/tool*/settings");
    scene.note("The hooks of the call that edits them", took);
    scene.note("The end of the turn", scene.end_turn());
    scene.note("The next prompt", scene.prompt());
    scene.end_turn();
    scene.look("log", "");
    scene.look("rewind 1 --dry-run", "settings");
    scene.once("rewind 1 --yes", "");
    assert_eq!(scene.read(scene.desk.home.join(".config/tool0/settings")), "color = red\n");
}

pub fn repository(scene: &mut Scene) {
    for index in 0..scene.size {
        let content = code(&mut scene.random, 40);
        scene.write(format!("src/{index}.js"), content);
    }
    scene.sh("git init -q; git add -A; git -c user.name=bench -c user.email=bench@example.invalid commit -qm Start");
    scene.prompt();
    let took = scene.call("rm -rf .git");
    scene.note("The hooks of the call that deletes it", took);
    scene.end_turn();
    scene.look("log", "");
    scene.look("rewind last --dry-run", ".git");
    scene.once("rewind last --yes", "");
    scene.sh("git fsck");
}
