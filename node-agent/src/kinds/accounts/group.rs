//! Groups as a kind of resource.

use hostconfig_crds::{
    reference::Kind,
    resources::{self as spec, Presence},
    validate,
};
use serde::{Deserialize, Serialize};

use crate::{
    host::Host,
    kinds::{
        contract::{
            Clash, Cx, Describe, DroppedFields, Edge, Peers, Written, both_set_differently,
            declared,
        },
        procedure::{Assessed, Procedural},
    },
    model::{Failure, Renderer},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub(super) name: String,
    pub(super) wanted: State,
    pub(super) system: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) undoing: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub(super) exists: bool,
    pub(super) gid: Option<u32>,
    /// The members of a group that has to be made again, with commas between them.
    pub(super) members: Option<String>,
    /// The password hash and the administrators of a group that has to be made again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) shadow: Option<(String, String)>,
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

    fn fields(&self) -> Vec<String> {
        declared([("gid", self.wanted.gid.is_some())])
    }

    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        ["/etc/group", "/etc/gshadow"].map(Written::part).into()
    }

    /// A group is removed after the users, because it may be a user's primary group.
    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        if self.wanted.exists {
            return Vec::new();
        }
        peers.of_kind(Kind::User).map(|(at, _)| Edge::After(at)).collect()
    }
}

impl Procedural for Group {
    type Spec = spec::Group;
    type Original = State;

    fn render(spec: &spec::Group, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let gid = renderer.account_id("gid", &spec.gid)?;
        let wanted = State { exists: spec.state == Presence::Present, gid, ..State::default() };
        Ok(Self {
            name: renderer.field("name", &spec.name, validate::account_name)?,
            wanted,
            system: spec.system,
            undoing: false,
        })
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<State> {
        self.plan_commands(cx).await
    }

    fn merge(first: State, later: State) -> State {
        State {
            gid: first.gid.or(later.gid),
            members: first.members.or(later.members),
            shadow: first.shadow.or(later.shadow),
            ..first
        }
    }

    fn with_dropped(&self, original: State, _: &mut DroppedFields) -> Option<Self> {
        let gid = original.gid.filter(|_| self.wanted.exists)?;
        Some(Self { wanted: State { gid: Some(gid), ..self.wanted.clone() }, ..self.clone() })
    }

    fn restoring(name: &str, wanted: State) -> Self {
        Self { name: name.to_owned(), wanted, system: false, undoing: true }
    }
}
