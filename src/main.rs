/// Short-lived JSON values are made among objects that stay. jemalloc leaves far fewer gaps between those than glibc or
/// mimalloc do.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// All threads share one arena, since most values are freed by another thread than the one that made them. What is
/// freed goes back to the system at once, and no memory is taken in huge pages.
#[expect(unsafe_code, reason = "jemalloc finds its settings by this name, as a pointer to a C string")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_SETTINGS: &[u8; 54] = b"narenas:1,dirty_decay_ms:0,muzzy_decay_ms:0,thp:never\0";

fn main() -> std::process::ExitCode {
    homeward::main()
}
