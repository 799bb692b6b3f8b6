//! The types with which a figure is declared. Only this crate can make one, so code elsewhere
//! cannot name an id that does not exist.

use std::fmt;

use crate::unit::Unit;

/// What a measurement's size is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SizeKind {
    Bytes,
    Count,
}

/// Something that is timed, at one or more sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Figure {
    pub id: &'static str,
    pub unit: Unit,
    pub size_kind: SizeKind,
    pub description: &'static str,
}

/// One value that is worked out from measurements, or found by a test that is not timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DerivedFigure {
    pub id: &'static str,
    pub unit: &'static str,
    pub description: &'static str,
}

/// An id of any kind, as it is listed, selected or skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Label {
    pub id: &'static str,
    pub description: &'static str,
}

/// The ids under one prefix, those that this release does not know included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Family(&'static str);

/// A figure at one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    pub figure: Figure,
    pub size: u64,
}

impl Figure {
    pub const fn at(self, size: usize) -> Point {
        Point { figure: self, size: size as u64 }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id)
    }
}

impl DerivedFigure {
    pub const fn label(self) -> Label {
        Label { id: self.id, description: self.description }
    }
}

impl Family {
    /// In a constant, this fails to compile unless every member is under the prefix.
    pub(crate) const fn new(prefix: &'static str, members: &[&str]) -> Self {
        let (family, mut index) = (Self(prefix), 0);
        while index < members.len() {
            assert!(family.has(members[index]), "an id is not under its family's prefix");
            index += 1;
        }
        family
    }

    /// It has no slash at its end.
    pub const fn prefix(self) -> &'static str {
        self.0
    }

    pub const fn has(self, id: &str) -> bool {
        let (prefix, id, mut index) = (self.0.as_bytes(), id.as_bytes(), 0);
        while index < prefix.len() && index < id.len() && prefix[index] == id[index] {
            index += 1;
        }
        index == prefix.len() && index < id.len() && id[index] == b'/'
    }

    /// `id` without the prefix, or all of it if it is not of this family.
    pub fn short_name(self, id: &str) -> &str {
        if self.has(id) { &id[self.0.len() + 1..] } else { id }
    }
}

impl From<Figure> for Label {
    fn from(Figure { id, description, .. }: Figure) -> Self {
        Self { id, description }
    }
}

impl From<DerivedFigure> for Label {
    fn from(figure: DerivedFigure) -> Self {
        figure.label()
    }
}

impl From<Family> for Label {
    fn from(family: Family) -> Self {
        Self { id: family.0, description: "" }
    }
}

/// Declares a family as `FAMILY`, and in it: figures, derived figures, ids whose results are records
/// of their own, and smaller families with their members.
macro_rules! declare {
    (
        family $prefix:literal;
        measured { $($name:ident = $id:literal, $unit:ident by $kind:ident, $what:literal;)* }
        $(derived { $($d_name:ident = $d_id:literal, $d_unit:literal, $d_what:literal;)* })?
        $(records { $($r_name:ident = $r_id:literal, $r_what:literal;)* })?
        $(families { $($f_name:ident = $f_prefix:literal: $($member:ident),+;)* })?
    ) => {
        pub const FAMILY: $crate::declare::Family =
            $crate::declare::Family::new($prefix, &[$($id,)* $($($d_id,)*)? $($($r_id,)*)?]);
        $(pub const $name: $crate::declare::Figure = $crate::declare::Figure {
            id: $id,
            unit: $crate::unit::Unit::$unit,
            size_kind: $crate::declare::SizeKind::$kind,
            description: $what,
        };)*
        $($(pub const $d_name: $crate::declare::DerivedFigure =
            $crate::declare::DerivedFigure { id: $d_id, unit: $d_unit, description: $d_what };)*)?
        $($(pub const $r_name: $crate::declare::Label =
            $crate::declare::Label { id: $r_id, description: $r_what };)*)?
        $($(pub const $f_name: $crate::declare::Family =
            $crate::declare::Family::new($f_prefix, &[$($member.id),+]);)*)?
    };
}

pub(crate) use declare;

#[cfg(test)]
mod tests {
    use super::Family;

    #[test]
    fn a_family_ends_at_a_slash() {
        let family = Family::new("pin", &["pin/fast"]);
        assert!(!["pin", "pi", "pinned/x", "iommu/pin/x", ""].iter().any(|id| family.has(id)));
        assert_eq!(["pin/a/b", "pinned/x"].map(|id| family.short_name(id)), ["a/b", "pinned/x"]);
    }

    #[test]
    #[should_panic = "not under its family's prefix"]
    fn a_member_outside_its_family_is_refused() {
        Family::new("pin", &["pin/fast", "pinning/pool"]);
    }
}
