//! Files, directories and symbolic links. Other kinds write their files through this one.

mod attributes;
mod bulk_check;
mod change;
mod desired;
mod difference;
mod dropped;
mod kind;
mod limits;
mod observe;
mod original;
mod parent;
mod plan;
mod private;
mod remote;
mod shared_secrets;
mod wanted;

pub use self::{
    attributes::{attributes_of, closed_for_secret},
    bulk_check::is_checked_for_effect,
    change::{StagedFile, checkpoint_existing},
    desired::{File, Shape},
    difference::{changed_lines, line_diff, public_content},
    limits::Limits,
    observe::{Observed, account_ids, content_sha256, near_names},
    original::{MAX_SAVED_BYTES, SET_ID},
    parent::Parent,
    plan::{public_text, wrong_type},
    private::{Secrets, opened_secret},
    shared_secrets::SecretHolder,
    wanted::Wanted,
};
