CREATE TABLE tokens (
    hash BLOB NOT NULL PRIMARY KEY,
    -- Seconds since 1970.
    expires INTEGER NOT NULL,
    uses_left INTEGER NOT NULL,
    ids TEXT NOT NULL
) STRICT;

-- The keys that each token has let in, so that deleting a key is not undone by its device's token.
CREATE TABLE token_uses (
    token BLOB NOT NULL REFERENCES tokens ON DELETE CASCADE,
    key BLOB NOT NULL,
    PRIMARY KEY (token, key)
) STRICT;
