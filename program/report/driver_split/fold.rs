//! Finds long repeats in a list, so that they can be shown once.

use std::ops::Range;

const LONGEST_PERIOD: usize = 64;
/// A repeat of fewer items than this is not a long one.
const FEWEST_FOLDED: usize = 8;

#[derive(Debug, PartialEq, Eq)]
pub enum Part {
    Item(usize),
    /// These items go on repeating the `period` items before them. The last round may be cut short.
    Repeats {
        items: Range<usize>,
        period: usize,
    },
}

pub fn fold<T: PartialEq>(items: &[T]) -> Vec<Part> {
    let (mut parts, mut next) = (Vec::new(), 0);
    // The first item since the last fold: a repeat must be of items that the reader can see.
    let mut shown_from = 0;
    while next < items.len() {
        let repeated =
            |period| (next..items.len()).take_while(|&i| items[i] == items[i - period]).count();
        let best = (1..=LONGEST_PERIOD.min(next - shown_from))
            .map(|period| (repeated(period), period))
            .filter(|&(length, period)| length >= period.max(FEWEST_FOLDED))
            .min_by_key(|&(length, period)| (usize::MAX - length, period));
        match best {
            Some((length, period)) => {
                parts.push(Part::Repeats { items: next..next + length, period });
                next += length;
                shown_from = next;
            }
            None => {
                parts.push(Part::Item(next));
                next += 1;
            }
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_cycle_is_shown_once() {
        let repeats = Part::Repeats { items: 3..12, period: 2 };
        let [x, a, b, y] = [0, 1, 2, 12].map(Part::Item);
        assert_eq!(fold(b"xabababababay"), [x, a, b, repeats, y]);
    }

    proptest! {
        #[test]
        fn folding_loses_nothing(items in prop::collection::vec(0..2u8, 0..80)) {
            let mut unfolded = Vec::new();
            for part in fold(&items) {
                match part {
                    Part::Item(i) => unfolded.push(items[i]),
                    Part::Repeats { items, period } => {
                        items.for_each(|i| unfolded.push(unfolded[i - period]));
                    }
                }
            }
            prop_assert_eq!(unfolded, items);
        }
    }
}
