fn main() -> std::process::ExitCode {
    hostconfig_agent::main()
}
