-- Comments sit inside the parentheses, where SQLite keeps them for `.schema`.
-- Times are UTC, like 2027-01-02T06:00:00.000Z. Paths are relative to the workspace;
-- a byte that is not UTF-8 is written \xNN.
PRAGMA application_id = 1667985524;
PRAGMA user_version = 1;

-- Content

CREATE TABLE frames (
    -- Compressed bytes, shared by the blobs that were stored together.
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    size      INTEGER NOT NULL,         -- bytes once decompressed
    base_blob INTEGER REFERENCES blobs, -- the blob that this frame is a zstd delta against
    data      BLOB NOT NULL             -- one zstd frame
) STRICT;
CREATE INDEX frames_by_base ON frames (base_blob) WHERE base_blob IS NOT NULL;

CREATE TABLE blobs (
    -- One piece of content. In `ckpt sql`, content(id) gives its bytes.
    id       INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused
    hash     BLOB NOT NULL,                     -- blake3 of the plain bytes
    size     INTEGER NOT NULL,                  -- plain bytes
    frame_id INTEGER REFERENCES frames,         -- NULL if it is stored as chunks
    start    INTEGER                            -- its offset in the decompressed frame
) STRICT;
CREATE INDEX blobs_by_hash ON blobs (substr(hash, 1, 8));
CREATE INDEX blobs_by_frame ON blobs (frame_id);

