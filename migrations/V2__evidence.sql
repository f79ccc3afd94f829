-- Format 2. A table that people query is made anew, so that `.schema` shows each column with its
-- comment. Foreign keys are off meanwhile, so dropping a table takes no other rows with it.
PRAGMA user_version = 2;

-- Dropping a table forgets which ids it has given out.
CREATE TEMP TABLE given_ids AS SELECT name, seq FROM sqlite_sequence;

-- Files

CREATE TEMP TABLE old_workspaces AS SELECT * FROM workspaces;
DROP TABLE workspaces;
CREATE TABLE workspaces (
    -- A folder whose files are recorded.
    id        INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused
    path      TEXT NOT NULL UNIQUE,              -- absolute, with symlinks resolved
    identity  TEXT,                              -- inode and birth time, to find it after a move
    mode      INTEGER,                           -- the folder's permission bits, to make it again
    displaced INTEGER NOT NULL DEFAULT 0         -- 1 if another folder took its path, and this one is made up
) STRICT;
INSERT INTO workspaces (id, path, identity, displaced)
SELECT id, path, identity, path GLOB '*.removed-' || id FROM old_workspaces;
DROP TABLE old_workspaces;

-- How HEAD came to differ from the snapshot before: own, switch or merge. NULL if that is not known.
ALTER TABLE snapshots ADD COLUMN head_move TEXT;

-- Conversations

CREATE TEMP TABLE old_sessions AS SELECT * FROM sessions ORDER BY rowid;
DROP TABLE sessions;
CREATE TABLE sessions (
    -- One conversation with its checkpoints.
    id             TEXT PRIMARY KEY,           -- stays the same through rewinds
    name           TEXT UNIQUE,                -- given by the user
    agent          TEXT NOT NULL,              -- claude, codex, gemini, shell or record
    workspace_id   INTEGER NOT NULL REFERENCES workspaces, -- where it works
    parent_id      TEXT REFERENCES sessions ON DELETE SET NULL, -- the session it was forked from
    pinned         INTEGER NOT NULL DEFAULT 0, -- 1: never expires
    created_at     TEXT NOT NULL,              -- when it began
    last_active_at TEXT NOT NULL,              -- its latest event
    arrived_at     TEXT NOT NULL,              -- when it entered this store
    trashed_at     TEXT,                       -- when it expired; NULL while it is live
    announced_at   TEXT,                       -- when the user was told so; grace counts from here
    head_seq       INTEGER,                    -- the entry that ends the active conversation
    head_prompt    INTEGER,                    -- the latest active prompt
    transcript_id  INTEGER,                    -- the transcript that the head follows
    process        TEXT,                       -- the agent's process; open while that lives
    turn_prompt    INTEGER,                    -- the prompt being answered, or answered last
    turn_key       TEXT,                       -- the agent's id for that turn
    turn_running   INTEGER NOT NULL DEFAULT 0, -- 1 until the turn reports its end
    turn_snapshot  INTEGER,                    -- the snapshot at the end of the last turn
    draft          TEXT,                       -- a rewound prompt, offered again for editing
    title          TEXT                        -- given by its agent
) STRICT;
INSERT INTO sessions (
    id, name, agent, workspace_id, parent_id, pinned, created_at, last_active_at, arrived_at, trashed_at,
    announced_at, head_seq, head_prompt, transcript_id, process, turn_prompt, turn_key, turn_running,
    turn_snapshot, draft)
SELECT
    id, name, agent, workspace_id, parent_id, pinned, created_at, last_active_at, arrived_at, trashed_at,
    announced_at, head_seq, head_prompt, transcript_id, process, turn_prompt, turn_key, turn_running,
    turn_snapshot, draft
FROM old_sessions ORDER BY rowid;
DROP TABLE old_sessions;
CREATE INDEX sessions_by_workspace ON sessions (workspace_id);
CREATE INDEX sessions_by_parent ON sessions (parent_id) WHERE parent_id IS NOT NULL;

CREATE TEMP TABLE old_checkpoints AS SELECT * FROM checkpoints;
DROP TABLE checkpoints;
CREATE TABLE checkpoints (
    -- A snapshot plus a place in the conversation. Checkpoint N is just before prompt N.
    session_id      TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, -- its session
    number          INTEGER NOT NULL, -- people type these, so none is reused
    kind            TEXT NOT NULL,    -- prompt, saved or before_rewind
    name            TEXT,             -- given by `ckpt save NAME`
    snapshot_id     INTEGER,          -- in the session's workspace; NULL if unprotected
    problem         TEXT,             -- why it is unprotected, or why its snapshot is stale
    entry_seq       INTEGER,          -- where the conversation ended; NULL if it was empty
    created_at      TEXT NOT NULL,    -- when it was taken
    end_snapshot_id INTEGER,          -- the files when its turn reported its end
    PRIMARY KEY (session_id, number)
) STRICT, WITHOUT ROWID;
INSERT INTO checkpoints (session_id, number, kind, name, snapshot_id, problem, entry_seq, created_at, end_snapshot_id)
SELECT c.session_id, c.number, c.kind, c.name, c.snapshot_id, c.problem, c.entry_seq, c.created_at,
    (SELECT turn_snapshot FROM sessions s
     WHERE s.id = c.session_id AND turn_prompt = c.number AND NOT turn_running AND turn_snapshot >= c.snapshot_id)
FROM old_checkpoints c;
DROP TABLE old_checkpoints;

-- A call can write several files outside the workspace, so this becomes a JSON array.
UPDATE steps SET outside = json_array(json_object('path', outside, 'existed', json('true')))
WHERE outside IS NOT NULL;

-- The search index has a file of its own.
DROP TABLE search_index;
DROP TABLE search_rows;
DROP TABLE search_sessions;
DROP TABLE search_progress;

DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence (name, seq) SELECT name, seq FROM given_ids;
DROP TABLE given_ids;
