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
