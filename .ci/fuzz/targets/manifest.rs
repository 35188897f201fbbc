#![no_main]

use koopflow::{Manifest, Pipeline};

libfuzzer_sys::fuzz_target!(|text: &str| {
    // Reading other files and expanding large sweeps would take most of the time.
    let is_slow = ["path", "centers"].iter().any(|key| text.contains(key))
        || text.lines().any(|line| {
            line.contains("range") && line.chars().filter(char::is_ascii_digit).count() > 2
        });
    if !is_slow {
        _ = Manifest::parse(text, "study.yaml").and_then(Pipeline::new);
    }
});
