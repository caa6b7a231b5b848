//! Runs what the fuzz targets check over their seeds, with no fuzzer.

mod checks;

use std::path::Path;

/// Each line is a seed, and all are valid, so each reaches its target's assertions.
fn expect_accepted(target: &str, check: fn(&[u8]) -> bool) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fuzz/seeds/{target}.txt"));
    let seeds = std::fs::read_to_string(path).unwrap();
    let refused = Vec::from_iter(seeds.lines().filter(|seed| !check(seed.as_bytes())));
    assert!(!seeds.is_empty() && refused.is_empty(), "{refused:#?}");
}

macro_rules! seed_tests {
    ($($target:ident),*) => {$(
        #[test]
        fn $target() {
            expect_accepted(stringify!($target), checks::$target);
        }
    )*};
}

seed_tests!(filter, sort, query, parameters, scoped_key, document, segment);

/// The edit leaves a column's table with no starts, so that its length would wrap.
#[test]
fn a_table_with_no_starts_is_not_opened() {
    assert!(checks::segment(b"\xff\x01\xd5\x28\xa9"));
}
