fn main() -> std::process::ExitCode {
    doorbell::cli::main()
}
