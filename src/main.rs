/// Most of the work is small JSON values that cross threads, on which this spends a third less than glibc.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[expect(unsafe_code, reason = "the allocator's options are not synchronised")]
fn main() -> std::process::ExitCode {
    // By default it keeps freed memory for a second, in which a busy process frees as much as it uses.
    // SAFETY: no other thread has been started.
    unsafe { libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_purge_delay, 0) };
    homeward::main()
}
