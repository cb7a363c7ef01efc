//! SIGKILL and power cuts at seeded system calls of revisions that are confirmed, and of some that
//! are rolled back. `KILLS` and `POWER_CUTS` set how many, and `SEED` where they fall.

use std::time::Duration;

use hostconfig_e2e::{GUARD_TRACES, Host, eventually_within, setting, unit_text};
use serde_json::{Value, json};

use super::node::{GUARD, Node, not_undone, reason};
use crate::{
    crash::{Point, points_of, strace},
    fixtures::Fixtures,
};

const KILLS_A_ROUND: usize = 4;
const PATIENCE: Duration = Duration::from_secs(600);

/// It takes the other version of the package than the host has, and the odd ones cut the node off.
fn revision(generation: usize, version: &str) -> Value {
    let (made, text) = (format!("/srv/app/made-{generation}"), generation.to_string());
    let script = |name: &str, path: &str| json!({"name": name, "run": format!("touch {path}; sync"), "revert": format!("rm -f {path}; sync")});
    let mut scripts = vec![script(&format!("make-{generation}"), &made)];
    scripts.extend((generation % 2 == 1).then(|| script("cut", "/srv/cut")));
    json!({
        "packages": [{"name": "app", "version": version}],
        "files": [
            {"path": "/srv/app/conf", "content": text, "mode": "0640", "owner": "daemon"},
            {"path": format!("/srv/app/only-{generation}"), "content": text},
        ],
        "fileEdits": [{"name": "e", "path": "/srv/shared", "line": {"match": "^key=", "value": format!("key={text}")}}],
        "sysctls": [{"name": "net.ipv4.tcp_keepalive_time", "value": (1000 + generation).to_string()}],
        "scripts": scripts,
        "services": [{"name": "app", "state": "Running", "enabled": true, "restartOn": [{"file": "/srv/app/conf"}]}],
    })
}

