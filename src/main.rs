//! The `shrike` program.

use mimalloc::MiMalloc;
use shrike::memory::Counting;

#[global_allocator]
static ALLOCATOR: Counting<MiMalloc> = Counting(MiMalloc);

fn main() -> std::process::ExitCode {
    shrike::cli::run()
}
