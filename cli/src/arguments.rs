//! The command line.

use clap::{Parser, Subcommand};

use crate::{
    audit, cluster, connect, control, history, lint, name::BINARY, one_off, page::Format, plan,
    status, undo, updates,
};

#[derive(Parser)]
#[command(name = BINARY, bin_name = "kubectl hostconfig", version)]
#[command(about = "Inspects, previews and steers the HostConfigs that keep nodes configured")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// The form of the output
    #[arg(short, long, global = true, value_enum, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
    #[command(flatten)]
    pub connection: connect::Flags,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show what is stuck, on which node, and what to do about it
    #[command(after_help = "Examples:
  kubectl hostconfig status
  kubectl hostconfig status --node worker-3
  kubectl hostconfig status haproxy --watch --timeout 10m")]
    Status(status::Arguments),
    /// Show what applying the files would do on each node, and change no host
    #[command(after_help = "Examples:
  kubectl hostconfig plan -f haproxy.yaml --diff
  kustomize build . | kubectl hostconfig plan -f -

Exits 0 if nothing would change, 2 if something would, 3 if the plan is incomplete,
and 1 if something would fail, or on an error.")]
    Plan(plan::Arguments),
    /// Show which nodes fail which rule, with what was found and what was wanted
    #[command(after_help = "Examples:
  kubectl hostconfig audit
  kubectl hostconfig audit baseline --by node
  kubectl hostconfig audit baseline -o csv >findings.csv

Exits 0 if every rule holds, 2 on findings, 3 if a node has not answered in full, and 1 on an error.")]
    Audit(audit::Arguments),
    /// Check manifests as the API server and the controller would, with no cluster
    Lint(lint::Arguments),
    /// Check the install, and show what works on each node
    #[command(
        after_help = "Exits 0 if all is well, 1 on a problem or an error, and 3 if your rights \
left something unchecked."
    )]
    Doctor,
    /// List a config's revisions, or what was changed on a node
    #[command(after_help = "Examples:
  kubectl hostconfig history haproxy
  kubectl hostconfig history haproxy --revision 3
  kubectl hostconfig history --node worker-3 --since 24h")]
    History(history::Arguments),
    /// Roll a config's nodes to an earlier revision, and leave its spec alone
    #[command(after_help = "Examples:
  kubectl hostconfig undo haproxy
  kubectl hostconfig undo haproxy --to-revision 3
  kubectl hostconfig undo haproxy --cancel

It lasts until the config's spec or a source changes.")]
    Undo(undo::Arguments),
    /// Show which updates the nodes lack, and which need a reboot
    #[command(after_help = "Examples:
  kubectl hostconfig updates
  kubectl hostconfig updates --package openssl --package libssl3")]
    Updates(updates::Arguments),
    /// Start a round of patching now
    Patch {
        /// A config with spec.updates
        #[arg(value_parser = cluster::config_name)]
        config: String,
    },
    /// Run a command once on each of some hosts, as root
    #[command(after_help = "Examples:
  kubectl hostconfig run --all -- uname -r
  kubectl hostconfig run -l pool=gpu --max-unavailable 5 -- sh -c 'df -h /var | tail -n 1'

Exits 0 only if it exited 0 on every node.")]
    Run(one_off::Run),
    /// Drain, reboot, check and uncordon some nodes; it goes on if the terminal closes
    #[command(after_help = "Examples:
  kubectl hostconfig reboot --node worker-3
  kubectl hostconfig reboot -l pool=gpu")]
    Reboot(one_off::Nodes),
    /// Try what has failed again now
    Retry {
        /// The configs to retry
        #[arg(required = true, value_name = "CONFIG", value_parser = cluster::config_name)]
        configs: Vec<String>,
    },
    /// Stop rolling out and repairing; nothing is reverted
    #[command(after_help = "Examples:
  kubectl hostconfig pause haproxy                   one config, on every node
  kubectl hostconfig pause --node worker-3           every config, on one node
  kubectl hostconfig pause haproxy --node worker-3   one config, on one node")]
    Pause(control::Scope),
    /// Undo a pause
    Resume(control::Scope),
    /// Print a shell's completion script for kubectl-hostconfig
    #[command(after_help = "To complete `kubectl hostconfig`, with config and node names, \
link this program\nonto your PATH as kubectl_complete-hostconfig.")]
    Completion { shell: clap_complete::Shell },
}
