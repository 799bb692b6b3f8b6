//! The layouts of the launch descriptor.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::{QMD_CLASSES, bit_range, number, rows};

/// Where one version of the launch descriptor keeps its fields.
pub(crate) struct QmdLayout {
    pub version: &'static str,
    parts: HashMap<&'static str, Vec<Part>>,
    /// How many bytes hold them. A descriptor with no clusters or groups may end before those fields.
    pub size: usize,
}

/// Some bits of a field.
struct Part {
    shift: u32,
    /// The highest and the lowest, for each element.
    bits: Vec<(u32, u32)>,
}

impl QmdLayout {
    /// Whether `bytes` are a whole descriptor that says it is of this version.
    pub fn describes(&self, bytes: &[u8]) -> bool {
        let version = self.read("major", 0, bytes).zip(self.read("minor", 0, bytes));
        version.is_some_and(|(major, minor)| format!("{major}.{minor}") == self.version)
            && bytes.len() >= self.size
    }

    pub fn read(&self, field: &str, index: usize, bytes: &[u8]) -> Option<u64> {
        let bit = |at: u32| Some(u64::from(bytes.get(at as usize / 8)? >> (at % 8) & 1));
        let part = |part: &Part| {
            let &(high, low) = part.bits.get(index)?;
            (low..=high).map(|at| Some(bit(at)? << (at - low + part.shift))).sum::<Option<u64>>()
        };
        self.parts.get(field)?.iter().map(part).sum()
    }
}

/// The versions that a compute engine takes, and where its kernels' arguments start.
pub(crate) fn qmd_layouts(class: u32) -> Option<(impl Iterator<Item = &'static QmdLayout>, usize)> {
    static LAYOUTS: LazyLock<HashMap<&str, QmdLayout>> = LazyLock::new(|| {
        let mut layouts = HashMap::new();
        for row in rows(include_str!("../../tables/qmd_fields.tsv")) {
            let new = QmdLayout { version: row[0], parts: HashMap::new(), size: 0 };
            let layout = layouts.entry(row[0]).or_insert(new);
            let bits: Vec<_> = row[4].split(' ').map(bit_range).collect();
            let needed = bits
                .iter()
                .filter(|_| !row[1].starts_with("cluster") && !row[1].starts_with("group"));
            layout.size = needed.fold(layout.size, |size, it| size.max(it.0 as usize / 8 + 1));
            layout.parts.entry(row[1]).or_default().push(Part { shift: number(row[3]), bits });
        }
        layouts
    });
    let row = QMD_CLASSES.0.get(&class)?.first()?;
    Some((row[1].split(' ').map(|version| &LAYOUTS[version]), number(row[2]) as usize))
}
