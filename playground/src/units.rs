//! Numbers as people write them. The arithmetic is in integers, so every target agrees.

use std::time::Duration;

/// `57,344`.
pub fn grouped(number: u64) -> String {
    let mut text = number.to_string();
    for position in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(position, ',');
    }
    text
}

/// `1 byte`, `8,192 bytes`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// `200 ns`, `5 µs`, `1.25 ms`.
pub fn time(nanos: u64) -> String {
    let (size, unit, digits) = match nanos {
        0..1000 => return format!("{nanos} ns"),
        1000..999_950 => (1000, "µs", 1),
        999_950..999_995_000 => (1_000_000, "ms", 2),
        _ => (1_000_000_000, "s", 2),
    };
    let parts = 10u64.pow(digits);
    let rounded = (nanos * parts + size / 2) / size;
    let text = format!("{}.{:02$}", rounded / parts, rounded % parts, digits as usize);
    format!("{} {unit}", text.trim_end_matches('0').trim_end_matches('.'))
}

pub(crate) fn nanos(time: Duration) -> u64 {
    time.as_nanos() as u64
}

pub(crate) fn micros(micros: u32) -> Duration {
    Duration::from_micros(micros.into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_are_rounded_and_lose_only_the_zeros_after_the_point() {
        assert_eq!(
            [0, 999, 1049, 100_000, 999_949, 999_950, 1_254_000, 20_000_000].map(super::time),
            ["0 ns", "999 ns", "1 µs", "100 µs", "999.9 µs", "1 ms", "1.25 ms", "20 ms"]
        );
    }
}
