//! Users' column names, as other programs can take them.

use std::collections::HashSet;

/// MATLAB's `namelengthmax`, less room for what `distinct` adds.
const MATLAB_LENGTH: usize = 56;
const MATLAB_KEYWORDS: &str = "break case catch classdef continue else elseif end for function \
    global if otherwise parfor persistent return spmd switch try while";

/// The names, with `_2`, `_3`, ... after those that repeat.
pub(super) fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut taken = HashSet::new();
    let free = |name: String| {
        let mut candidate = name.clone();
        let mut count = 1;
        while !taken.insert(candidate.clone()) {
            count += 1;
            candidate = format!("{name}_{count}");
        }
        candidate
    };
    names.map(free).collect()
}

/// Letters, digits and underscores, with a letter first.
pub(super) fn identifier(name: &str) -> String {
    let plain = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    if plain.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
        plain
    } else {
        format!("x{plain}")
    }
}

pub(super) fn for_matlab<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    distinct(names.map(|name| {
        let mut valid = identifier(name);
        valid.truncate(MATLAB_LENGTH);
        if MATLAB_KEYWORDS.split(' ').any(|keyword| keyword == valid) {
            valid.push('_');
        }
        valid
    }))
}
