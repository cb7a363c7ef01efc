//! The operations to ask of systemd for one unit.

use super::{
    desired::{Links, Original},
    socket::SocketServices,
};
use crate::host::units::{Operation, Unit};

pub struct Action {
    pub unit: Unit,
    pub operations: Vec<Operation>,
    pub original: Option<Original>,
    pub links: Links,
    pub served: SocketServices,
}

impl Action {
    pub fn job(&self) -> Option<Operation> {
        self.operations.iter().copied().find(|operation| operation.is_job())
    }
}
