//! Takes the digest of the code that computes results. It enters every cache key.

use std::collections::BTreeSet;
use std::env::var_os;
use std::io::Result;
use std::path::{Path, PathBuf};

/// What under `src` cannot change a node's output.
const PRESENTATION: [&str; 10] = [
    "audit",
    "cli",
    "cluster",
    "export",
    "lib.rs",
    "main.rs",
    "pipeline.rs",
    "reading.rs",
    "report",
    "results",
];

fn add_sources(hasher: &mut blake3::Hasher, folder: &Path, skipped: &[&str]) -> Result<()> {
    let entries = folder.read_dir()?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_an_editor_s = name.starts_with('.') || name.ends_with('~');
        if is_an_editor_s || skipped.contains(&&*name) {
            continue;
        }
        hasher.update(blake3::hash(name.as_bytes()).as_bytes());
        if path.is_dir() {
            add_sources(hasher, &path, &[])?;
        } else {
            hasher.update(blake3::hash(&std::fs::read(&path)?).as_bytes());
        }
    }
    Ok(())
}

/// A `[[package]]` of a lock file.
struct Package<'a>(&'a str);

impl<'a> Package<'a> {
    fn field(&self, key: &str) -> &'a str {
        let value = |line: &'a str| line.strip_prefix(key)?.strip_prefix(" = ");
        self.0
            .lines()
            .find_map(value)
            .unwrap_or("")
            .trim_matches('"')
    }

    /// Each is a name, then a version if the name alone is ambiguous.
    fn dependencies(&self) -> impl Iterator<Item = &'a str> {
        let listed = self.0.lines().filter_map(|line| line.strip_prefix(" \""));
        listed.map(|entry| entry.trim_end_matches(['"', ',']))
    }

    fn is(&self, dependency: &str) -> bool {
        let mut words = dependency.split(' ');
        words.next() == Some(self.field("name"))
            && words
                .next()
                .is_none_or(|version| version == self.field("version"))
    }
}

/// The exact packages that `lock` builds koopflow from. What else it lists does not count.
fn dependencies(lock: &str) -> BTreeSet<String> {
    let packages: Vec<Package> = lock.split("[[package]]").map(Package).collect();
    let own = packages
        .iter()
        .filter(|package| package.is(concat!("koopflow ", env!("CARGO_PKG_VERSION"))));
    let mut wanted: Vec<&str> = own.flat_map(Package::dependencies).collect();
    let mut found = BTreeSet::new();
    while let Some(dependency) = wanted.pop() {
        for package in packages.iter().filter(|package| package.is(dependency)) {
            // A package from git has no checksum, and its commit in its source.
            let fields = ["name", "version", "source", "checksum"].map(|key| package.field(key));
            if found.insert(fields.join(" ")) {
                wanted.extend(package.dependencies());
            }
        }
    }
    found
}

/// Cargo does not tell a build script which workspace is being built. Its lock file is the first
/// that lists koopflow around the folder that cargo was called in, the target folder, or this package.
fn locked_dependencies() -> BTreeSet<String> {
    for variable in ["PWD", "OUT_DIR", "CARGO_MANIFEST_DIR"] {
        let start = PathBuf::from(var_os(variable).unwrap_or_default());
        for lock in start.ancestors().map(|folder| folder.join("Cargo.lock")) {
            let found = dependencies(&std::fs::read_to_string(&lock).unwrap_or_default());
            if !found.is_empty() {
                println!("cargo::rerun-if-changed={}", lock.display());
                return found;
            }
        }
    }
    println!("cargo::warning=no Cargo.lock was found, so the code digest leaves dependencies out");
    BTreeSet::new()
}

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=src");
    // Checkouts that share a target folder look alike to cargo, which goes by files' dates.
    println!("cargo::rerun-if-env-changed=PWD");
    let mut hasher = blake3::Hasher::new();
    add_sources(&mut hasher, Path::new("src"), &PRESENTATION)?;
    for package in locked_dependencies() {
        hasher.update(package.as_bytes());
    }
    println!(
        "cargo::rustc-env=KOOPFLOW_CODE_DIGEST={}",
        hasher.finalize()
    );
    let folder = var_os("CARGO_MANIFEST_DIR").unwrap_or_default();
    println!("cargo::rustc-env=KOOPFLOW_DIGESTED={}", folder.display());
    Ok(())
}
