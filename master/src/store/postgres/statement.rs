//! Puts the store's statements into PostgreSQL's words. Only the program's own text comes here.

/// What the arrays of a statement for many sets are called. Its column `n` counts the sets from 1.
const GIVEN: &str = "given";

/// Numbers the parameters as SQLite does, where a bare `?` follows the highest so far, and writes
/// `prefix` before each number. Gives the highest too.
fn numbered(sql: &str, prefix: &str) -> (String, usize) {
    let mut pieces = sql.split('?');
    let (mut out, mut highest) = (pieces.next().unwrap_or_default().to_owned(), 0);
    for piece in pieces {
        let rest = piece.trim_start_matches(|it: char| it.is_ascii_digit());
        let number = piece[..piece.len() - rest.len()].parse().unwrap_or(highest + 1);
        highest = highest.max(number);
        out.extend([prefix, &number.to_string(), rest]);
    }
    (out, highest)
}

pub(super) fn plain(sql: &str) -> String {
    numbered(sql, "$").0
}

/// Splits before the first of these words that is in no brackets, or else at the end.
fn split_before<'a>(sql: &'a str, words: &[&str]) -> (&'a str, &'a str) {
    let mut depth = 0;
    let found = sql.char_indices().find(|&(at, letter)| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        depth == 0 && words.iter().any(|word| sql[at..].starts_with(word))
    });
    sql.split_at(found.map_or(sql.len(), |(at, _)| at))
}

/// Makes of a statement one that takes an array for each parameter, and does its work for each set.
/// A `SELECT` gives the set's number before its own columns.
pub(super) fn for_each(sql: &str) -> String {
    let (sql, count) = numbered(sql.trim_start(), &format!("{GIVEN}.p"));
    let list = |prefix| Vec::from_iter((1..=count).map(|it| format!("{prefix}{it}"))).join(", ");
    let given = format!("unnest({}) WITH ORDINALITY AS {GIVEN} ({}, n)", list("$"), list("p"));
    // The offset keeps the planner from merging the two, so each set is one look into an index.
    let each = |columns, query| {
        format!(
            "SELECT {columns} FROM {given}, LATERAL (SELECT * FROM ({query}) AS one OFFSET 0) AS found
             ORDER BY {GIVEN}.n"
        )
    };
    match sql.split_whitespace().next().unwrap_or_default() {
        "INSERT" => {
            let (head, rest) = split_before(&sql, &["VALUES", "SELECT"]);
            let (source, tail) = split_before(rest, &["ON CONFLICT"]);
            let values = source.strip_prefix("VALUES").map(str::trim);
            match values.and_then(|it| it.strip_prefix('(')?.strip_suffix(')')) {
                Some(values) => format!("{head}SELECT {values} FROM {given} {tail}"),
                None => format!("{head}{} {tail}", each("found.*", source)),
            }
        }
        verb @ ("UPDATE" | "DELETE") => {
            let (head, tail) = split_before(&sql, &["WHERE"]);
            format!("{head}{} {given} {tail}", if verb == "UPDATE" { "FROM" } else { "USING" })
        }
        _ => each(&format!("{GIVEN}.n, found.*"), &sql),
    }
}

/// As [`for_each`], for an `UPDATE` or a `DELETE` that gives the numbers of the sets that found a row.
pub(super) fn for_each_counted(sql: &str) -> String {
    format!("{} RETURNING {GIVEN}.n", for_each(sql))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_parameter_follows_the_highest() {
        assert_eq!(plain("f(?, ?3, ?1, ?) + ?"), "f($1, $3, $1, $4) + $5");
    }

    #[test]
    fn the_arrays_go_before_the_statements_own_condition() {
        assert_eq!(
            for_each("UPDATE t SET a = (SELECT 1 WHERE b) WHERE c = ?"),
            "UPDATE t SET a = (SELECT 1 WHERE b) FROM unnest($1) WITH ORDINALITY AS given (p1, n) \
             WHERE c = given.p1"
        );
    }
}
