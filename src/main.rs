//! The `hetplan` command.

/// A large plan mostly waits for memory, and this allocator asks the kernel for huge pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    hetplan::run(std::env::args_os())
}
