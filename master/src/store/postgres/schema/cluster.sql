-- Who coordinates. The term is a key, so that only a change of it waits for the coordinator's commits.
CREATE TABLE lease (
    one bigint PRIMARY KEY CHECK (one = 1),
    -- Null once it has been released.
    holder text,
    term bigint NOT NULL UNIQUE,
    expiry timestamptz NOT NULL
);

INSERT INTO lease VALUES (1, NULL, 0, now());

CREATE TABLE members (
    name text COLLATE "C" PRIMARY KEY,
    about bytea NOT NULL,
    seen timestamptz NOT NULL
);

CREATE TABLE memos (name text COLLATE "C" PRIMARY KEY, value bytea NOT NULL);
