//! What can be said in public about a resource or a health check, with secrets masked or withheld.

mod describe;
mod redact;
mod withhold;

pub use self::{
    describe::{Finder, Finding, phase_of},
    redact::{hook_failure, mask, mask_answer, scan_failure, shown_output},
    withhold::{keep_if_withheld, pod_output, precondition_output, unit_output, withholding_note},
};
