//! How much a view shows.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Folded,
    Everything,
}
