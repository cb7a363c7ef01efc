//! The command line of `apply`.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// Change nothing: report what would change, and exit 2 if anything would
    #[arg(long)]
    pub audit: bool,
    /// With --audit: also run each `validate` on a copy, and simulate the package transactions
    #[arg(long, requires = "audit")]
    pub validate: bool,
    /// Keep the host converged until interrupted
    #[arg(long)]
    pub watch: bool,
    /// The form of the result on standard output
    #[arg(long, short, value_enum, default_value = "text")]
    pub output: Format,
    /// HostConfigs, with the ConfigMaps and Secrets that they use; - is standard input
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}
