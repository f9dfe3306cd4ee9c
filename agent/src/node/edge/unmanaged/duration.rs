//! Durations as Traefik reads them: whole seconds, or Go's `1h30m` and `1.5s`.

/// The longest duration accepted: 100 years, well below the 292 that Go's can hold.
const MAX_SECONDS: f64 = 100.0 * 365.0 * 86_400.0;

/// The length in seconds, which may be negative.
pub fn seconds(text: &str) -> Option<f64> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    let is_bare = text.bytes().all(|byte| byte.is_ascii_digit());
    let seconds = if is_bare { text.parse().ok()? } else { sum_of_units(text)? };
    (seconds <= MAX_SECONDS).then_some(sign * seconds)
}

fn sum_of_units(mut rest: &str) -> Option<f64> {
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let mut seconds = 0.0;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|it| !is_numeric(it))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let unit = match unit {
            "ns" => 1e-9,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        seconds += number.parse::<f64>().ok()? * unit;
        rest = tail;
    }
    Some(seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_go_reads_is_a_duration() {
        let good = ["10", "-1", "1h30m", "1.5s", ".5s", "+2m"].map(seconds);
        assert_eq!(good, [10.0, -1.0, 5400.0, 1.5, 0.5, 120.0].map(Some));
        for bad in ["", "-", "1.5", "1d", "1 s", "s", ".s", "1h30", "1e3s", "--1s", "2562048h"] {
            assert_eq!(seconds(bad), None, "{bad}");
        }
    }
}
