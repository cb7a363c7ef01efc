//! kubectl's connection flags.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use kube::{
    Client, Config,
    config::{
        AuthInfo, Context, Kubeconfig, KubeconfigError, NamedAuthInfo, NamedCluster, NamedContext,
    },
};

use crate::{
    cluster::{self, Cluster, Error},
    proxy,
};

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Flags {
    /// The namespace that the operator runs in
    #[arg(short, long, global = true, env = "HOSTCONFIG_NAMESPACE", default_value = "hostconfig")]
    #[arg(value_parser = cluster::object_name)]
    namespace: String,
    /// The kubeconfig file, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    user: Option<String>,
    /// The address of the API server
    #[arg(short, long, global = true, hide_short_help = true, value_name = "URL")]
    server: Option<String>,
    /// A bearer token for the API server
    #[arg(long, global = true, hide_short_help = true)]
    token: Option<String>,
    /// A user to impersonate
    #[arg(long = "as", global = true, hide_short_help = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long, global = true, hide_short_help = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// The certificate authority's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    certificate_authority: Option<String>,
    /// A client certificate for TLS
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    client_certificate: Option<String>,
    /// That certificate's key
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    client_key: Option<String>,
    /// The name to expect in the server's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Accept any server certificate, which makes the connection insecure
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    insecure_skip_tls_verify: Option<bool>,
    /// How long one request may take; 0 is for ever
    #[arg(long, global = true, hide_short_help = true, value_name = "DURATION")]
    #[arg(default_value = "30s", value_parser = duration)]
    request_timeout: Duration,
    /// Log each request on standard error
    #[arg(short, long, global = true, hide_short_help = true)]
    verbose: bool,
}

/// Parses a duration as kubectl does: `90s`, `1h30m`, or a number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parse = |text: &str| text.parse::<hostconfig_crds::values::Duration>().map(|it| it.0);
    parse(text).or_else(|refusal| parse(&format!("{text}s")).map_err(|_| refusal))
}

impl Flags {
    pub fn connect(&self) -> Result<Cluster, Error> {
        if self.verbose {
            let log = tracing_subscriber::fmt().with_writer(std::io::stderr);
            log.with_max_level(tracing::Level::DEBUG).init();
        }
        let config = self.config().map_err(Error::Kubeconfig)?;
        let server = format!("{}{}", config.cluster_url, proxy::mention(&config));
        let client = Client::try_from(config).map_err(|it| Error::Kubeconfig(it.to_string()))?;
        let (namespace, request_timeout) = (self.namespace.clone(), self.request_timeout);
        Ok(Cluster { client, server, namespace, request_timeout })
    }

    fn config(&self) -> Result<Config, String> {
        let named = self.kubeconfig.is_some() || self.context.is_some();
        let read = self.kubeconfig.as_ref().map_or_else(read_kubeconfig, Kubeconfig::read_from);
        let kubeconfig = match read {
            Ok(kubeconfig) => kubeconfig,
            // A parser's message quotes the file, which holds credentials.
            Err(KubeconfigError::Parse(_)) => {
                return Err("it is not valid; `kubectl config view` says where".into());
            }
            Err(_) if !named && self.server.is_some() => Kubeconfig::default(),
            Err(error) => {
                let in_cluster = if named { None } else { Config::incluster().ok() };
                let mut config = in_cluster.ok_or(error.to_string())?;
                self.override_user(&mut config.auth_info);
                return Ok(config);
            }
        };
        let kubeconfig = self.narrow(kubeconfig)?;
        let own_proxy =
            kubeconfig.clusters.iter().find_map(|it| it.cluster.as_ref()?.proxy_url.clone());
        let mut config = Config::try_from(kubeconfig).map_err(|error| error.to_string())?;
        config.proxy_url = proxy::choose(own_proxy, &config)?;
        Ok(config)
    }

