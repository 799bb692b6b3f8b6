//! Quantities as people read them.

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const GIB: usize = 1 << 30;

/// A size in binary units: `64 B`, `16 MiB`, `5.2 GiB`.
pub fn bytes(size: u64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = size.max(1).ilog2() / 10;
    let (unit, name) = (1u64 << (10 * power), UNITS[power as usize]);
    match size % unit {
        0 => format!("{} {name}", size / unit),
        _ => format!("{:.1} {name}", size as f64 / unit as f64),
    }
}

/// A figure to three significant digits, or to the whole number where that has more.
pub fn figure(value: f64) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.to_string();
    }
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$}")
}

/// A time in the unit that suits it: `3.21 µs`, `395 ms`.
pub fn seconds(time: f64) -> String {
    let (scale, unit) = match time.abs() {
        t if t < 1e-6 => (1e9, "ns"),
        t if t < 1e-3 => (1e6, "µs"),
        t if t < 1.0 => (1e3, "ms"),
        _ => (1.0, "s"),
    };
    format!("{} {unit}", figure(time * scale))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_as_people_write_them() {
        assert_eq!([0, 64, 1536, 1 << 24].map(bytes), ["0 B", "64 B", "1.5 KiB", "16 MiB"]);
        assert_eq!(bytes(u64::MAX), "16.0 EiB");
        assert_eq!([0.0, 0.01234, 55.44, 1382.4].map(figure), ["0", "0.0123", "55.4", "1382"]);
        assert_eq!(
            [2.5e-8, 3.21e-6, 0.395, 12.0].map(seconds),
            ["25.0 ns", "3.21 µs", "395 ms", "12.0 s"]
        );
    }
}
