-- Format 2. A table that people query is made anew, so that `.schema` shows each column with its
-- comment. Foreign keys are off meanwhile, so dropping a table takes no other rows with it.
-- Big tables are never made anew. Each ALTER TABLE reads its table once, so they get few of those.
PRAGMA user_version = 2;

-- Dropping a table forgets which ids it has given out.
CREATE TEMP TABLE given_ids AS SELECT name, seq FROM sqlite_sequence;

-- Files

CREATE TEMP TABLE old_workspaces AS SELECT id, path, identity FROM workspaces;
DROP TABLE workspaces;
CREATE TABLE workspaces (
    -- A folder whose files are recorded.
    id        INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused
    path      TEXT NOT NULL,                     -- absolute, with symlinks resolved
    identity  TEXT,                              -- inode and birth time, to find it after a move
    mode      INTEGER,                           -- the folder's permission bits, to make it again
    displaced INTEGER NOT NULL DEFAULT 0,        -- 1 if another folder took its path, and this one is made up
    retired   INTEGER NOT NULL DEFAULT 0         -- 1 while cleanup removes it; its path is free again
) STRICT;
INSERT INTO workspaces (id, path, identity, displaced, retired)
SELECT id, path, identity, path GLOB '*.removed-' || id, path = 'removed ' || id FROM old_workspaces;
DROP TABLE old_workspaces;
CREATE UNIQUE INDEX workspaces_by_path ON workspaces (path) WHERE NOT retired;

CREATE TABLE worktrees (
    -- The workspaces that are linked worktrees of a git repository.
    workspace_id INTEGER PRIMARY KEY REFERENCES workspaces ON DELETE CASCADE,
    repository   TEXT NOT NULL -- its main folder, which may outlast it
) STRICT;

-- How HEAD came to differ from the snapshot before: own, switch or merge. NULL if that is not known.
ALTER TABLE snapshots ADD COLUMN head_move TEXT;
-- 1 if it found the whole folder gone, and a rewind has made that again.
ALTER TABLE snapshots ADD COLUMN is_wipe INTEGER NOT NULL DEFAULT 0;

CREATE TABLE git_refs (
    -- Where a branch or a stash pointed during a run of snapshots.
    workspace_id  INTEGER NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    name          TEXT NOT NULL,    -- refs/heads/NAME, or refs/stash for each stash
    git_commit    TEXT NOT NULL,
    from_snapshot INTEGER NOT NULL, -- as in versions
    to_snapshot   INTEGER CHECK (to_snapshot >= from_snapshot)
) STRICT;
CREATE INDEX git_refs_by_end ON git_refs (workspace_id, to_snapshot);

-- 1 if it was captured as data, which is private and can be evicted, rather than as source.
ALTER TABLE versions ADD COLUMN is_data INTEGER NOT NULL DEFAULT 0;

ALTER TABLE changes ADD COLUMN is_data INTEGER NOT NULL DEFAULT 0;

-- The owner that the snapshot gave a change. All NULL unless that was corrected. The step stays in `step`.
ALTER TABLE changes ADD COLUMN first_source TEXT;
ALTER TABLE changes ADD COLUMN first_session_id TEXT REFERENCES sessions ON DELETE SET NULL;
ALTER TABLE changes ADD COLUMN first_prompt_number INTEGER;
-- The evidence that decided the owner, and the name of another program that wrote meanwhile.
-- The reason is `named` whenever the call named the path as one that it writes, and owns the change.
ALTER TABLE changes ADD COLUMN reason TEXT;
ALTER TABLE changes ADD COLUMN writer TEXT;
CREATE INDEX changes_by_first_session ON changes (first_session_id) WHERE first_session_id IS NOT NULL;

-- A second record of which rewind wrote a change, so that undo notices a damaged row.
CREATE INDEX changes_by_rewind ON changes (rewind_id) WHERE rewind_id IS NOT NULL;

