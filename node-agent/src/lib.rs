//! The hostconfig agent: converges one host, for a cluster or on its own.

mod apply;
mod clock;
mod cluster;
mod exec;
mod host;
mod kinds;
mod model;
mod packages;
mod plan;
mod render;
mod store;

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    process::ExitCode,
};

use clap::{Parser, Subcommand, ValueEnum};

/// What the fleet benchmark needs to run the agent's Kubernetes code with a fake engine.
#[doc(hidden)]
pub mod bench {
    pub use crate::{
        cluster::relay_without_host,
        model::protocol::{Report, ToEngine},
    };
}

#[derive(Parser)]
#[command(version, about = "Keeps this host as its HostConfigs declare")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The form of the log on standard error
    #[arg(long, global = true, value_enum, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Converge this host from files, with no cluster
    ///
    /// Exits 0 when converged, 1 on failure or bad input, and 2 when --audit finds drift.
    Apply(apply::Arguments),
    /// Serve this node's HostState, as the DaemonSet does
    Run {
        /// The Node that this pod runs on
        #[arg(long, env = "NODE_NAME")]
        node_name: String,
        /// The operator's namespace
        #[arg(long, env = "POD_NAMESPACE")]
        namespace: String,
        /// Where to serve /healthz, /readyz and /metrics; nowhere if left out
        #[arg(long)]
        probe_address: Option<SocketAddr>,
        /// Another address of this node to serve them on, at the same port
        #[arg(long, requires = "probe_address")]
        scrape_ip: Option<IpAddr>,
    },
    #[command(hide = true)]
    Engine { node_name: String },
    #[command(hide = true)]
    Guard,
    #[command(hide = true)]
    Render,
    #[command(hide = true)]
    Job { directory: PathBuf, keep: usize },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        // clap's own code for bad usage is 2, which here means drift.
        Err(error) => {
            return if error.print().is_ok() && !error.use_stderr() {
                ExitCode::SUCCESS
            } else {
                ExitCode::FAILURE
            };
        }
    };
    let log = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match arguments.log_format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    // The modes of the files that we create must not depend on the umask of whoever started us.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));

    let result = match arguments.command {
        Command::Apply(arguments) => apply::run(&arguments),
        Command::Run { node_name, namespace, probe_address, scrape_ip } => {
            let settings = cluster::Settings {
                node_name,
                namespace,
                probe_address,
                scrape_ip,
                json_logs: arguments.log_format == LogFormat::Json,
            };
            cluster::run(settings).map(|()| ExitCode::SUCCESS).map_err(Into::into)
        }
        Command::Engine { node_name } => {
            exec::serve::serve(node_name).map(|never| match never {}).map_err(Into::into)
        }
        Command::Guard => exec::guard::run().map(|()| ExitCode::SUCCESS).map_err(Into::into),
        Command::Render => render::sandbox::serve().map(|()| ExitCode::SUCCESS).map_err(Into::into),
        Command::Job { directory, keep } => host::local::runner::run(&directory, keep)
            .map(|()| ExitCode::SUCCESS)
            .map_err(Into::into),
    };
    result.unwrap_or_else(|error| {
        match arguments.log_format {
            LogFormat::Text => {
                eprintln!("error: {}", hostconfig_text::printable(&error.to_string()))
            }
            LogFormat::Json => tracing::error!("{error}"),
        }
        ExitCode::FAILURE
    })
}
