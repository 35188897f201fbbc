//! What the fuzz targets run, and a seeded loop of mutations for where there is no cargo-fuzz.

use std::path::Path;

use super::{Format, Request, delimited, read_path, variables};

/// Reads a file as `init` and `load` do. A panic is not caught.
pub(crate) fn read(path: &Path) {
    let unnamed = Request::default();
    let header = match Format::of(path) {
        Format::Text => delimited::header(path, &unnamed),
        _ => variables(path).map(|found| variables::header(&found, &unnamed)),
    };
    let names = header.unwrap_or_default().names();
    let some = |from: usize, count: usize| -> Vec<&str> {
        let names = names.iter().skip(from).take(count);
        names.map(String::as_str).collect()
    };
    for times in 0..3 {
        let request = Request {
            time: some(0, times),
            numbers: some(times, 2),
            labels: some(3, times),
            lenient: times == 1,
            ..Default::default()
        };
        if let Ok(log) = read_path(path, &request) {
            let times = log.time.iter().map(|time| &time.values);
            assert!(log.columns.iter().chain(times).all(|c| c.len() == log.rows));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use rand::{Rng, SeedableRng};

    use super::*;

    fn mutate(bytes: &mut Vec<u8>, others: &[Vec<u8>], random: &mut impl Rng) {
        const MARKS: &[u8] = b",;\t |\n\r\"#%:.-+eT0129/[(\0\x01\x02\x0e\x7f\x80\xff\xc3\xb0";
        let mut below = |end: usize| random.next_u64() as usize % end.max(1);
        for _ in 0..1 + below(6) {
            // Headers are at the start, and most of the logic is about them.
            let reach = [200, 600, usize::MAX][below(3)];
            let at = below(bytes.len().min(reach));
            let end = bytes.len().min(at + 1 + below(24));
            let other = &others[below(others.len())];
            let splice = other.iter().skip(below(other.len())).take(below(60));
            match below(8) {
                0 => _ = bytes.drain(at..end),
                1 => _ = bytes.splice(at..at, splice.copied()),
                2 => bytes.insert(at, MARKS[below(MARKS.len())]),
                3 if below(4) == 0 => bytes.truncate(at),
                4 if at < end => bytes[at] ^= 1 << below(8),
                _ if at < end => bytes[at] = MARKS[below(MARKS.len())],
                _ => {}
            }
        }
    }

    /// Mutates the samples with this extension. `FUZZ_ROUNDS` and `FUZZ_SAMPLES`, a folder, make it
    /// a long run.
    fn fuzz(extension: &str) {
        let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/logs");
        let folder = std::env::var_os("FUZZ_SAMPLES").map_or(own, PathBuf::from);
        let rounds = std::env::var("FUZZ_ROUNDS").map_or(500, |rounds| rounds.parse().unwrap());
        let files = folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let mut files: Vec<_> = files
            .filter(|f| f.extension() == Some(extension.as_ref()))
            .collect();
        files.sort();
        let samples: Vec<Vec<u8>> = files
            .iter()
            .map(|file| std::fs::read(file).unwrap())
            .collect();
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("log").with_extension(extension);
        for round in 0..rounds {
            let mut bytes = samples[round % samples.len()].clone();
            let mut random = rand_pcg::Pcg64::seed_from_u64(round as u64);
            mutate(&mut bytes, &samples, &mut random);
            std::fs::write(&path, &bytes).unwrap();
            let outcome = std::panic::catch_unwind(|| read(&path));
            assert!(outcome.is_ok(), "round {round}: {}", bytes.escape_ascii());
        }
    }

    #[test]
    fn no_damaged_text_panics() {
        fuzz("csv");
    }

    #[test]
    fn no_damaged_mat_file_panics() {
        fuzz("mat");
    }

    #[test]
    fn no_damaged_numpy_array_panics() {
        fuzz("npy");
    }
}
