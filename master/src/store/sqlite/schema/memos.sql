-- What a coordinator leaves for the next, where that may run on another machine.
CREATE TABLE memos (name TEXT NOT NULL PRIMARY KEY, value BLOB NOT NULL) STRICT;
