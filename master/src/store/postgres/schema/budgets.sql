CREATE TABLE budgets (
    agent text COLLATE "C" PRIMARY KEY REFERENCES agents ON DELETE CASCADE,
    cap bigint,
    rate bigint,
    month_starts bigint NOT NULL,
    lifted_until bigint NOT NULL
);

CREATE TABLE usage (
    agent text COLLATE "C" NOT NULL REFERENCES agents ON DELETE CASCADE,
    is_month boolean NOT NULL,
    start bigint NOT NULL,
    sent bigint NOT NULL,
    received bigint NOT NULL,
    PRIMARY KEY (agent, is_month, start)
);
