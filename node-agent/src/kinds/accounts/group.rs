//! Groups as a kind of resource.

use hostconfig_crds::{
    reason::Reason,
    reference::Kind,
    resources::{self as spec, Presence},
    validate,
};
use serde::{Deserialize, Serialize};

use super::database::{Table, not_local, protected};
use crate::{
    host::Host,
    kinds::{
        context::Cx,
        describe::{Describe, Edge, Peers, Watch, Written},
        procedure::{Assessed, Procedural, Procedure, Run},
        verdict::{Clash, Difference, Verdict, both_set_differently},
    },
    model::{
        problem::Problem,
        renderer::{Failure, Renderer},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    name: String,
    wanted: State,
    system: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    exists: bool,
    gid: Option<u32>,
    /// With commas, for one that has to be made again.
    members: Option<String>,
}

impl Describe for Group {
    fn key(&self) -> &str {
        &self.name
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        let (ours, theirs) = (&self.wanted, &other.get::<Self>()?.wanted);
        Clash::on([
            ("state", ours.exists != theirs.exists),
            ("gid", both_set_differently(&ours.gid, &theirs.gid)),
        ])
    }

    fn watches(&self) -> Vec<Watch> {
        Vec::new()
    }

    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        ["/etc/group", "/etc/gshadow"].map(Written::part).into()
    }

    /// It can go only after the users that have it as their own.
    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        peers
            .of_kind(Kind::User)
            .filter(|_| !self.wanted.exists)
            .map(|(at, _)| Edge::After(at))
            .collect()
    }
}

impl Procedural for Group {
    type Spec = spec::Group;
    type Original = State;

    fn render(spec: &spec::Group, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let wanted =
            State { exists: spec.state == Presence::Present, gid: spec.gid, members: None };
        Ok(Self {
            name: renderer.field("name", &spec.name, validate::account_name)?,
            wanted,
            system: spec.system,
        })
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<State> {
        let (groups, name, wanted) = (Table::read(cx, "group")?, self.name.as_str(), &self.wanted);
        let gid = wanted.gid.map(|it| it.to_string());
        let Some(found) = groups.named(name) else {
            if let Ok(remote) = cx.host.gid(name).await {
                let holds = wanted.exists && wanted.gid.is_none_or(|it| it == remote);
                return if holds { Ok(Verdict::Converged(None)) } else { Err(not_local(name)) };
            } else if !wanted.exists {
                return Ok(Verdict::Converged(None));
            }
            wanted.gid.map_or(Ok(()), |gid| groups.expect_free("gid", gid))?;
            let options =
                gid.iter().flat_map(|it| ["--gid", it]).chain(self.system.then_some("--system"));
            let add = Run::program(&Vec::from_iter(
                ["groupadd"].into_iter().chain(options).chain([name]),
            ));
            let members = wanted.members.iter().flat_map(|it| it.split_terminator(','));
            let join = "for user; do ! getent passwd \"$user\" >/dev/null || gpasswd --add \"$user\" \"$group\"; done";
            let join = Run::script(
                "gpasswd",
                &format!("group=$1; shift\n{join}"),
                &Vec::from_iter([name].into_iter().chain(members)),
            );
            let steps = [add].into_iter().chain(wanted.members.as_ref().map(|_| join));
            return Ok(Procedure::new(steps.map(Into::into).collect(), State::default()).verdict(
                "create",
                Difference::of("no such group", "a group"),
                true,
            ));
        };
        let mut was = State { exists: true, gid: found.id(), members: None };
        let (summary, difference, run) = match (wanted.exists, wanted.gid.zip(gid)) {
            (true, Some((id, gid))) if Some(id) != found.id() => {
                groups.expect_free("gid", id)?;
                let difference =
                    Difference::of(format!("gid {}", found.field(2)), format!("gid {id}"));
                ("update gid", difference, Run::program(&["groupmod", "--gid", &gid, name]))
            }
            (true, _) => return Ok(Verdict::Converged(None)),
            (false, _) => {
                expect_unused(name, found.field(2), &Table::read(cx, "passwd")?)?;
                was.members = Some(found.field(3).to_owned());
                (
                    "remove",
                    Difference::of("a group", "no such group"),
                    Run::program(&["groupdel", name]),
                )
            }
        };
        if found.id() == Some(0) {
            return Err(protected(name));
        }
        Ok(Procedure::new(vec![run.into()], was).verdict(summary, difference, true))
    }

    fn merge(first: State, later: State) -> State {
        State { members: first.members.or(later.members), ..first }
    }

    fn restoring(name: &str, wanted: State) -> Self {
        Self { name: name.to_owned(), wanted, system: false }
    }
}

fn expect_unused(name: &str, gid: &str, users: &Table) -> Result<(), Problem> {
    let Some(user) = users.records().find(|it| it.field(3) == gid) else { return Ok(()) };
    let message = format!(
        "{name} is the primary group of {}. Remove that user first, or give it another `group`.",
        user.name()
    );
    Err(Problem::new(Reason::InUse, message))
}
