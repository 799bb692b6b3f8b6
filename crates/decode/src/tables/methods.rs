//! The engines' methods: their names, and the fields of those that start work.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Serialize;

use super::{Row, bit_range, number, rows};
use crate::{Named, bits};

/// The name of the method at `offset` in `class`. Every element of an array has the array's name.
pub fn method(class: u32, offset: u32) -> Option<&'static str> {
    static METHODS: LazyLock<HashMap<(u32, u32), &str>> = LazyLock::new(|| {
        let mut methods = HashMap::new();
        for row in rows(include_str!("../../tables/methods.tsv")) {
            let (first, count, stride) = (number(row[0]), number(row[2]), number(row[3]));
            for class in classes(row[4]) {
                methods.extend((0..count).map(|i| ((class, first + i * stride), row[1])));
            }
        }
        methods
    });
    METHODS.get(&(class, offset)).copied()
}

fn classes(cell: &str) -> impl Iterator<Item = u32> {
    cell.split(' ').map(|class| number(&format!("0x{class}")))
}

/// One field of a method's word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Flag {
    /// `None` for the bits that are in no known field.
    pub field: Option<&'static str>,
    #[serde(flatten)]
    pub value: Named,
}

/// The fields of `word` that are not 0, if the tables have this method's.
pub(crate) fn flags(class: u32, method: &str, word: u32) -> Vec<Flag> {
    static FIELDS: LazyLock<HashMap<(u32, &str), Vec<Row>>> = LazyLock::new(|| {
        let mut fields = HashMap::<_, Vec<_>>::new();
        for row in rows(include_str!("../../tables/method_fields.tsv")) {
            classes(row[4])
                .for_each(|it| fields.entry((it, row[0])).or_default().push(row.clone()));
        }
        fields.values_mut().for_each(|rows| rows.sort_by_key(|row| bit_range(row[2])));
        fields
    });
    let Some(fields) = FIELDS.get(&(class, method)) else { return Vec::new() };
    let (mut flags, mut unknown) = (Vec::new(), word);
    for row in fields {
        let (high, low) = bit_range(row[2]);
        let value = bits(word, high, low);
        unknown &= !(value << low);
        let mut names = row[3].split(' ').filter_map(|pair| pair.split_once('='));
        let name = names.find(|(known, _)| number(known) == value).map(|(_, name)| name);
        flags.push(Flag { field: Some(row[1]), value: Named { number: value, name } });
    }
    flags.push(Flag { field: None, value: Named { number: unknown, name: None } });
    flags.retain(|flag| flag.value.number != 0);
    flags
}
