//! Running `hostconfig-agent apply` on a host, and reading its report.

use std::{fmt, fs};

use hostconfig_e2e::{Host, Output, eventually, repo_path};
use serde_json::Value;

/// A config named `test`. The spec may be indented as deeply as the code around it.
pub fn config(spec: &str) -> String {
    named("test", spec)
}

pub fn named(name: &str, spec: &str) -> String {
    let lines: Vec<&str> = spec.lines().filter(|line| !line.trim().is_empty()).collect();
    let indent = lines.iter().map(|line| line.len() - line.trim_start().len()).min().unwrap_or(0);
    let body: String = lines.iter().map(|line| format!("  {}\n", &line[indent..])).collect();
    format!(
        "---\napiVersion: hostconfig.dev/v1alpha1\nkind: HostConfig\n\
         metadata:\n  name: {name}\nspec:\n  allNodes: true\n{body}"
    )
}

pub fn reverting(name: &str, spec: &str) -> String {
    named(name, spec) + "  removalPolicy: Revert\n"
}

/// A file of `examples/`, which other documents may follow or come before.
pub fn example(name: &str) -> String {
    format!("---\n{}", fs::read_to_string(repo_path(&format!("examples/{name}.yaml"))).unwrap())
}

/// A config with this spec, and `allNodes`.
pub fn from_json(name: &str, spec: &Value) -> String {
    let fields = spec.as_object().into_iter().flatten();
    named(name, &fields.map(|(field, value)| format!("{field}: {value}\n")).collect::<String>())
}

/// A ConfigMap or a Secret, for the same file as a config.
pub fn source(kind: &str, name: &str, field: &str, values: Value) -> String {
    let object = serde_json::json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: values});
    format!("---\n{object}\n")
}

/// The manifest with a `hostconfig.dev/retry` annotation.
pub fn retried(manifest: &str, value: &str) -> String {
    let metadata = format!("metadata:\n  annotations: {{hostconfig.dev/retry: '{value}'}}\n");
    manifest.replace("metadata:\n", &metadata)
}

pub trait Agent {
    /// Applies once, and expects this exit code.
    fn run(&self, options: &[&str], manifest: &str, code: i32) -> Report;

    /// The same, as the last argument of another command.
    fn run_under(&self, wrapper: &[&str], manifest: &str, code: i32) -> Report;

    /// Expects that the manifest is refused, in each of these words.
    fn refuse(&self, manifest: &str, words: &[&str]) -> Output;

    fn watch(&self, manifest: &str) -> Watch<'_>;

    /// Applies, and expects that applying again changes nothing. Gives the first report.
    #[track_caller]
    fn converge(&self, manifest: &str) -> Report {
        let first = self.run(&[], manifest, 0);
        self.unchanged(manifest);
        first
    }

    #[track_caller]
    fn unchanged(&self, manifest: &str) -> Report {
        let report = self.run(&[], manifest, 0);
        report.assert_changes(&[]);
        report
    }

    #[track_caller]
    fn fail(&self, manifest: &str) -> Report {
        self.run(&[], manifest, 1)
    }
}

impl Agent for Host {
    #[track_caller]
    fn run(&self, options: &[&str], manifest: &str, code: i32) -> Report {
        let output = self.try_apply(&[options, &["--output", "json"]].concat(), manifest);
        assert_eq!(output.code, Some(code), "{manifest}\n{output}");
        Report::of(&output)
    }

    #[track_caller]
    fn run_under(&self, wrapper: &[&str], manifest: &str, code: i32) -> Report {
        let command = [wrapper, &["hostconfig-agent", "apply", "--output", "json", "-"]].concat();
        let output = self.try_exec(&command, manifest.as_bytes());
        assert_eq!(output.code, Some(code), "{output}");
        Report::of(&output)
    }

    #[track_caller]
    fn refuse(&self, manifest: &str, words: &[&str]) -> Output {
        let output = self.try_apply(&[], manifest);
        let is_explained = words.iter().all(|it| output.stderr.contains(it));
        assert!(output.code == Some(1) && is_explained, "{words:?}: {output}");
        output
    }

    #[track_caller]
    fn watch(&self, manifest: &str) -> Watch<'_> {
        self.write("/run/watched.yaml", manifest);
        self.sh("rm -f /run/watch.json /run/watch.log
            systemd-run --quiet --collect --unit watch --service-type exec \
              -p StandardOutput=append:/run/watch.json -p StandardError=append:/run/watch.log \
              hostconfig-agent apply --watch --output json /run/watched.yaml");
        Watch { host: self, pid: self.unit_property("watch", "MainPID") }
    }
}

/// A running `apply --watch`. Dropping it kills it with SIGKILL.
pub struct Watch<'a> {
    host: &'a Host,
    pub pid: String,
}

