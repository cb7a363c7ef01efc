//! The table of kinds.

use std::ops::{Deref, DerefMut};

use hostconfig_crds::{
    reference::{Kind, ResourceId},
    revision::Revision,
};
use serde::{Deserialize, Serialize};

use super::{
    contract::{Clash, Describe},
    edit::Edit,
    erased::{AnyKind, Row},
};
use crate::model::Records;

macro_rules! kinds {
    ($($kind:ident: $resource:ty => $list:ident,)*) => {
        /// A desired state, rendered for this node. Stored digests hash its JSON, including the
        /// variant's name.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub enum Desired {
            $($kind($resource),)*
        }

        pub fn of(kind: Kind) -> &'static dyn AnyKind<Desired> {
            match kind {
                $(Kind::$kind => &Row { tag: stringify!($kind), wrap: Desired::$kind, list: |it| it.$list.as_slice() },)*
            }
        }

        impl Desired {
            pub fn kind(&self) -> Kind {
                match self { $(Self::$kind(_) => Kind::$kind,)* }
            }
        }

        impl Deref for Desired {
            type Target = dyn Describe;

            fn deref(&self) -> &Self::Target {
                match self { $(Self::$kind(it) => it,)* }
            }
        }

        impl DerefMut for Desired {
            fn deref_mut(&mut self) -> &mut Self::Target {
                match self { $(Self::$kind(it) => it,)* }
            }
        }
    };
}

// Each kind of the API, the type that implements it, and its list in a revision.
kinds! {
    CaCertificate: super::ca_certificate::CaCertificate => ca_certificates,
    Repository: super::repository::Repository => repositories,
    Package: super::package::Package => packages,
    KernelModule: super::kernel_module::KernelModule => kernel_modules,
    Mount: super::storage::Mount => mounts,
    Group: super::accounts::Group => groups,
    User: super::accounts::User => users,
    File: super::file::File => files,
    FileEdit: super::edit::Edit => file_edits,
    Sysctl: super::sysctl::Sysctl => sysctls,
    Swap: super::storage::Swap => swap,
    KernelArgument: super::kernel_arguments::KernelArguments => kernel_arguments,
    Script: super::script::Script => scripts,
    Service: super::service::Service => services,
    Tree: super::tree::Tree => files,
    Glob: super::glob::Glob => files,
    Updates: super::updates::Upgrade => updates,
    Reboot: super::updates::Reboot => updates,
}

/// Returns the kind that implements the entry at `index` in the list of `listed`.
pub fn implementing(revision: &Revision, listed: Kind, index: usize) -> Kind {
    match listed {
        Kind::File if revision.files[index].is_tree() => Kind::Tree,
        Kind::File if revision.files[index].has_matches() => Kind::Glob,
        _ => listed,
    }
}

impl Desired {
    pub fn id(&self) -> ResourceId {
        ResourceId::new(self.kind().listed_as(), self.key())
    }

    /// Returns the resource's claims in the ledger. There is always at least one.
    pub fn claims(&self) -> Vec<ResourceId> {
        let whole = || vec![ResourceId::new(self.kind(), self.key())];
        self.parts().filter(|parts| !parts.is_empty()).unwrap_or_else(whole)
    }

    /// Returns a digest that changes whenever the desired state does.
    pub fn digest(&self, records: &Records) -> String {
        (**self).digest(records).unwrap_or_else(|| records.digest(self))
    }

    /// If the two kinds differ, both are asked, so only one kind needs to know about the other.
    pub fn clash(&self, other: &Self) -> Option<Clash> {
        let theirs = || if self.kind() == other.kind() { None } else { (**other).clash(&**self) };
        let swapped = |it: Clash| Clash { claims: it.claims.map(|(a, b)| (b, a)), ..it };
        (**self).clash(&**other).or_else(|| theirs().map(swapped))
    }
}

/// Returns each conflicting pair among resources that are about the same thing, sorted by position.
pub fn clashes(all: &[&Desired]) -> Vec<(usize, usize, Clash)> {
    let mut pairs = Vec::new();
    for kind in Kind::RECORDED {
        let (own, others): (Vec<usize>, Vec<usize>) =
            (0..all.len()).partition(|at| all[*at].kind() == *kind);
        let edits = Vec::from_iter(own.iter().filter_map(|at| all[*at].get::<Edit>()));
        let candidates = if edits.is_empty() {
            (0..own.len()).flat_map(|a| (a + 1..own.len()).map(move |b| (a, b))).collect()
        } else {
            // A file can have too many edits to compare every pair.
            Edit::may_clash(&edits)
        };
        pairs.extend(candidates.into_iter().map(|(a, b)| (own[a], own[b])));
        let mixed = own.iter().flat_map(|one| others.iter().map(|other| (*one, *other)));
        pairs.extend(mixed.filter(|(one, other)| one < other));
    }
    pairs.sort_unstable();
    let clash = |(one, other): (usize, usize)| Some((one, other, all[one].clash(all[other])?));
    pairs.into_iter().filter_map(clash).collect()
}
