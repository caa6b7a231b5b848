//! Imports point down, and each heavy library is known to one part.

use std::path::{Path, PathBuf};

/// Each part of `src/`, and the others that it may name.
const ALLOWED: &[(&str, &[&str])] = &[
    (
        "cli",
        &[
            "api", "client", "access", "http", "router", "backup", "runtime", "store", "host", "logging",
            "memory", "simd",
        ],
    ),
    (
        "api",
        &[
            "console", "access", "http", "router", "runtime", "query", "schema", "text", "host", "logging",
            "meters", "memory", "recent", "simd",
        ],
    ),
    ("console", &["http"]),
    ("client", &["http"]),
    ("http", &["runtime", "meters", "memory"]),
    (
        "router",
        &[
            "shard", "runtime", "store", "search", "access", "query", "index", "schema", "text", "recent",
            "simd", "host", "meters", "budget", "backup", "memory",
        ],
    ),
    ("shard", &["runtime", "store", "search", "query", "index", "schema", "meters", "budget", "memory"]),
    ("backup", &["store", "memory"]),
    ("runtime", &["meters", "budget"]),
    ("store", &["index", "schema", "host", "memory"]),
    ("search", &["query", "index", "schema", "text", "budget", "ranges", "simd"]),
    ("access", &["query", "recent", "memory"]),
    ("query", &["schema", "text"]),
    ("index", &["schema", "text", "budget", "ranges", "simd"]),
    ("schema", &["text"]),
    ("text", &["simd"]),
    ("host", &[]),
    ("logging", &[]),
    ("meters", &[]),
];

/// Each library or feature, and the only parts that may use it.
const CONFINED: &[(&str, &[&str])] = &[
    ("glommio::", &["runtime"]),
    ("rocksdb::", &["store"]),
    ("hyper::", &["http"]),
    ("simd_json::", &["schema"]),
    ("tokio::", &["backup"]),
    ("std::fs", &["store", "backup", "cli", "host", "logging"]),
    (".await", &["cli", "api", "http", "router", "shard", "backup", "runtime", "meters"]),
    // Storage is never on the search path.
    ("Mutex<", &["cli", "client", "store"]),
    ("RwLock<", &["store"]),
];

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn sources(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        entries(path).flat_map(|path| sources(&path)).collect()
    } else {
        vec![path.to_owned()]
    }
}

#[test]
fn imports_point_down() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut imports = 0;
    for folder in entries(&root).filter(|path| path.is_dir()) {
        let part = folder.file_name().unwrap().to_str().unwrap();
        let place = ALLOWED
            .iter()
            .position(|(name, _)| *name == part)
            .unwrap_or_else(|| panic!("{part} has no place"));
        let allowed = ALLOWED[place].1;
        assert!(
            ALLOWED[..place].iter().all(|(higher, _)| !allowed.contains(higher)),
            "{part} may import upwards"
        );
        for path in sources(&folder) {
            let text = std::fs::read_to_string(&path).unwrap();
            for after in text.split("crate::").skip(1) {
                let named = after.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                assert!(
                    named == part || named == "testing" || allowed.contains(&named),
                    "{path:?} uses `{named}`"
                );
                imports += 1;
            }
            for (name, users) in CONFINED.iter().filter(|_| !path.ends_with("tests.rs")) {
                assert!(users.contains(&part) || !text.contains(name), "{path:?} uses `{name}`");
            }
        }
    }
    assert!(imports > 100, "the sources were not found");
}
