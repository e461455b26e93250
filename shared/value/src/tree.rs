//! Looking into, weighing and merging nested values.

use crate::{Map, Value};

/// Follows a path such as `a:b:0`. In a list, a number is an index (negative from the end) and any
/// other step is a key of the first map that has it.
pub fn traverse<'a>(root: &'a Map, path: &str, delimiter: &str) -> Option<&'a Value> {
    let mut steps = path.split(delimiter);
    let first = entry(root, steps.next()?)?;
    steps.try_fold(first, |value, step| match value {
        Value::Map(map) => entry(map, step),
        Value::List(items) => {
            items.iter().find_map(|item| entry(item.as_map()?, step)).or_else(|| {
                let index: isize = step.parse().ok()?;
                items.get(usize::try_from(index).ok().or(items.len().checked_add_signed(index))?)
            })
        }
        _ => None,
    })
}

fn entry<'a>(map: &'a Map, step: &str) -> Option<&'a Value> {
    map.get(step).or_else(|| {
        map.get_key(&match step {
            "True" | "true" => Value::Bool(true),
            "False" | "false" => Value::Bool(false),
            _ => Value::Int(step.parse().ok()?),
        })
    })
}

/// Merges `update` into `base`: maps merge key by key and anything else is replaced. With
/// `merge_lists`, a list gains the items it lacks instead.
pub fn merge(base: &mut Map, update: Map, merge_lists: bool) {
    for (key, new) in update {
        match (base.slot(key), new) {
            (Value::Map(old), Value::Map(new)) => merge(old, new, merge_lists),
            (Value::List(old), Value::List(mut new)) if merge_lists => {
                let known: std::collections::HashSet<&Value> = old.iter().collect();
                new.retain(|item| !known.contains(item));
                old.append(&mut new);
            }
            (old, new) => *old = new,
        }
    }
}

/// About how much memory a value holds.
pub fn weight(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::List(items) => items.iter().map(weight).sum(),
            Value::Map(map) => map.iter().map(|(key, value)| weight(key) + weight(value)).sum(),
            scalar => scalar.as_bytes().map_or(0, <[u8]>::len),
        }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map;

    #[test]
    fn a_path_reaches_through_maps_lists_and_number_keys() {
        let root = map! { "a" => vec![Value::from("x"), map! { 80 => "http" }.into()] };
        assert_eq!(traverse(&root, "a:80", ":"), Some(&"http".into()));
        assert_eq!(traverse(&root, "a:-2", ":"), Some(&"x".into()));
        assert_eq!(traverse(&root, "a:2", ":"), None);
    }

    #[test]
    fn lists_are_replaced_unless_asked_to_merge() {
        for (merge_lists, wanted) in [(false, vec![2, 3]), (true, vec![1, 2, 3])] {
            let mut base = map! { "a" => map! { "l" => vec![1, 2], "kept" => 1 } };
            merge(&mut base, map! { "a" => map! { "l" => vec![2, 3] } }, merge_lists);
            assert_eq!(base, map! { "a" => map! { "l" => wanted, "kept" => 1 } });
        }
    }
}