CREATE TEMP TABLE old_inherited_changes AS
SELECT session_id, snapshot_id, path, workspace_id, in_history
FROM inherited_changes JOIN sessions ON id = session_id;
DROP TABLE inherited_changes;
CREATE TABLE inherited_changes (
    -- The changes that a fork in the same folder owns together with its parent.
    session_id   TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    snapshot_id  INTEGER NOT NULL,
    path         TEXT NOT NULL,
    workspace_id INTEGER NOT NULL,
    in_history   INTEGER NOT NULL, -- 0 if the turn that made it came after the fork's starting point
    PRIMARY KEY (session_id, snapshot_id, path, workspace_id),
    CHECK (in_history IN (0, 1))
) STRICT, WITHOUT ROWID;
INSERT INTO inherited_changes (session_id, snapshot_id, path, workspace_id, in_history)
SELECT session_id, snapshot_id, path, workspace_id, in_history FROM old_inherited_changes;
DROP TABLE old_inherited_changes;

-- Conversations

CREATE TEMP TABLE old_sessions AS SELECT * FROM sessions ORDER BY rowid;
DROP TABLE sessions;
CREATE TABLE sessions (
    -- One conversation with its checkpoints.
    id             TEXT PRIMARY KEY,           -- stays the same through rewinds
    name           TEXT UNIQUE,                -- given by the user
    agent          TEXT NOT NULL,              -- such as claude or codex; or shell or record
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

CREATE TABLE session_workspaces (
    -- The further workspaces of a session, beside its own in sessions.workspace_id.
    session_id   TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    workspace_id INTEGER NOT NULL REFERENCES workspaces,
    is_current   INTEGER NOT NULL DEFAULT 0, -- 1 if the agent was here when the user last typed something
    PRIMARY KEY (session_id, workspace_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX session_workspaces_by_workspace ON session_workspaces (workspace_id);

CREATE TABLE checkpoint_snapshots (
    -- A checkpoint's files in a further workspace.
    session_id   TEXT NOT NULL,
    number       INTEGER NOT NULL,
    workspace_id INTEGER NOT NULL,
    snapshot_id  INTEGER NOT NULL,
    PRIMARY KEY (session_id, workspace_id, number),
    FOREIGN KEY (session_id, number) REFERENCES checkpoints ON DELETE CASCADE ON UPDATE CASCADE,
    FOREIGN KEY (session_id, workspace_id) REFERENCES session_workspaces ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

CREATE TABLE model_requests (
    -- Each request to a model, once. A fork gets no copies.
    session_id         TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    key                INTEGER NOT NULL UNIQUE, -- 64 bits of the blake3 of the agent's id for it
    prompt_number      INTEGER,
    model              TEXT,
    input_tokens       INTEGER NOT NULL,
    output_tokens      INTEGER NOT NULL,
    cache_read_tokens  INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    PRIMARY KEY (session_id, key),
    CHECK (min(input_tokens, output_tokens, cache_read_tokens, cache_write_tokens) >= 0)
) STRICT, WITHOUT ROWID;

CREATE VIEW usage (
    -- Each request to a model, once, with those of subagents. The four counts do not overlap.
    session_id,        -- the session that made it, and none of its forks
    prompt_number,     -- the turn that made it
    model,             -- as the agent names it
    input_tokens,      -- neither read from the cache nor written to it
    output_tokens,     -- with reasoning
    cache_read_tokens, -- input that was read from the cache
    cache_write_tokens -- input that was written to the cache
) AS SELECT session_id, prompt_number, model, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens
FROM model_requests;

CREATE TABLE usage_counts (
    -- When a session's subagents were last counted. Its own requests are counted as its transcript is read.
    session_id TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    counted_at TEXT -- NULL if even its own requests are still to be counted
) STRICT, WITHOUT ROWID;
INSERT INTO usage_counts (session_id) SELECT id FROM sessions;

-- Work in progress

-- The further workspace that is claimed. NULL for the session's own.
ALTER TABLE claims ADD COLUMN workspace_id INTEGER;
-- A JSON array of the paths that a command names as ones that it writes.
ALTER TABLE claims ADD COLUMN named_paths TEXT;

CREATE INDEX rewinds_unfinished ON rewinds (id) WHERE state = 'unfinished';

CREATE TABLE picks (
    -- The turns whose changes a pick applied. What it wrote has its id in changes.rewind_id.
    rewind_id    INTEGER PRIMARY KEY REFERENCES rewinds ON DELETE CASCADE,
    session_id   TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    first_prompt INTEGER NOT NULL,
    last_prompt  INTEGER NOT NULL CHECK (last_prompt >= first_prompt)
) STRICT;

-- Caches

CREATE TEMP TABLE old_listings AS SELECT workspace_id, path, unsettled, data FROM listings;
DROP TABLE listings;
CREATE TABLE listings (
    -- A folder's names, each with a fingerprint of its stat. A large folder has several rows.
    workspace_id INTEGER NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    path         TEXT NOT NULL,
    start        BLOB NOT NULL,    -- the row has the names from this one on; empty in the first
    unsettled    INTEGER NOT NULL, -- must be looked at even if the watcher reports nothing
    data         BLOB NOT NULL,
    UNIQUE (workspace_id, path, start),
    CONSTRAINT valid_listing CHECK (unsettled IN (0, 1))
) STRICT;
INSERT INTO listings SELECT workspace_id, path, x'', unsettled, data FROM old_listings;
DROP TABLE old_listings;
CREATE INDEX listings_unsettled ON listings (workspace_id) WHERE unsettled;

DROP TABLE line_counts;
CREATE TABLE line_counts (
    -- The size of the diff between two blobs. A side that has no file is NULL.
    old_blob INTEGER,
    new_blob INTEGER,
    added    INTEGER NOT NULL CHECK (added >= 0),
    removed  INTEGER NOT NULL CHECK (removed >= 0)
) STRICT;
CREATE INDEX line_counts_by_sides ON line_counts (old_blob, new_blob);

-- The search index has a file of its own.
DROP TABLE search_index;
DROP TABLE search_rows;
DROP TABLE search_sessions;
DROP TABLE search_progress;

-- Constraints
--
-- A row that fails one would keep its store from opening, so each says only what format 1 ensured.
-- Where every row gets that far, a list is spelled with OR: for IN, SQLite builds a table for each row.

ALTER TABLE blobs ADD CONSTRAINT valid_blob CHECK (length(hash) = 32 AND (frame_id IS NULL) = (start IS NULL));
ALTER TABLE chunks ADD CONSTRAINT valid_chunk CHECK (seq >= 0);
ALTER TABLE workspaces ADD CONSTRAINT valid_workspace CHECK (
    displaced IN (0, 1) AND retired IN (0, 1) AND (mode IS NULL OR mode BETWEEN 0 AND 4095));
ALTER TABLE snapshots ADD CONSTRAINT valid_snapshot CHECK (
    complete IN (0, 1) AND moved_head IN (0, 1) AND is_wipe IN (0, 1)
    AND (head_move IS NULL OR head_move IN ('own', 'switch', 'merge')));

-- The reasons after `forgotten` say that it is rebuildable; a swap, lock or pid file; a database
-- server's folder; data while that is turned off, beyond its limits or beyond the hook's time; a
-- database that could not be verified; data that made room for other data; outside the workspaces;
-- in the cloud.
ALTER TABLE versions ADD CONSTRAINT valid_version CHECK (
    is_data IN (0, 1) AND (to_snapshot IS NULL OR to_snapshot >= from_snapshot)
    AND (mode IS NULL) != (left_out IS NULL) AND (blob IS NULL OR mode IS NOT NULL)
    AND (left_out IS NULL OR left_out IN (
        'ignored', 'excluded', 'too_large', 'unreadable', 'unstable', 'special', 'repository', 'worktree', 'store',
        'forgotten', 'rebuildable', 'transient', 'server', 'turned_off', 'no_room', 'no_time', 'unverified', 'evicted',
        'unnamed', 'in_cloud')));
ALTER TABLE changes ADD CONSTRAINT valid_change CHECK (
    (source = 'agent' OR source = 'user' OR source = 'rewind' OR source = 'unsure') AND shared IN (0, 1)
    AND (old_blob IS NULL OR old_mode IS NOT NULL) AND (old_left_out IS NULL OR old_mode IS NULL AND old_left_out IN (
        'ignored', 'excluded', 'too_large', 'unreadable', 'unstable', 'special', 'repository', 'worktree', 'store',
        'forgotten', 'rebuildable', 'transient', 'server', 'turned_off', 'no_room', 'no_time', 'unverified', 'evicted',
        'unnamed', 'in_cloud'))
    AND (new_blob IS NULL OR new_mode IS NOT NULL) AND (new_left_out IS NULL OR new_mode IS NULL AND new_left_out IN (
        'ignored', 'excluded', 'too_large', 'unreadable', 'unstable', 'special', 'repository', 'worktree', 'store',
        'forgotten', 'rebuildable', 'transient', 'server', 'turned_off', 'no_room', 'no_time', 'unverified', 'evicted',
        'unnamed', 'in_cloud'))
    AND iif(first_source IS NULL, coalesce(first_session_id, first_prompt_number) IS NULL,
        first_source IN ('agent', 'user', 'rewind', 'unsure'))
    AND (reason IS NULL OR reason IN (
        'time', 'named', 'deleted', 'lockfile', 'only_call_wrote', 'only_other_wrote', 'both_wrote', 'unobserved')));

-- A path is `announced`, once the user was told that it is stored as data; `growing`, that it fills the store.
ALTER TABLE path_marks ADD CONSTRAINT valid_mark CHECK (
    mark = 'ignored' OR mark IN ('wanted', 'rebuildable', 'forgotten', 'announced', 'growing'));

ALTER TABLE sessions ADD CONSTRAINT valid_session CHECK (pinned IN (0, 1) AND turn_running IN (0, 1));
ALTER TABLE prompts ADD CONSTRAINT valid_prompt CHECK (
    number >= 1 AND active IN (0, 1) AND mid_turn IN (0, 1) AND hooked IN (0, 1) AND awaited IN (0, 1));
ALTER TABLE checkpoints ADD CONSTRAINT valid_checkpoint CHECK (
    number >= 1 AND (kind = 'prompt' OR kind = 'saved' OR kind = 'before_rewind'));
ALTER TABLE entries ADD CONSTRAINT valid_entry CHECK (
    seq >= 1 AND active IN (0, 1) AND (blob IS NULL) = (agent IS NULL));
ALTER TABLE messages ADD CONSTRAINT valid_message CHECK (
    (role = 'tool' OR role = 'assistant' OR role = 'user' OR role = 'summary')
    AND active IN (0, 1) AND copied IN (0, 1));
ALTER TABLE steps ADD CONSTRAINT valid_step CHECK (
    prompt_number >= 0 AND step >= 1 AND (failed IS NULL OR failed IN (0, 1)));
ALTER TABLE transcripts ADD CONSTRAINT valid_transcript CHECK (held_back IN (0, 1));

ALTER TABLE claims ADD CONSTRAINT valid_claim CHECK (
    (kind = 'call' OR kind = 'turn' OR kind = 'afterwards' OR kind = 'background' OR kind = 'gap')
    AND detached IN (0, 1) AND lost IN (0, 1) AND asked IN (0, 1));
ALTER TABLE rewinds ADD CONSTRAINT valid_rewind CHECK (
    kind IN ('rewind', 'revert', 'summary', 'undo', 'redo', 'pick', 'bisect')
    AND state IN ('unfinished', 'done', 'reversed')
    AND (moves_head = 1 OR moves_head = 0 AND coalesce(head_seq, transcript_id, offered_prompt) IS NULL));
ALTER TABLE unfinished_writes ADD CONSTRAINT valid_write CHECK (
    (old_blob IS NULL OR old_mode IS NOT NULL) AND (new_blob IS NULL OR new_mode IS NOT NULL));
ALTER TABLE notices ADD CONSTRAINT valid_notice CHECK (audience IN ('user', 'model'));

DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence (name, seq) SELECT name, seq FROM given_ids;
DROP TABLE given_ids;
