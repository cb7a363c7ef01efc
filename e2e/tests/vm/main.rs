//! Tests that need a kernel of their own, and that are too slow for `make test`.

#[allow(dead_code, reason = "each test binary uses a part")]
#[path = "../host/agent.rs"]
mod agent;
mod boot;
mod node;
mod patching;
mod selinux;