impl Watch<'_> {
    /// Every report so far.
    #[track_caller]
    pub fn reports(&self) -> Vec<Report> {
        let (lines, log) = (self.host.read("/run/watch.json"), self.host.read("/run/watch.log"));
        let parsed = lines.lines().filter_map(|line| serde_json::from_str(line).ok());
        parsed.map(|json| Report { json, log: log.clone() }).collect()
    }

    #[track_caller]
    pub fn until(&self, description: &str, holds: impl Fn(&Report) -> bool) -> Report {
        let outcome = eventually(description, || {
            let alive = self.host.exists(&format!("/proc/{}", self.pid));
            match self.reports().pop() {
                _ if !alive => Ok(None),
                Some(report) if holds(&report) => Ok(Some(report)),
                Some(report) => Err(report.to_string()),
                None => Err("no report".to_owned()),
            }
        });
        outcome.unwrap_or_else(|| panic!("the agent exited: {}", self.host.read("/run/watch.log")))
    }

    #[track_caller]
    pub fn ready(&self) -> Report {
        self.until("every config is Ready", Report::is_ready)
    }

    #[track_caller]
    pub fn reason(&self, resource: &str, reason: &str) -> Report {
        self.until(&format!("{resource} is {reason}"), |report| report.has(resource, reason))
    }

    /// Waits for this many repairs in all, and for Ready.
    #[track_caller]
    pub fn repaired(&self, count: u64) -> Report {
        self.until(&format!("repair {count} is done"), |report| {
            report.repair_count() >= count && report.is_ready()
        })
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.host.try_sh(
            "systemctl kill --signal KILL watch
             while systemctl cat watch >/dev/null 2>&1; do sleep 0.02; done",
        );
    }
}

pub struct Report {
    pub json: Value,
    pub log: String,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n--- log\n{}", self.json, self.log)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn steps<'a>(list: impl Iterator<Item = &'a Value>) -> Vec<String> {
    list.map(|step| format!("{} {}", text(&step["resource"]), text(&step["action"]))).collect()
}

impl Report {
    #[track_caller]
    pub fn of(output: &Output) -> Self {
        let Ok(json) = serde_json::from_str(&output.stdout) else { panic!("no report: {output}") };
        Self { json, log: output.stderr.clone() }
    }

    /// Each as `RESOURCE ACTION`.
    pub fn changes(&self) -> Vec<String> {
        steps(items(&self.json["changes"]))
    }

    pub fn plan(&self) -> Vec<String> {
        steps(items(&self.json["configs"]).flat_map(|config| items(&config["plan"])))
    }

    /// Each as `RESOURCE: FOUND -> WANTED`.
    pub fn differences(&self) -> Vec<String> {
        let plan = items(&self.json["configs"]).flat_map(|config| items(&config["plan"]));
        let line = |it: &Value| {
            format!("{}: {} -> {}", text(&it["resource"]), text(&it["found"]), text(&it["wanted"]))
        };
        plan.filter(|it| it["found"].is_string()).map(line).collect()
    }

    /// The plan's entry for a resource has this action, and each of the words.
    #[track_caller]
    pub fn assert_planned(&self, resource: &str, action: &str, words: &[&str]) -> &Self {
        let mut plan = items(&self.json["configs"]).flat_map(|config| items(&config["plan"]));
        let entry = plan.find(|it| it["resource"] == resource).unwrap_or(&Value::Null);
        assert!(
            entry["action"] == action && words.iter().all(|it| entry.to_string().contains(it)),
            "{resource}: {words:?}: {self}"
        );
        self
    }

    pub fn repairs(&self) -> Vec<String> {
        steps(items(&self.json["repairs"]))
    }

    pub fn repair_count(&self) -> u64 {
        items(&self.json["repairs"]).filter_map(|one| one["sequence"].as_u64()).max().unwrap_or(0)
    }

    pub fn retained(&self) -> Vec<&str> {
        items(&self.json["retained"]).map(|entry| text(&entry["resource"])).collect()
    }

    pub fn is_ready(&self) -> bool {
        let mut configs = items(&self.json["configs"]).peekable();
        configs.peek().is_some() && configs.all(|config| config["phase"] == "Ready")
    }

    pub fn config(&self, name: &str) -> &Value {
        items(&self.json["configs"]).find(|config| config["name"] == name).unwrap_or(&Value::Null)
    }

    /// What is said about a resource; null if all is well with it.
    pub fn resource(&self, resource: &str) -> &Value {
        let mut all = items(&self.json["configs"]).flat_map(|config| items(&config["resources"]));
        all.find(|entry| entry["resource"] == resource).unwrap_or(&Value::Null)
    }

    pub fn has(&self, resource: &str, reason: &str) -> bool {
        self.resource(resource)["reason"] == reason
    }

    #[track_caller]
    pub fn assert_changes(&self, expected: &[&str]) -> &Self {
        assert_eq!(self.changes(), expected, "{self}");
        self
    }

    /// The resource has this reason, and its message or output has each of the words.
    #[track_caller]
    pub fn assert_reason(&self, resource: &str, reason: &str, words: &[&str]) -> &Self {
        let entry = self.resource(resource);
        assert_eq!(entry["reason"], reason, "{resource} in {self}");
        let said = format!("{}\n{}", text(&entry["message"]), text(&entry["output"]));
        for word in words {
            assert!(said.contains(word), "{resource} doesn't mention {word:?}: {self}");
        }
        self
    }

    /// The same, for a config's `Ready` condition.
    #[track_caller]
    pub fn assert_config(&self, name: &str, reason: &str, words: &[&str]) -> &Self {
        let ready = items(&self.config(name)["conditions"]).find(|one| one["type"] == "Ready");
        let ready = ready.unwrap_or(&Value::Null);
        assert_eq!(ready["reason"], reason, "{name} in {self}");
        for word in words {
            assert!(
                text(&ready["message"]).contains(word),
                "{name} doesn't mention {word:?}: {self}"
            );
        }
        self
    }
}
