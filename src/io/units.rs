//! Units as headers state them.

/// The unit in a name such as `Level [m]` or `time (us)`. The index in `motor[0]` is none.
pub(crate) fn unit_in(name: &str) -> Option<&str> {
    let between = |open: char, close: char| {
        let (_, after) = name.rsplit_once(open)?;
        let unit = after.split_once(close)?.0.trim();
        let is_index = unit
            .chars()
            .all(|c| c.is_ascii_digit() || c == ',' || c == '-');
        (!is_index && unit.chars().count() <= 12).then_some(unit)
    };
    between('[', ']').or_else(|| between('(', ')'))
}

/// The seconds in a unit of time.
pub(crate) fn seconds_in(unit: &str) -> Option<f64> {
    Some(match unit.trim().to_lowercase().as_str() {
        "ns" => 1e-9,
        "us" | "µs" | "μs" => 1e-6,
        "ms" | "msec" => 1e-3,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => 86_400.0,
        _ => return None,
    })
}

/// A cell of a row of units, without its brackets.
pub(super) fn bare(cell: &str) -> &str {
    cell.trim_matches(['[', ']', '(', ')', ' '])
}

/// Whether a cell above the data is more likely a unit than a name.
pub(super) fn is_unit(cell: &str) -> bool {
    const UNITS: &str = "1 - unit units v mv kv volt volts a ma amp amps ampere w kw mw wh kwh j kj \
        c k f degc degf celsius kelvin pa hpa kpa mpa bar mbar barg psi psig m mm cm km um in ft \
        n kn nm g kg lb l ml m3 hz khz rpm rad deg ohm db ppm pct percent gpm lpm";
    let word = cell.to_lowercase().replace(' ', "");
    let is_known = |word: &str| {
        let word = word.trim_end_matches(['^', '2', '²', '³']);
        seconds_in(word).is_some() || UNITS.split_whitespace().any(|unit| unit == word)
    };
    cell.starts_with(['[', '(', '°']) || word == "%" || word.split(['/', '*']).all(is_known)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_stands_in_brackets_and_is_no_index() {
        assert_eq!(unit_in("Air [°C](TimeStep)"), Some("°C"));
        assert_eq!(unit_in("gyro[0] (deg/s)"), Some("deg/s"));
        assert_eq!(unit_in("motor[0]"), None);
        assert_eq!(unit_in("level"), None);
    }
}
