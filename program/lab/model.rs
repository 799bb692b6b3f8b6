//! The tensors of a transformer with 1.5 billion parameters of two bytes, as sizes.

pub const TENSORS: usize = 340;

const WIDTH: usize = 1536;
const KEY_WIDTH: usize = 256;
const INNER_WIDTH: usize = 8960;
const VOCABULARY: usize = 151_936;
const LAYERS: usize = 28;

/// From 256 B to 445 MiB, and 3.09 GB in all.
fn sizes() -> impl Iterator<Item = usize> {
    let attention = [WIDTH, KEY_WIDTH, KEY_WIDTH].into_iter().flat_map(|rows| [rows * WIDTH, rows]);
    let rest = [WIDTH * WIDTH].into_iter().chain([INNER_WIDTH * WIDTH; 3]).chain([WIDTH; 2]);
    let layers = std::iter::repeat_n(attention.chain(rest), LAYERS).flatten();
    [VOCABULARY * WIDTH].into_iter().chain(layers).chain([WIDTH, 128, 128]).map(|count| 2 * count)
}

pub fn bytes() -> usize {
    sizes().sum()
}

/// Where each is in about `total` bytes, if all shrink alike to fit. None is empty.
pub fn ranges(total: usize) -> Vec<std::ops::Range<usize>> {
    let (mut end, room, whole) = (0, total - TENSORS * 16, bytes());
    let range = |size: usize| {
        let start = end;
        end += (size as u128 * room as u128 / whole as u128 + 1).next_multiple_of(16) as usize;
        start..end
    };
    sizes().map(range).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_tensors_fit_any_total() {
        assert_eq!(super::bytes() / 10_000_000, 308);
        for total in [1 << 20, super::bytes()] {
            let ranges = super::ranges(total);
            assert!(ranges.len() == super::TENSORS && ranges.iter().all(|range| !range.is_empty()));
            assert!((total - 6000..=total).contains(&ranges[339].end));
        }
    }
}