    /// Reduces the kubeconfig to the one context that the flags select, with the flags' overrides applied.
    fn narrow(&self, all: Kubeconfig) -> Result<Kubeconfig, String> {
        let missing = |kind: &str, name: &str| format!("it has no {kind} {name:?}");
        let current = all.current_context.as_ref().filter(|name| !name.is_empty());
        let context = match self.context.as_ref().or(current) {
            Some(name) => (all.contexts.into_iter().find(|it| it.name == *name))
                .and_then(|it| it.context)
                .ok_or_else(|| missing("context", name))?,
            None if self.server.is_some() || self.cluster.is_some() => Context::default(),
            None => return Err("it has no current context; give --context".into()),
        };
        let name = self.cluster.as_ref().unwrap_or(&context.cluster);
        let found = all.clusters.into_iter().find(|it| it.name == *name).and_then(|it| it.cluster);
        let bare = || (self.cluster.is_none() && self.server.is_some()).then(Default::default);
        let mut cluster = found.or_else(bare).ok_or_else(|| missing("cluster", name))?;
        let name = self.user.as_ref().or(context.user.as_ref());
        let mut user =
            match (all.auth_infos.into_iter().find(|it| Some(&it.name) == name), &self.user) {
                (None, Some(name)) => return Err(missing("user", name)),
                (found, _) => found.and_then(|it| it.auth_info).unwrap_or_default(),
            };

        cluster.server = self.server.clone().or(cluster.server);
        cluster.tls_server_name = self.tls_server_name.clone().or(cluster.tls_server_name);
        if let Some(file) = &self.certificate_authority {
            cluster.certificate_authority = Some(file.clone());
            (cluster.certificate_authority_data, cluster.insecure_skip_tls_verify) = (None, None);
        }
        cluster.insecure_skip_tls_verify =
            self.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
        self.override_user(&mut user);

        let name = || "flags".to_owned();
        let context = Context { cluster: name(), user: Some(name()), ..Context::default() };
        let (cluster, auth_info, context) = (Some(cluster), Some(user), Some(context));
        Ok(Kubeconfig {
            clusters: vec![NamedCluster { name: name(), cluster, ..Default::default() }],
            auth_infos: vec![NamedAuthInfo { name: name(), auth_info, ..Default::default() }],
            contexts: vec![NamedContext { name: name(), context, ..Default::default() }],
            current_context: Some(name()),
            ..Kubeconfig::default()
        })
    }

    fn override_user(&self, user: &mut AuthInfo) {
        if let Some(token) = &self.token {
            user.token = Some(token.clone().into());
            (user.token_file, user.exec, user.auth_provider) = (None, None, None);
        }
        if let Some(file) = &self.client_certificate {
            (user.client_certificate, user.client_certificate_data) = (Some(file.clone()), None);
        }
        if let Some(file) = &self.client_key {
            (user.client_key, user.client_key_data) = (Some(file.clone()), None);
        }
        user.impersonate = self.as_user.clone().or(user.impersonate.take());
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
    }
}

/// Like kubectl, this skips the files in `KUBECONFIG` that don't exist.
fn read_kubeconfig() -> Result<Kubeconfig, KubeconfigError> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let files = Vec::from_iter(std::env::split_paths(&listed).filter(|path| path.exists()));
    if files.is_empty() {
        return Kubeconfig::read();
    }
    files
        .iter()
        .try_fold(Kubeconfig::default(), |all, file| all.merge(Kubeconfig::read_from(file)?))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    const KUBECONFIG: &str = "
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}, {name: b, context: {cluster: b, user: b}}]
clusters:
  - {name: a, cluster: {server: 'https://a.invalid'}}
  - {name: b, cluster: {server: 'https://b.invalid'}}
users: [{name: a, user: {username: ann}}, {name: b, user: {username: bob}}]
";

    fn narrowed(flags: &str) -> Result<(String, AuthInfo), String> {
        let words = ["", "status"].into_iter().chain(flags.split_whitespace());
        let flags = crate::arguments::Arguments::parse_from(words).connection;
        let mut one = flags.narrow(Kubeconfig::from_yaml(KUBECONFIG).unwrap())?;
        let server = one.clusters.remove(0).cluster.unwrap().server.unwrap();
        Ok((server, one.auth_infos.remove(0).auth_info.unwrap()))
    }

    #[test]
    fn flags_choose_from_the_kubeconfig_and_override_it() {
        for (flags, server, name) in [
            ("", "https://a.invalid", "ann"),
            ("--context b", "https://b.invalid", "bob"),
            ("--cluster b", "https://b.invalid", "ann"),
            ("--user b -s https://c.invalid", "https://c.invalid", "bob"),
        ] {
            let (found, user) = narrowed(flags).unwrap();
            assert_eq!((found.as_str(), user.username.unwrap().as_str()), (server, name));
        }
        let (_, user) = narrowed("--as eve --as-group x --as-group y").unwrap();
        assert_eq!(user.impersonate.unwrap(), "eve");
        assert_eq!(user.impersonate_groups.unwrap(), ["x", "y"]);
    }

    #[test]
    fn a_mistyped_name_never_falls_back_to_the_current_context() {
        for kind in ["context", "cluster", "user"] {
            let refusal = narrowed(&format!("--{kind} c")).unwrap_err();
            assert_eq!(refusal, format!("it has no {kind} \"c\""));
        }
    }
}
