fn main() -> std::process::ExitCode {
    homeward::main()
}
