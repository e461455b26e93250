CREATE TABLE budgets (
    agent TEXT NOT NULL PRIMARY KEY REFERENCES agents ON DELETE CASCADE,
    -- Bytes in a month, and in a second.
    cap INTEGER,
    rate INTEGER,
    month_starts INTEGER NOT NULL,
    -- Seconds since 1970.
    lifted_until INTEGER NOT NULL
) STRICT;

-- The bytes that each device has sent and received in a day, or in a month.
CREATE TABLE usage (
    agent TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
    is_month INTEGER NOT NULL,
    -- Days since 1970.
    start INTEGER NOT NULL,
    sent INTEGER NOT NULL,
    received INTEGER NOT NULL,
    PRIMARY KEY (agent, is_month, start)
) STRICT, WITHOUT ROWID;
