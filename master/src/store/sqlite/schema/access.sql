-- Logins and API tokens. Times are microseconds since 1970.
CREATE TABLE logins (
    hash BLOB NOT NULL PRIMARY KEY,
    backend TEXT NOT NULL,
    name TEXT NOT NULL,
    -- Each ends in a zero byte.
    groups BLOB NOT NULL,
    start INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    checksum INTEGER NOT NULL
) STRICT;

-- The newest row is never removed, so a position is never used twice.
CREATE TABLE audit (
    position INTEGER PRIMARY KEY,
    -- Microseconds since 1970.
    stamp INTEGER NOT NULL UNIQUE,
    user TEXT NOT NULL,
    via TEXT NOT NULL,
    address TEXT,
    action TEXT NOT NULL,
    function TEXT NOT NULL,
    args TEXT NOT NULL,
    jid INTEGER,
    outcome TEXT NOT NULL,
    detail TEXT NOT NULL,
    -- What the row counted for when it was added.
    bytes INTEGER NOT NULL,
    -- Packed.
    ids BLOB NOT NULL
) STRICT;

CREATE INDEX audit_by_job ON audit (jid) WHERE jid IS NOT NULL;

-- The size of the rows up to `measured`. Pruning keeps it, so that adding a row need not.
CREATE TABLE audit_log (
    one INTEGER PRIMARY KEY CHECK (one = 1),
    measured INTEGER NOT NULL,
    bytes INTEGER NOT NULL
) STRICT;

INSERT INTO audit_log VALUES (1, 0, 0);
