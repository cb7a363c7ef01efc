/// The number of instructions that one template may execute.
pub const FUEL: u64 = 1_000_000;
pub const MAX_OUTPUT_BYTES: usize = 4 << 20;