CREATE TABLE chunks (
    -- The pieces of a big blob, each a blob itself.
    blob_id  INTEGER NOT NULL REFERENCES blobs ON DELETE CASCADE,
    seq      INTEGER NOT NULL,
    chunk_id INTEGER NOT NULL REFERENCES blobs,
    PRIMARY KEY (blob_id, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX chunks_by_chunk ON chunks (chunk_id);

-- Files

CREATE TABLE workspaces (
    -- A folder whose files are recorded.
    id       INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused
    path     TEXT NOT NULL UNIQUE,              -- absolute, with symlinks resolved
    identity TEXT                               -- inode and birth time, to find it after a move
) STRICT;

CREATE TABLE snapshots (
    -- A workspace's files at one moment. A scan that finds nothing new adds none.
    workspace_id INTEGER NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    id           INTEGER NOT NULL, -- counts up within the workspace
    complete     INTEGER NOT NULL, -- 0: only the progress of a scan that was cut short
    git_commit   TEXT,             -- HEAD at that moment
    git_branch   TEXT,             -- NULL when detached or outside git
    moved_head   INTEGER NOT NULL, -- HEAD differs from the snapshot before
    created_at   TEXT NOT NULL,
    PRIMARY KEY (workspace_id, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE versions (
    -- What was at a path during a run of snapshots.
    workspace_id  INTEGER NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    path          TEXT NOT NULL,
    from_snapshot INTEGER NOT NULL,         -- the first snapshot that holds it
    to_snapshot   INTEGER,                  -- the first that does not; NULL while current
    mode          INTEGER,                  -- file type and permission bits; NULL if left out
    blob          INTEGER REFERENCES blobs, -- content or link target; NULL for a folder
    left_out      TEXT,                     -- why it was not captured
    PRIMARY KEY (workspace_id, path, from_snapshot)
) STRICT, WITHOUT ROWID;
CREATE INDEX versions_by_blob ON versions (blob) WHERE blob IS NOT NULL;

CREATE TABLE changes (
    -- Each difference between a snapshot and the one before, with its owner. Unlike
    -- file_changes, this has folders, and paths that entered or left capture.
    workspace_id  INTEGER NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    snapshot_id   INTEGER NOT NULL,
    path          TEXT NOT NULL,
    old_mode      INTEGER, -- each side is as in versions; all NULL means absent
    old_blob      INTEGER REFERENCES blobs,
    old_left_out  TEXT,
    new_mode      INTEGER,
    new_blob      INTEGER REFERENCES blobs,
    new_left_out  TEXT,
    source        TEXT NOT NULL,
    session_id    TEXT REFERENCES sessions ON DELETE SET NULL,
    prompt_number INTEGER,
    step          INTEGER,
    shared        INTEGER NOT NULL, -- another session's command was running too
    rewind_id     INTEGER,          -- the rewind that wrote it
    PRIMARY KEY (workspace_id, snapshot_id, path)
) STRICT, WITHOUT ROWID;
CREATE INDEX changes_by_path ON changes (path);
CREATE INDEX changes_by_turn ON changes (session_id, prompt_number, step) WHERE session_id IS NOT NULL;
CREATE INDEX changes_by_old_blob ON changes (old_blob) WHERE old_blob IS NOT NULL;
CREATE INDEX changes_by_new_blob ON changes (new_blob) WHERE new_blob IS NOT NULL;

CREATE TABLE inherited_changes (
    -- The changes that a fork in the same folder owns together with its parent.
    session_id  TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    snapshot_id INTEGER NOT NULL,
    path        TEXT NOT NULL,
    in_history  INTEGER NOT NULL, -- 0 if the turn that made it came after the fork's starting point
    PRIMARY KEY (session_id, snapshot_id, path)
) STRICT, WITHOUT ROWID;

CREATE TABLE path_marks (
    -- What must be remembered about a path, whatever the ignore rules say later.
    workspace_id INTEGER NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    mark         TEXT NOT NULL, -- ignored: it once was; wanted: capture it anyway; forgotten: a glob
    path         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, mark, path)
) STRICT, WITHOUT ROWID;

-- Conversations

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
    draft          TEXT                        -- a rewound prompt, offered again for editing
) STRICT;
CREATE INDEX sessions_by_workspace ON sessions (workspace_id);
CREATE INDEX sessions_by_parent ON sessions (parent_id) WHERE parent_id IS NOT NULL;

CREATE TABLE prompts (
    -- What the user asked.
    session_id    TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, -- its session
    number        INTEGER NOT NULL, -- that of the checkpoint just before it
    parent_number INTEGER,          -- the prompt that it followed
    active        INTEGER NOT NULL, -- 0 once a rewind has abandoned it
    mid_turn      INTEGER NOT NULL, -- 1 if typed while the agent was working
    hooked        INTEGER NOT NULL, -- 0 if only a transcript told of it
    awaited       INTEGER NOT NULL, -- 1 until its line shows up in the transcript
    turn_key      TEXT,             -- the agent's id for the turn
    entry_seq     INTEGER,          -- its place in the conversation
    created_at    TEXT NOT NULL,    -- when it was sent
    text          TEXT NOT NULL,    -- as typed
    PRIMARY KEY (session_id, number)
) STRICT;
CREATE INDEX prompts_awaited ON prompts (session_id, number) WHERE awaited;

CREATE TABLE checkpoints (
    -- A snapshot plus a place in the conversation. Checkpoint N is just before prompt N.
    session_id  TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, -- its session
    number      INTEGER NOT NULL, -- people type these, so none is reused
    kind        TEXT NOT NULL,    -- prompt, saved or before_rewind
    name        TEXT,             -- given by `ckpt save NAME`
    snapshot_id INTEGER,          -- in the session's workspace; NULL if unprotected
    problem     TEXT,             -- why it is unprotected, or why its snapshot is stale
    entry_seq   INTEGER,          -- where the conversation ended; NULL if it was empty
    created_at  TEXT NOT NULL,    -- when it was taken
    PRIMARY KEY (session_id, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE entries (
    -- The conversation as a tree. The path from the root to an entry is what the model sees there.
    session_id    TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq           INTEGER NOT NULL,
    parent_seq    INTEGER,                  -- NULL at the start, and after a compaction
    prompt_number INTEGER,                  -- the latest prompt when it was added
    active        INTEGER NOT NULL,
    blob          INTEGER REFERENCES blobs, -- the agent's original line
    agent         TEXT,                     -- whose format the line is in
    PRIMARY KEY (session_id, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX entries_by_blob ON entries (blob) WHERE blob IS NOT NULL;

CREATE TABLE messages (
    -- The entries that people wrote or read, in plain text.
    id            INTEGER PRIMARY KEY AUTOINCREMENT, -- counts up across all sessions
    session_id    TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, -- its session
    seq           INTEGER NOT NULL, -- its order within the session
    prompt_number INTEGER,          -- the turn that it belongs to
    role          TEXT NOT NULL,    -- user, assistant, tool or summary
    active        INTEGER NOT NULL, -- 1 if the model would be shown it now
    copied        INTEGER NOT NULL, -- 1 if a summary carried it over from an earlier row
    created_at    TEXT NOT NULL,    -- when it was written
    text          TEXT NOT NULL,    -- of a tool's input or output, only the start
    UNIQUE (session_id, seq)
) STRICT;

CREATE TABLE steps (
    -- The rows behind tool_calls.
    session_id    TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    prompt_number INTEGER NOT NULL,
    step          INTEGER NOT NULL,
    key           TEXT NOT NULL, -- the agent's id for the call
    name          TEXT NOT NULL,
    failed        INTEGER,
    snapshot_id   INTEGER,       -- the files just before it; NULL if unprotected
    entry_seq     INTEGER,       -- where the conversation ended just before it
    outside       TEXT,          -- a file outside the workspace that it wrote
    created_at    TEXT NOT NULL,
    summary       TEXT NOT NULL,
    PRIMARY KEY (session_id, prompt_number, step)
) STRICT, WITHOUT ROWID;
CREATE INDEX steps_by_key ON steps (session_id, key);

CREATE TABLE transcripts (
    -- An id by which an agent or a harness knows a session. A rewind leads to a new one.
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    agent      TEXT NOT NULL,
    key        TEXT NOT NULL, -- the agent's own id
    path       TEXT,          -- the agent's file
    cursor     TEXT,          -- how far it has been read, as JSON
    tip_seq    INTEGER,       -- the entry that it ends with
    held_back  INTEGER NOT NULL DEFAULT 0, -- a prompt was stopped once because it is superseded
    UNIQUE (session_id, agent, key)
) STRICT;
CREATE INDEX transcripts_by_key ON transcripts (key);

CREATE TABLE line_keys (
    -- Which entry a transcript means by each of its own line ids.
    transcript_id INTEGER NOT NULL REFERENCES transcripts ON DELETE CASCADE,
    key           INTEGER NOT NULL, -- 64 bits of the id's blake3
    seq           INTEGER NOT NULL,
    PRIMARY KEY (transcript_id, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE event_ids (
    -- The ids of `ckpt record` events, so that one sent twice is recorded once.
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    id         TEXT NOT NULL,
    checkpoint INTEGER, -- the answer that a prompt got
    PRIMARY KEY (session_id, id)
) STRICT, WITHOUT ROWID;

-- Work in progress

CREATE TABLE claims (
    -- Who owns the changes that the next snapshot finds.
    id            INTEGER PRIMARY KEY, -- in order of starting
    session_id    TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    kind          TEXT NOT NULL,       -- call, turn, afterwards, background or gap
    prompt_number INTEGER,
    step          INTEGER,
    paths         TEXT,                -- a JSON array; NULL claims any path
    detached      INTEGER NOT NULL,    -- may outlive its turn, as a subagent's call does
    lost          INTEGER NOT NULL,    -- will never report its end
    process       TEXT,                -- it is lost when this process dies
    created_at    TEXT NOT NULL,
    asked         INTEGER NOT NULL     -- the call waited for the user's permission
) STRICT;

CREATE TABLE rewinds (
    -- Each rewind, revert, summary, undo and redo.
    id               INTEGER PRIMARY KEY AUTOINCREMENT, -- in order, across all sessions
    session_id       TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, -- its session
    kind             TEXT NOT NULL,    -- rewind, revert, summary, undo or redo
    target           TEXT NOT NULL,    -- the checkpoint that was named
    state            TEXT NOT NULL,    -- unfinished, done or reversed
    before_number    INTEGER NOT NULL, -- the before_rewind checkpoint
    reverses_id      INTEGER,          -- the row that an undo or redo reverses
    moves_head       INTEGER NOT NULL, -- 1 if it changes the conversation
    head_seq         INTEGER,          -- the entry that it ends the conversation with
    transcript_id    INTEGER,          -- the transcript that the head follows afterwards
    old_transcript_id INTEGER,         -- the one that it followed before
    offered_prompt   INTEGER,          -- the prompt that is offered again for editing
    created_at       TEXT NOT NULL     -- when it began
) STRICT;
CREATE INDEX rewinds_by_session ON rewinds (session_id);

CREATE TABLE unfinished_writes (
    -- The plan of a rewind that is being applied. After a crash, this is what continues.
    workspace_id INTEGER NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    path         TEXT NOT NULL,
    rewind_id    INTEGER NOT NULL REFERENCES rewinds ON DELETE CASCADE,
    old_mode     INTEGER,
    old_blob     INTEGER REFERENCES blobs,
    new_mode     INTEGER,
    new_blob     INTEGER REFERENCES blobs,
    PRIMARY KEY (workspace_id, rewind_id, path)
) STRICT, WITHOUT ROWID;

CREATE TABLE notices (
    -- What a session's user or model has yet to be told.
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    audience   TEXT NOT NULL, -- user or model
    text       TEXT NOT NULL
) STRICT;

CREATE TABLE upkeep (
    -- What cleanup remembers from one run to the next.
    key   TEXT PRIMARY KEY,
    value ANY NOT NULL
) STRICT, WITHOUT ROWID;

-- Caches: ckpt rebuilds these if they are emptied.

CREATE TABLE listings (
    -- A folder's names, each with a fingerprint of its stat.
    workspace_id INTEGER NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    path         TEXT NOT NULL,
    unsettled    INTEGER NOT NULL, -- must be looked at even if the watcher reports nothing
    data         BLOB NOT NULL,
    UNIQUE (workspace_id, path)
) STRICT;
CREATE INDEX listings_unsettled ON listings (workspace_id) WHERE unsettled;

CREATE TABLE line_counts (
    -- The size of the diff between two blobs; 0 stands for no file.
    old_blob INTEGER NOT NULL,
    new_blob INTEGER NOT NULL,
    added    INTEGER NOT NULL,
    removed  INTEGER NOT NULL,
    PRIMARY KEY (old_blob, new_blob)
) STRICT, WITHOUT ROWID;

CREATE VIRTUAL TABLE search_index USING fts5 (
    -- Pieces of words, by search_rows.id. It holds no text, and is filled when `ckpt search` runs.
    grams, content = '', columnsize = 0, detail = none, tokenize = ascii
);

CREATE TABLE search_rows (
    -- What each row of search_index stands for: a message, or some steps of one turn.
    id            INTEGER PRIMARY KEY,
    message_id    INTEGER, -- the message may be gone
    session_id    TEXT REFERENCES sessions ON DELETE CASCADE, -- NULL for a message
    prompt_number INTEGER,
    first_step    INTEGER,
    last_step     INTEGER
) STRICT;
CREATE INDEX search_rows_by_turn ON search_rows (session_id, prompt_number, last_step)
    WHERE session_id IS NOT NULL;

CREATE TABLE search_sessions (
    -- How far each session is in search_index.
    session_id     TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    row_count      INTEGER NOT NULL,
    last_active_at TEXT -- the session's, when all its steps were in; NULL if some may be missing
) STRICT, WITHOUT ROWID;

CREATE TABLE search_progress (
    -- One row. Delete it, and the next search builds the index afresh.
    last_message INTEGER NOT NULL,
    last_row     INTEGER NOT NULL
) STRICT;

-- Views

CREATE VIEW tool_calls (
    -- Each step of a turn.
    session_id,    -- its session
    prompt_number, -- its turn
    step,          -- 1, 2, 3... within the turn
    name,          -- the tool
    summary,       -- the command or path
    failed,        -- 1 if it reported a failure
    created_at     -- when it started
) AS SELECT session_id, prompt_number, step, name, summary, coalesce(failed, 0), created_at FROM steps;

CREATE VIEW file_changes (
    -- Each change to a file or symlink, once, with its owner.
    workspace_id,  -- where it happened
    source,        -- agent, user, rewind or unsure
    session_id,    -- NULL for the user, and once the session is gone
    prompt_number, -- the turn that made it
    step,          -- the tool call that made it
    path,          -- relative to the workspace
    change,        -- added, modified or deleted
    old_blob,      -- NULL if added
    new_blob,      -- NULL if deleted
    old_mode,      -- file type and permission bits, as in stat(2)
    new_mode,      -- likewise
    snapshot_id,   -- orders the changes of one workspace
    created_at     -- when it was noticed
) AS SELECT c.workspace_id, source, session_id, prompt_number, step, path,
    CASE WHEN old_blob IS NULL THEN 'added' WHEN new_blob IS NULL THEN 'deleted' ELSE 'modified' END,
    old_blob, new_blob, old_mode, new_mode, snapshot_id, s.created_at
FROM changes c CROSS JOIN snapshots s ON s.workspace_id = c.workspace_id AND s.id = c.snapshot_id
WHERE old_left_out IS NULL AND new_left_out IS NULL AND coalesce(old_blob, new_blob) IS NOT NULL;

CREATE VIEW checkpoint_files (
    -- The files and symlinks that each checkpoint holds.
    session_id, -- the checkpoint's session
    number,     -- the checkpoint's number
    path,       -- relative to the workspace
    mode,       -- file type and permission bits, as in stat(2)
    size,       -- bytes
    blob        -- the content, or a symlink's target
) AS SELECT c.session_id, c.number, v.path, v.mode, b.size, v.blob
FROM checkpoints c
JOIN sessions s ON s.id = c.session_id
JOIN versions v ON v.workspace_id = s.workspace_id AND v.from_snapshot <= c.snapshot_id
    AND (v.to_snapshot IS NULL OR v.to_snapshot > c.snapshot_id)
JOIN blobs b ON b.id = v.blob;
