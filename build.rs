//! Takes the digest of the code that computes results. It enters every cache key.

use std::path::Path;

/// What cannot change a result.
const PRESENTATION: [&str; 5] = ["cli", "report", "audit", "cluster", "main.rs"];

fn add(hasher: &mut blake3::Hasher, path: &Path) -> std::io::Result<()> {
    if path.is_dir() {
        let mut children = path
            .read_dir()?
            .map(|entry| Ok(entry?.path()))
            .collect::<std::io::Result<Vec<_>>>()?;
        children.sort();
        children.retain(|child| {
            !PRESENTATION
                .iter()
                .any(|name| child == &Path::new("src").join(name))
        });
        return children.iter().try_for_each(|child| add(hasher, child));
    }
    hasher.update(blake3::hash(&std::fs::read(path)?).as_bytes());
    Ok(())
}

fn main() -> std::io::Result<()> {
    let mut hasher = blake3::Hasher::new();
    for path in ["src", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={path}");
        add(&mut hasher, Path::new(path))?;
    }
    println!(
        "cargo::rustc-env=KOOPFLOW_CODE_DIGEST={}",
        hasher.finalize()
    );
    Ok(())
}
