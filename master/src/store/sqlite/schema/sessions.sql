-- Shell sessions that are open, and ended ones that have a recording.
CREATE TABLE shell_sessions (
    id INTEGER NOT NULL PRIMARY KEY,
    agent TEXT NOT NULL,
    user TEXT NOT NULL,
    -- Who may resume it.
    account TEXT NOT NULL,
    -- Packed. It is emptied at the end, since a command's words may be secret.
    purpose BLOB NOT NULL,
    what TEXT NOT NULL,
    -- Microseconds since 1970.
    started INTEGER NOT NULL,
    ended INTEGER,
    outcome TEXT NOT NULL,
    -- The size of its recording when it ended, or 0 before; null if it has none.
    recorded INTEGER
) STRICT;
