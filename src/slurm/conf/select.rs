//! Reads `SelectTypeParameters`, which the cluster and each partition may set.

use super::diagnostics::Diagnostics;
use super::keys;
use super::line::Pair;
use crate::model::{Consumable, CpuUnit};

/// Returns `None` if the list names no consumable resource.
pub fn consumable(pair: &Pair, diagnostics: &mut Diagnostics) -> Option<Consumable> {
    let mut chosen = None;
    for word in pair.items() {
        let lower = word.to_ascii_lowercase();
        let (stem, memory) = lower.strip_suffix("_memory").map_or((&*lower, false), |stem| (stem, true));
        match stem {
            "cr_cpu" => chosen = Some(Consumable { unit: CpuUnit::Cpu, memory }),
            "cr_socket" => chosen = Some(Consumable { unit: CpuUnit::Socket, memory }),
            "cr_core" | "cr" => chosen = Some(Consumable { unit: CpuUnit::Core, memory }),
            _ if keys::SELECT.has(word) => {}
            _ => diagnostics.report_unknown(pair, word, &keys::SELECT),
        }
    }
    chosen
}
