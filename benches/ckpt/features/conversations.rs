//! What commands printed, what turns cost, and the histories of Copilot CLI, OpenCode and pi.

use std::fs;

use rusqlite::{Connection, params};
use serde_json::{Value, json};

use super::Scene;
use crate::agents::{Agent, Writer};
use crate::trees::code;

const KEY: &str = "00000001-0000-4000-8000-000000000000";
const TIME: &str = "2026-01-01T00:00:00.000Z";

pub fn outputs(scene: &mut Scene) {
    let folder = scene.desk.home.join("transcripts");
    fs::create_dir(&folder).unwrap();
    for _ in 0..scene.size {
        let file = folder.join(format!("{}.jsonl", uuid::Uuid::new_v4()));
        Writer::open(Agent::Claude, &file).fill(1_000_000, &mut scene.random);
    }
    scene.once("import ../home/transcripts --workspace .", "");
    // With its brackets a word is in outputs, and in few prompts.
    scene.note("The first search of output", scene.run("search handler7.parse3(", "output"));
    scene.look("search handler7.parse3(", "output");
    scene.look("search 'handler7 parse3 state39 items0'", "output");
    scene.look("search interpretation", "");
}

/// The sessions and their requests are written as rows.
pub fn usage(scene: &mut Scene) {
    for _ in 0..20 {
        scene.prompt();
    }
    let db = Connection::open(scene.desk.store().join("ckpt.db")).unwrap();
    let numbers = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)";
    let sessions = "INSERT INTO sessions (id, agent, workspace_id, created_at, last_active_at, arrived_at)
        SELECT format('a%07x', n), 'claude', 1, ?2, ?2, ?2 FROM numbers";
    db.execute(&format!("{numbers} {sessions}"), params![scene.size as i64 - 1, TIME]).unwrap();
    let requests = "INSERT INTO model_requests
        SELECT id, random(), n % 20 + 1, 'model ' || (n % 3), n, 80, 1000 * n, 900 FROM sessions, numbers";
    db.execute(&format!("{numbers} {requests}"), [200]).unwrap();
    scene.note("The first `sessions --all`", scene.run("sessions --all", "TOKENS"));
    scene.look("sessions --all", "TOKENS");
    scene.look("log bench", "Tokens");
    scene.look("sql 'SELECT model, sum(output_tokens) FROM usage GROUP BY model'", "model 1");
    scene.look(
        "sql 'SELECT sum(output_tokens) FROM usage WHERE session_id = :session' --session bench",
        "16000",
    );
}

/// Each turn's prompt, command and output.
fn turns(scene: &mut Scene) -> Vec<[String; 3]> {
    let turn =
        |turn| [format!("Make change {turn}"), format!("cat src/{turn}.js"), code(&mut scene.random, 60)];
    (0..scene.size).map(turn).collect()
}

fn write_lines(scene: &Scene, path: &str, lines: &[Value]) {
    scene.write(scene.desk.home.join(path), lines.iter().map(|line| format!("{line}\n")).collect::<String>());
}

/// `resumed_by` writes a conversation anew. OpenCode does that itself, so its sessions move to another agent.
fn import_and_use(scene: &mut Scene, resumed_by: &str) {
    scene.once("import", "1 session");
    scene.note("The same again", scene.run("import", ""));
    scene.look("log", "Make change");
    scene.look("export", "Make change 7");
    scene.look("export --format html", "Make change 7");
    scene.once("export -o ../work.ckpt", "");
    scene.look("resume --json", "Make change 7");
    scene.once("rewind last --conversation --yes", "");
    scene.once(&format!("resume --json --agent {resumed_by}"), "Make change 7");
}

pub fn copilot(scene: &mut Scene) {
    let mut events = vec![("session.start", json!({"sessionId": KEY, "context": {"cwd": scene.desk.dir}}))];
    for (turn, [prompt, command, output]) in turns(scene).into_iter().enumerate() {
        let call = json!({"toolCallId": turn.to_string(), "name": "bash", "arguments": {"command": command}});
        events.extend([
            ("user.message", json!({"content": prompt})),
            ("assistant.message", json!({"content": "", "toolRequests": [call]})),
            (
                "tool.execution_complete",
                json!({"toolCallId": turn.to_string(), "result": {"content": output}}),
            ),
            ("assistant.message", json!({"content": "Done."})),
            ("session.usage_record", json!({"usage": {"inputTokens": 900, "outputTokens": 80}})),
        ]);
    }
    let line = |(id, (kind, data)): (usize, _)| json!({"type": kind, "id": id.to_string(), "timestamp": TIME, "data": data});
    let lines = Vec::from_iter(events.into_iter().enumerate().map(line));
    write_lines(scene, &format!(".copilot/session-state/{KEY}/events.jsonl"), &lines);
    import_and_use(scene, "copilot");
}

pub fn pi(scene: &mut Scene) {
    let mut lines =
        vec![json!({"type": "session", "version": 3, "id": KEY, "timestamp": TIME, "cwd": scene.desk.dir})];
    for (turn, [prompt, command, output]) in turns(scene).into_iter().enumerate() {
        let call = json!({"type": "toolCall", "id": turn.to_string(), "name": "bash", "arguments": {"command": command}});
        for message in [
            json!({"role": "user", "content": prompt}),
            json!({"role": "assistant", "content": [call], "usage": {"input": 900, "output": 80}}),
            json!({"role": "toolResult", "toolCallId": turn.to_string(), "content": output}),
            json!({"role": "assistant", "content": [{"type": "text", "text": "Done."}]}),
        ] {
            let (id, parent) =
                (lines.len().to_string(), (lines.len() > 1).then(|| (lines.len() - 1).to_string()));
            lines.push(json!({"type": "message", "id": id, "parentId": parent, "timestamp": TIME, "message": message}));
        }
    }
    write_lines(scene, &format!(".pi/agent/sessions/work/{KEY}.jsonl"), &lines);
    import_and_use(scene, "pi");
}

pub fn opencode(scene: &mut Scene) {
    let path = scene.desk.home.join(".local/share/opencode/opencode.db");
    scene.write(&path, "");
    let db = Connection::open(path).unwrap();
    db.execute_batch(crate::hooks::OPENCODE_TABLES).unwrap();
    let session = "INSERT INTO session_v2 (id, directory, time_created, time_updated) VALUES ('s', ?, 1, 1)";
    db.execute(session, [scene.desk.dir.to_str()]).unwrap();
    let mut seq = 0;
    for (turn, [prompt, command, output]) in turns(scene).into_iter().enumerate() {
        let state = json!({"status": "completed", "input": {"command": command}, "content": output});
        let call = json!({"type": "tool", "id": turn.to_string(), "name": "shell", "state": state});
        for (kind, mut data) in [
            ("user", json!({"text": prompt})),
            ("assistant", json!({"content": [call], "tokens": {"input": 900, "output": 80}})),
            ("assistant", json!({"content": [{"type": "text", "text": "Done."}]})),
            ("idle", json!({})),
        ] {
            seq += 1;
            data["time"] = json!({"created": seq, "completed": seq});
            let sql = "INSERT INTO session_message VALUES ('m' || ?1, 's', ?2, ?1, ?1, ?1, ?3)";
            db.execute(sql, params![seq, kind, data.to_string()]).unwrap();
        }
    }
    import_and_use(scene, "claude");
}