struct Run<'a> {
    node: Node<'a>,
    /// The generation that the host has, and its version of the package.
    held: (usize, &'static str),
    next: (usize, &'static str),
    random: fastrand::Rng,
    /// Of a revision that is confirmed, and of one that is rolled back.
    points: [Vec<Point>; 2],
}

impl<'a> Run<'a> {
    fn rehearse(host: &'a Host, confirm_within: &'a str) -> Self {
        ["1.0-1", "2.0-1"].into_iter().for_each(|version| host.package(&["app", version]));
        host.unit_file(
            "app.service",
            &unit_text("ExecStartPre=/bin/cp /srv/app/conf /run/app.seen"),
        );
        host.write("/srv/shared", "theirs\n");
        let (node, first) = (Node::new(host, confirm_within), (2, "1.0-1"));
        let random = fastrand::Rng::with_seed(setting("SEED", 1));
        let mut run = Self { node, held: first, next: first, random, points: Default::default() };
        assert_eq!(reason(&run.node.assign(&run.revision())), "Converged");
        for expected in ["RolledBack", "Converged"] {
            run.next_generation();
            let report = Node::report(run.node.run(&run.revision(), &strace(None)));
            assert_eq!(reason(&report), expected, "{report:#}");
            // The others clear a job's files away, and poll a unit that settles.
            let points = points_of(&host.read("/run/trace")).into_iter();
            let matters = |(call, nth): &Point| {
                !["unlinkat", "write", "sendmsg"].contains(&&**call) || nth % 8 == 0
            };
            run.points[run.next.0 % 2] = points.filter(matters).collect();
            run.conclude("with no kill");
        }
        run
    }

    fn revision(&self) -> Value {
        revision(self.next.0, self.next.1)
    }

    fn next_generation(&mut self) {
        self.next = (self.next.0 + 1, if self.held.1 == "1.0-1" { "2.0-1" } else { "1.0-1" });
    }

    /// Any of a whole run's, or one that comes early.
    fn point(&mut self, is_early: bool) -> Point {
        let all = self.points[self.next.0 % 2].iter().filter(|(_, nth)| !is_early || *nth <= 16);
        self.random.choice(Vec::from_iter(all)).unwrap().clone()
    }

    fn kills_the_agent(&self, point: &Point) -> bool {
        let output = self.node.run(&self.revision(), &strace(Some(point)));
        assert!(matches!(output.code, Some(0 | 137)), "at {point:?}: {output}");
        !output.success()
    }

    /// Runs the guard's program in its unit's place, and then gives that back.
    fn kills_the_guard(&self, point: &Point) -> bool {
        let script = format!(
            "systemctl stop {GUARD} || exit 0
            status=0; {} /var/lib/hostconfig/{GUARD} guard || status=$?
            systemctl start {GUARD} || true; exit $status",
            strace(Some(point))
        );
        self.node.host.try_sh(&script).code == Some(137)
    }

    /// The generation that the host is wholly at.
    fn generation(&self) -> Result<(usize, &'static str), String> {
        let host = self.node.host;
        let seen = host.try_sh("ls /srv/cut 2>/dev/null || true; cd /srv/app; echo $(ls -A) $(stat -c '%a %U' conf) \
            $(cat conf) $(cat /run/app.seen) $(cat /srv/shared /proc/sys/net/ipv4/tcp_keepalive_time) \
            $(tail -qn1 /etc/sysctl.d/zz-*) $(systemctl is-active app) $(dpkg-query -Wf '${db:Status-Status} ${Version}' app)").result()?;
        let expected = |(number, version): &(usize, &str)| {
            let time = 1000 + number;
            format!(
                "conf made-{number} only-{number} 640 daemon {number} {number} theirs key={number} {time} net.ipv4.tcp_keepalive_time = {time} active installed {version}"
            )
        };
        [self.held, self.next].into_iter().find(|it| expected(it) == seen).ok_or(seen)
    }

    fn wait_for_the_guard(&self, story: &str) {
        eventually_within(PATIENCE, &format!("the guard alone leaves no mixture {story}"), || {
            let units = self.node.host.sh(&format!("systemctl list-units --no-legend '{GUARD}*'"));
            if units.is_empty() { self.generation() } else { Err(units) }
        });
    }

    /// The agent comes back.
    fn conclude(&mut self, story: &str) {
        let report = self.node.assign(&self.revision());
        let is_confirmed = reason(&report) == "Converged";
        assert!(!is_confirmed || self.next.0.is_multiple_of(2), "{story}: {report:#}");
        assert!(is_confirmed || not_undone(&report).is_empty(), "{story}: {report:#}");
        let expected = if is_confirmed { self.next } else { self.held };
        assert_eq!(self.generation(), Ok(expected), "{story}: {report:#}");
        assert_eq!(self.node.host.sh(GUARD_TRACES), "", "{story}");
        println!("{} {story}", reason(&report));
        self.held = expected;
    }
}

#[test]
fn a_kill_anywhere_leaves_the_old_revision_or_the_new_and_no_guard() {
    let host = Host::debian();
    let mut run = Run::rehearse(&host, "6s");
    let mut kills = 0;
    while kills < setting("KILLS", 6) {
        run.next_generation();
        let mut story = format!("in generation {} after kills at", run.next.0);
        // In every third round the agent stays away, and it is the guard that is killed.
        let stays_away = run.next.0.is_multiple_of(3);
        for earlier in 0..KILLS_A_ROUND {
            let (point, of_guard) =
                (run.point(earlier > 0 && stays_away), earlier > 0 && stays_away);
            if !(if of_guard { run.kills_the_guard(&point) } else { run.kills_the_agent(&point) }) {
                break;
            }
            story += &format!(" {point:?}");
            kills += 1;
        }
        if stays_away {
            run.wait_for_the_guard(&story);
        }
        run.conclude(&story);
    }
    host.assert_no_jobs();
    println!("{kills} kills");
}

#[test]
fn a_power_cut_during_a_trial_leaves_the_old_revision_or_the_new_and_no_guard() {
    let host = Host::vm();
    // The lab's dpkg is told not to sync.
    host.sh("sed -i /force-unsafe-io/d /etc/dpkg/dpkg.cfg.d/*");
    let mut run = Run::rehearse(&host, "20s");
    let mut cuts = 0;
    while cuts < setting("POWER_CUTS", 1) {
        run.next_generation();
        host.sh("sync");
        let point = run.point(false);
        let mut story = format!("in generation {} after a cut at {point:?}", run.next.0);
        let mut cut = || {
            host.power_off();
            host.power_on();
            cuts += 1;
        };
        if run.kills_the_agent(&point) {
            cut();
            let point = run.point(true);
            if run.kills_the_guard(&point) {
                cut();
                story += &format!(" and the guard's {point:?}");
            }
            run.wait_for_the_guard(&story);
        }
        run.conclude(&format!("{story}; {cuts} cuts"));
    }
}
